"""Searches of a table, where each score costs one query: NPENAS (Wei et al., 2020) and its baselines."""

import math
from collections.abc import Callable, Container, Mapping
from dataclasses import dataclass, field
from itertools import chain
from random import Random
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field
from torch import Tensor

from lonas.costs.kinds import Costs
from lonas.errors import LonasError
from lonas.evolution.engine import Evolution, distinct_children
from lonas.evolution.plan import Plan
from lonas.evolution.ranking import Ranking
from lonas.evolution.state import Candidate, SearchState
from lonas.predictor.fit import Predictor, fit
from lonas.spaces.encoding import Family

POPULATION = 10
TOURNAMENT = 5
CANDIDATES = 100
SCORE = "score"


class Strategy(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    method: Literal["npenas", "npenas-fixed", "evolution", "random"] = "npenas"
    queries: int = Field(ge=POPULATION, le=5_000)
    seed: int = 0


@dataclass(frozen=True)
class TableSpace:
    """The table's architectures, without their scores."""

    family: Family
    archs: list[str]
    members: Container[str]

    def cost(self, genome: str) -> Costs:
        return {"params": 0, "macs": 0}

    def sample(self, rng: Random, seen: Container[str]) -> str | None:
        return next(
            (each for each in chain(rng.choices(self.archs, k=50), self.archs) if each not in seen), None
        )

    def mutate(self, genome: str, rng: Random, seen: Container[str]) -> str | None:
        return self.family.mutate(genome, rng, seen, self.members)


@dataclass(kw_only=True)
class Npenas(Evolution):
    """Its population is the best cells so far. A round queries the best predicted of their mutations."""

    train: Callable[[dict[str, float]], Predictor]
    queries: int
    most_labels: int
    _fitted: dict[int, Predictor] = field(default_factory=dict)

    def children(self, state: SearchState, generation: int, rng: Random) -> list[Candidate]:
        merits = self.ranking.merits(state.history)
        labelled = dict(list(merits.items())[: self.most_labels])
        if len(labelled) not in self._fitted:
            self._fitted = {len(labelled): self.train(labelled)}
        seen = set(merits)
        parents: dict[str, str | None] = {}
        for parent in sorted(merits, key=lambda arch: -merits[arch]):
            wanted = min(CANDIDATES // POPULATION, CANDIDATES - len(parents))
            parents |= dict.fromkeys(
                distinct_children(self.toolbox.mutate, parent, rng, seen, wanted), parent
            )
            seen.update(parents)
        count = min(POPULATION, self.queries - len(merits))
        while len(parents) < count and (fresh := self.space.sample(rng, seen)):  # A sparse table.
            parents[fresh] = None
            seen.add(fresh)
        predicted = dict(zip(parents, self._fitted[len(labelled)].predict(list(parents)), strict=True))
        chosen = sorted(predicted, key=lambda arch: -predicted[arch])[:count]
        return [self.candidate(arch, generation, parents[arch]) for arch in chosen]


def search_table(
    space: TableSpace,
    query: Callable[[str], float],
    strategy: Strategy,
    encoder: Mapping[str, Tensor] | None = None,
    state: SearchState | None = None,
    on_change: Callable[[SearchState], None] = lambda state: None,
) -> SearchState:
    queries, seed, state = strategy.queries, strategy.seed, state or SearchState()
    if queries > len(space.archs):
        raise LonasError(
            f"--queries {queries} is more than the {len(space.archs)} architectures with a score."
        )
    shared = (space, lambda archs: ((arch, {SCORE: query(arch)}) for arch in archs), Ranking((SCORE,)))
    if strategy.method == "random":
        return Evolution(*shared, Plan(queries, 0, (0, 0)), seed, on_change=on_change).run(state)
    if strategy.method == "evolution":
        rounds = queries - POPULATION
        ageing = Plan(POPULATION, rounds, (0, rounds), TOURNAMENT, (1, 1, 1))
        return Evolution(*shared, ageing, seed, on_change=on_change).run(state)
    rounds = math.ceil(queries / POPULATION) - 1
    return Npenas(
        *shared,
        Plan(POPULATION, rounds, (rounds, rounds)),
        seed,
        on_change=on_change,
        train=lambda labelled: fit(space.family, labelled, seed * 10**4 + len(labelled), encoder),
        queries=queries,
        most_labels=space.family.fixed_after if strategy.method == "npenas-fixed" else queries,
    ).run(state)
