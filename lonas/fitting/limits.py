"""Holds a genome to the user's limits by its true figures, before it is trained."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

import torch

from lonas.costs import COSTS
from lonas.deploy.latency import measure_latency
from lonas.deploy.rehearsal import untrained_footprint
from lonas.errors import LonasError
from lonas.runs.export_record import About
from lonas.settings.fields import Settings
from lonas.spaces.base import Space

NARROWINGS = 12
MARGIN = 0.99
MOST_REHEARSED = 8


@dataclass(frozen=True)
class Limits:
    settings: Settings
    about: About
    device: torch.device

    def measured(self, genome: str, space: Space) -> dict[str, float]:
        """Where there is no arena to measure, `ram` is the estimate."""
        settings, costs = self.settings, dict[str, float](space.cost(genome))
        if costs.keys() & {"flash", "ram"}:
            costs |= untrained_footprint(genome, space.spec, self.about, str(settings.format))
        if settings.max_latency:
            costs["latency"] = measure_latency(genome, space.spec, self.device, settings.runtime)
        return costs

    def _overruns(self, costs: dict[str, float]) -> dict[str, float]:
        limits = {name: self.settings.limits.get(f"max_{name}") for name in COSTS} | {
            "latency": self.settings.max_latency
        }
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
            else f"--max-{name} {COSTS[name].format(int(1.02 * costs[name]))}"
            for name in overruns
        )
        raise LonasError(f"{genome} cannot be brought within the limits. It would fit: {' '.join(flags)}")

    def best_held(
        self, ranked: list[str], space: Space, count: int, worth: Callable[[str], float]
    ) -> dict[str, tuple[str, dict[str, float]]]:
        """The best once held, each with the genome that it was and its costs.

        Narrowing for the last few bytes of RAM can cost most of a network.
        """
        # Only a TFLite file's sizes are quick enough to measure for many.
        is_quick = self.settings.format == "tflite" and not self.settings.max_latency
        held: dict[str, tuple[str, dict[str, float]]] = {}
        for genome in ranked[: MOST_REHEARSED if is_quick else count]:
            if len(held.keys() & ranked) >= count:
                break
            with suppress(LonasError):
                fitting, costs = self.held(genome, space)
                held[fitting] = genome, costs
        return {genome: held[genome] for genome in sorted(held, key=worth, reverse=True)[:count]}
