"""Holds a genome to the user's limits by its true figures, before it is trained."""

from lonas.costs.budget import Budget
from lonas.data.dataset import ImageData
from lonas.deploy.latency import measure_latency
from lonas.deploy.untrained import untrained_file
from lonas.errors import LonasError
from lonas.runs.export_record import About
from lonas.runs.plan import FitRequest
from lonas.runs.thresholds import LONGEST_THRESHOLDS
from lonas.runtime.hardware import choose_device
from lonas.spaces.base import Space

NARROWINGS = 12
MARGIN = 0.99


class Limits:
    def __init__(self, request: FitRequest, data: ImageData) -> None:
        self.settings, self._int8, self._data = request.settings, request.options.int8, data

    def about(self, genome: str) -> About:
        """The metadata of its file, which takes flash too."""
        names = "classes", "pixel_range", "aspects"
        return About(
            genome=genome,
            data_rules=self._data.rules,
            thresholds=LONGEST_THRESHOLDS,
            **{name: getattr(self._data, name) for name in names},
        )

    def measured(self, genome: str, space: Space) -> dict[str, float]:
        """The space's own costs are those of a TFLite file, and cannot foresee this machine's speed."""
        settings, costs = self.settings, dict[str, float](space.cost(genome))
        if "flash" in costs and settings.format != "tflite":
            costs["flash"] = len(untrained_file(genome, space.spec, self.about(genome), str(settings.format)))
        if settings.timed_latency:
            device = choose_device(settings.device)
            costs["latency"] = measure_latency(genome, space.spec, device, settings.runtime, self._int8)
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
