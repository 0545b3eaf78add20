"""What evolution needs of a search space, and the first population."""

from collections.abc import Container
from random import Random
from typing import Protocol

from lonas.costs.budget import Budget
from lonas.costs.kinds import Costs
from lonas.errors import LonasError

MARGINS = (1.1, 1.25, 1.5, 2, 4, 16, 256)
MOST_TRIED = 100


class GenomeSource(Protocol):
    """Genomes are strings. `sample` and `mutate` return one that is allowed and unseen, or None."""

    def cost(self, genome: str) -> Costs: ...

    def sample(self, rng: Random, seen: Container[str]) -> str | None: ...

    def mutate(self, genome: str, rng: Random, seen: Container[str]) -> str | None: ...


class BudgetedSpace(GenomeSource, Protocol):
    @property
    def budget(self) -> Budget: ...

    @property
    def way_to_smaller_networks(self) -> str | None: ...

    def within(self, budget: Budget) -> "BudgetedSpace": ...

    def nearest(self, rng: Random) -> str: ...


def sample_distinct(space: GenomeSource, count: int, rng: Random) -> list[str]:
    """Return `count` different genomes, or as many as the space gives."""
    genomes: dict[str, None] = {}
    while len(genomes) < count and (genome := space.sample(rng, genomes)):
        genomes[genome] = None
    return list(genomes)


def require_workable_budget(space: BudgetedSpace, population: int, seed: int) -> None:
    """Refuse a budget that cannot fill the population, and name one that does with the same seed."""

    def fills(budget: Budget, count: int) -> bool:
        return len(sample_distinct(space.within(budget), count, Random(seed))) == count

    if fills(space.budget, population):
        return
    closest, tried = space.cost(space.nearest(Random(seed))), min(population, MOST_TRIED)
    # A large population would take minutes to try, so it gets a wider margin and no promise.
    for margin in MARGINS if tried == population else MARGINS[3:]:
        wider = space.budget.loosened(closest, margin)
        if fills(wider, tried):
            way = space.way_to_smaller_networks if wider.most != space.budget.most else None
            advice = f" ({way})" if way else ""
            raise LonasError(
                f"The budget {space.budget} cannot fill a population of {population}{advice}. "
                f"This one {'does' if tried == population else 'should'}: {wider}"
            )
    raise LonasError(
        f"The space's rules leave fewer than {population} genomes. Lower --population, or widen them."
    )
