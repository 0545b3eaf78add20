"""Candidates as DEAP sees them. Plain classes stand in for `creator`, which makes globals."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from deap import base

from lonas.evolution.state import Candidate


class Merit(base.Fitness):  # type: ignore[misc]
    weights = (1.0,)


class MeritAndCost(base.Fitness):  # type: ignore[misc]
    weights = (1.0, -1.0)


@dataclass(slots=True)
class Individual:
    genome: str
    candidate: Candidate = field(compare=False)
    fitness: base.Fitness = field(compare=False)


def as_individuals(
    candidates: Iterable[Candidate], merits: Mapping[str, float], against: str | None = None
) -> list[Individual]:
    """Wrap the candidates that have a merit. Failed ones stay out: DEAP mis-sorts NaN and infinity."""

    def fitness(candidate: Candidate) -> base.Fitness:
        merit = merits[candidate.genome]
        return MeritAndCost((merit, candidate.costs[against])) if against else Merit((merit,))

    return [Individual(each.genome, each, fitness(each)) for each in candidates if each.genome in merits]
