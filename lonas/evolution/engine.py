"""The loop: breed a round, score it, let the survivors stay."""

import heapq
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from random import Random

from deap import base, tools

from lonas.errors import LonasError
from lonas.evolution.individuals import Individual, as_individuals
from lonas.evolution.plan import Plan
from lonas.evolution.ranking import Ranking
from lonas.evolution.spaces import GenomeSource, sample_distinct
from lonas.evolution.state import Candidate, Outcome, SearchState
from lonas.runtime.seeds import derive_seed

# Scores genomes, and yields each with its outcome in any order.
Evaluator = Callable[[list[str]], Iterable[tuple[str, Outcome]]]
# Given the history and a seed, returns a function that predicts the merits of unscored genomes.
Screen = Callable[[list[Candidate], int], Callable[[list[str]], list[float]]]


def round_seed(seed: int, generation: int) -> int:
    return derive_seed("round", seed, generation)


@dataclass
class Evolution:
    """Advances a state, calling `on_change` whenever it is worth saving. Any saved state can be run on."""

    space: GenomeSource
    evaluate: Evaluator
    ranking: Ranking
    plan: Plan
    seed: int
    rescore: Evaluator | None = None
    on_change: Callable[[SearchState], None] = lambda state: None
    screen: Screen | None = None
    screened: int = 1
    """How many candidates are bred for each child when there is a screen."""
    screens_first: bool = False
    """Whether the screen needs no history, and so picks the first population from as many times its size."""
    out_of_time: Callable[[], bool] = lambda: False
    """Once this holds, the search ends with the genomes that it has scored."""

    def __post_init__(self) -> None:
        # A front needs the small genomes that a screen would drop.
        self._first_screen = self.screen if self.screens_first and not self.plan.pareto else None
        drawn = self.plan.population * (self.screened if self._first_screen else 1)
        self.toolbox = base.Toolbox()
        self.toolbox.register("population", sample_distinct, self.space, drawn)
        self.toolbox.register("mutate", self.space.mutate)
        self.toolbox.register("select", self.plan.fittest)

    def run(self, state: SearchState) -> SearchState:
        while state.generation < self.plan.generations and not state.exhausted:
            if not state.brood:
                generation = state.generation + 1
                state.brood = self._brood(state, generation, Random(round_seed(self.seed, generation)))
                # Not worth saving: the round's seed breeds the same children again.
                state.exhausted = not state.brood
            if state.brood:
                self._score(state, state.brood, self.evaluate)
                self._close_round(state)
                if self.out_of_time():
                    break
        if self.rescore and self.plan.finalists:
            if not state.finalists:
                merits = self.ranking.merits(state.history)
                fittest = tools.selBest(as_individuals(state.population, merits), self.plan.finalists)
                state.finalists = [replace(each.candidate, scores=None) for each in fittest]
            self._score(state, state.finalists, self.rescore)
        state.finished = True
        self.on_change(state)
        return state

    def _score(self, state: SearchState, candidates: list[Candidate], evaluate: Evaluator) -> None:
        waiting = {candidate.genome: candidate for candidate in candidates if not candidate.is_scored}
        for genome, outcome in evaluate(list(waiting)):
            waiting[genome].record(outcome)
            self.on_change(state)
            if waiting[genome].scores is not None and self.out_of_time():
                candidates[:] = [each for each in candidates if each.is_scored]
                return

    def _close_round(self, state: SearchState) -> None:
        if not state.history and all(child.failure for child in state.brood):
            reason = state.brood[0].failure
            # The cause is unlikely to be the genomes, so a resume tries them again.
            for child in state.brood:
                child.failure = None
            self.on_change(state)
            raise LonasError(f"Every genome of the first population failed. The first: {reason}.")
        state.history += state.brood
        state.brood = []
        members = self._members(state)
        survivors = {
            each.genome for each in self.plan.survival(state.generation)(members, self.plan.population)
        }
        for member in members:
            if member.genome not in survivors:
                member.candidate.removed = state.generation

    def _members(self, state: SearchState) -> list[Individual]:
        return as_individuals(state.population, self.ranking.merits(state.history), self.plan.pareto)

    def candidate(self, genome: str, generation: int, parent: str | None = None) -> Candidate:
        return Candidate.of(genome, generation, self.space.cost(genome), parent)

    def _brood(self, state: SearchState, generation: int, rng: Random) -> list[Candidate]:
        if generation:
            return self.children(state, generation, rng)
        genomes = self.toolbox.population(rng)
        if len(genomes) < self.plan.population:
            raise LonasError(
                f"Only {len(genomes)} genomes were found within the limits, too few for the population."
            )
        if self._first_screen:
            merits = dict(zip(genomes, self._first_screen([], rng.getrandbits(63))(genomes), strict=True))
            genomes = heapq.nlargest(self.plan.population, genomes, merits.__getitem__)
        return [self.candidate(genome, 0) for genome in genomes]

    def children(self, state: SearchState, generation: int, rng: Random) -> list[Candidate]:
        members = self._members(state)
        seen = {candidate.genome for candidate in state.history}
        predict = self.screen(state.history, rng.getrandbits(63)) if self.screen else None
        children: list[Candidate] = []
        for _ in range(self.plan.tournaments):
            # DEAP's own tournament draws with replacement, and from the global generator.
            entrants = rng.sample(members, min(self.plan.tournament_size, len(members)))
            for parent in self.toolbox.select(entrants, self.plan.parents_in(generation)):
                options = self._offspring(parent, members, rng, seen, self.screened if predict else 1)
                if not options:
                    return children
                genomes = list(options)
                merits = predict(genomes) if predict else [0.0]
                genome = genomes[merits.index(max(merits))]
                seen.add(genome)
                children.append(self.candidate(genome, generation, options[genome]))
        return children

    def _offspring(
        self, parent: Individual, members: list[Individual], rng: Random, seen: set[str], count: int
    ) -> dict[str, str | None]:
        """Return up to `count` unseen children with their parent. A barren parent gives way to another."""
        for source in [parent, *rng.sample(members, len(members))]:
            if children := distinct_children(self.toolbox.mutate, source.genome, rng, seen, count):
                return dict.fromkeys(children, source.genome)
        fresh = self.space.sample(rng, seen)
        return {fresh: None} if fresh else {}


def distinct_children(
    mutate: Callable[[str, Random, set[str]], str | None],
    parent: str,
    rng: Random,
    seen: set[str],
    count: int,
) -> list[str]:
    children: list[str] = []
    while len(children) < count and (child := mutate(parent, rng, seen)):
        children.append(child)
        seen.add(child)
    seen.difference_update(children)
    return children
