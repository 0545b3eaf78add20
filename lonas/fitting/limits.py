"""Holds a genome to the user's limits by its true figures, before it is trained."""

from contextlib import suppress
from dataclasses import dataclass

import torch

from lonas.budget import Budget
from lonas.deploy.latency import measure_latency
from lonas.deploy.rehearsal import untrained_file
from lonas.errors import LonasError
from lonas.runs.export_record import About
from lonas.settings.fields import Settings
from lonas.spaces.base import Space

NARROWINGS = 12
MARGIN = 0.99


@dataclass(frozen=True)
class Limits:
    settings: Settings
    about: About
    device: torch.device
    int8: bool

    def measured(self, genome: str, space: Space) -> dict[str, float]:
        """The space's own costs are those of a TFLite file, and cannot foresee this machine's speed."""
        settings, costs = self.settings, dict[str, float](space.cost(genome))
        if "flash" in costs and settings.format != "tflite":
            costs["flash"] = len(untrained_file(genome, space.spec, self.about, str(settings.format)))
        if settings.timed_latency:
            costs["latency"] = measure_latency(genome, space.spec, self.device, settings.runtime, self.int8)
        return costs

    def _overruns(self, costs: dict[str, float]) -> dict[str, float]:
        limits = {**dict(self.settings.budget.most), "latency": self.settings.timed_latency}
        return {name: costs[name] / limit for name, limit in limits.items() if limit and costs[name] > limit}

    def held(self, genome: str, space: Space, may_narrow: bool = True) -> tuple[str, dict[str, float]]:
        """Return the genome, narrowed if it has to be, and its costs."""
        for _ in range(NARROWINGS):
            if not (overruns := self._overruns(costs := self.measured(genome, space))):
                return genome, costs
            estimated = space.cost(genome)
            caps = {
                counted: int(MARGIN * estimated[counted] / overrun)
                for name, overrun in overruns.items()
                for counted in ["macs" if name == "latency" else name]
            }
            if not may_narrow or genome == (
                genome := space.within(space.budget.capped(caps)).resized(genome)
            ):
                break
        flags = (
            f"--max-latency {1.3 * costs[name]:.2g}"
            if name == "latency"
            else str(Budget(most=((name, int(1.02 * costs[name])),)))
            for name in overruns
        )
        raise LonasError(f"{genome} cannot be brought within the limits. It would fit: {' '.join(flags)}")

    def first_held(
        self, ranked: list[str], space: Space, count: int
    ) -> dict[str, tuple[str, dict[str, float]]]:
        """The first few once held, each with the genome that it was and its costs."""
        held = {}
        for genome in ranked[:count]:
            with suppress(LonasError):
                fitting, costs = self.held(genome, space)
                held[fitting] = genome, costs
        return held
