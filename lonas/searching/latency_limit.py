"""A space that is limited by measured latency."""

from collections.abc import Callable, Container
from dataclasses import dataclass
from random import Random
from statistics import median

from lonas.costs.kinds import Costs
from lonas.errors import LonasError
from lonas.evolution.spaces import BudgetedSpace, sample_distinct

TIMINGS_PER_SAMPLE = 60
TIMINGS_PER_MUTATION = 8


@dataclass
class LatencyLimited:
    """A space whose genomes, having passed its cheap limits, must also be fast enough."""

    space: BudgetedSpace
    limit: float
    latency: Callable[[str], float]

    def cost(self, genome: str) -> Costs:
        return self.space.cost(genome)

    def sample(self, rng: Random, seen: Container[str]) -> str | None:
        space = self.space
        for _ in range(TIMINGS_PER_SAMPLE):
            genome = space.sample(rng, seen)
            if genome is None and space is self.space:
                return None
            if genome is None:
                space = self.space
            elif self.latency(genome) <= self.limit:
                return genome
            else:
                space = self._below(genome)
        return None

    def mutate(self, genome: str, rng: Random, seen: Container[str]) -> str | None:
        space = self.space
        for _ in range(TIMINGS_PER_MUTATION):
            child = space.mutate(genome, rng, seen) or self.space.mutate(genome, rng, seen)
            if child is None or self.latency(child) <= self.limit:
                return child
            space = self._below(child)
        return None

    def _below(self, too_slow: str) -> BudgetedSpace:
        """MACs are a poor guide to speed, but fewer is the way to look."""
        return self.space.within(self.space.budget.capped({"macs": int(0.8 * self.cost(too_slow)["macs"])}))

    def require_workable(self, population: int, seed: int, timings: dict[str, float]) -> None:
        if len(sample_distinct(self, population, Random(seed))) < population:
            ordered = sorted(timings.values())
            raise LonasError(
                f"--max-latency {self.limit:g} cannot fill a population of {population}. Of {len(ordered)} "
                f"genomes timed here, the fastest took {ordered[0]:.2f} ms. "
                f"Try --max-latency {1.2 * median(ordered):.2g}"
            )
