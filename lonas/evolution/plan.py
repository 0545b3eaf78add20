"""The schedule of a search, and who survives each round."""

from collections.abc import Callable
from dataclasses import dataclass

from deap import tools

from lonas.evolution.individuals import Individual

# Chooses so many individuals from a list that is in order of birth.
Selection = Callable[[list[Individual], int], list[Individual]]


def youngest(individuals: list[Individual], count: int) -> list[Individual]:
    return individuals[-count:]


@dataclass(frozen=True, slots=True)
class Plan:
    """The LoNAS paper's three stages: remove the least fit, then the oldest, then the least fit."""

    population: int
    generations: int
    stage_ends: tuple[int, int]
    tournament_size: int = 5
    parents: tuple[int, int, int] = (3, 1, 3)
    tournaments: int = 1
    finalists: int = 0
    pareto: str | None = None
    """The cost that NSGA-II trades against fitness. It then makes every selection."""

    def stage(self, generation: int) -> int:
        return 1 + sum(generation > end for end in self.stage_ends)

    def parents_in(self, generation: int) -> int:
        return self.parents[self.stage(generation) - 1]

    def births(self, generation: int) -> int:
        return self.tournaments * self.parents_in(generation) if generation else self.population

    @property
    def scorings(self) -> int:
        return sum(map(self.births, range(self.generations + 1)))

    @property
    def most_at_once(self) -> int:
        """The most genomes that ever wait for a score together."""
        return max(self.population, self.tournaments * max(self.parents))

    @property
    def fittest(self) -> Selection:
        return tools.selNSGA2 if self.pareto else tools.selBest

    def survival(self, generation: int) -> Selection:
        return youngest if self.stage(generation) == 2 and not self.pareto else self.fittest
