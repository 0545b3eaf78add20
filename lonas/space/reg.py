"""The Reg space as evolution sees it: unseen genomes within a budget."""

from collections.abc import Container
from dataclasses import replace
from random import Random

from lonas.budget import Budget, Cost
from lonas.space.genome import Genome
from lonas.space.layout import BUILD_LIMIT, NetworkSpec, buildable_cost, count_cost
from lonas.space.rules import SpaceRules
from lonas.space.variation import Change, Variation

PLAIN_DRAWS = 60
WALKS = 6
WALK_STEPS_PER_BLOCK = 100
TRIES_PER_MUTATION = 40


class RegSpace:
    def __init__(self, rules: SpaceRules, spec: NetworkSpec, budget: Budget) -> None:
        self.rules, self.spec, self.budget = rules, spec, budget
        self._limits = replace(
            budget,
            max_params=min(budget.max_params or BUILD_LIMIT.params, BUILD_LIMIT.params),
            max_macs=min(budget.max_macs or BUILD_LIMIT.macs, BUILD_LIMIT.macs),
        )
        self._first = Variation(rules, mutation=False)
        self._later = Variation(rules, mutation=True)

    def within(self, budget: Budget) -> "RegSpace":
        return RegSpace(self.rules, self.spec, budget)

    def parse(self, text: str) -> str:
        return str(Genome.parse(text))

    def cost(self, genome: str) -> Cost:
        return buildable_cost(Genome.parse(genome), self.spec)

    def sample(self, rng: Random, seen: Container[str]) -> str | None:
        # Plain draws keep the article's odds. They almost never meet a tight budget; a walk does.
        for _ in range(PLAIN_DRAWS):
            if self._accepts(genome := self._first.genome(rng), seen):
                return str(genome)
        for _ in range(WALKS):
            if self._accepts(genome := self._walk(rng, seen), seen):
                return str(genome)
        return None

    def mutate(self, genome: str, rng: Random, seen: Container[str]) -> str | None:
        parent = Genome.parse(genome)
        mutations: list[Change] = [self._later.add_block, self._later.remove_block, self._later.redraw_block]
        rng.shuffle(mutations)
        for mutation in mutations:
            for _ in range(TRIES_PER_MUTATION):
                child = mutation(parent, rng)
                if child and child != parent and self._accepts(child, seen):
                    return str(child)
        return None

    def nearest(self, rng: Random) -> str:
        """Return a genome as close to the budget as a few walks get."""
        return str(min((self._walk(rng, ()) for _ in range(3)), key=self._excess))

    def _excess(self, genome: Genome) -> float:
        return self._limits.excess(count_cost(genome, self.spec))

    def _accepts(self, genome: Genome, seen: Container[str]) -> bool:
        return self._excess(genome) == 0 and str(genome) not in seen

    def _walk(self, rng: Random, seen: Container[str]) -> Genome:
        """From a random genome, keep each random change that does not lead away from the budget."""
        draw = self._first
        changes: list[Change] = [*[draw.redraw_block] * 5, draw.add_block, draw.remove_block, draw.reshape]
        genome = draw.genome(rng)
        excess = self._excess(genome)
        for _ in range(WALK_STEPS_PER_BLOCK * min(16, len(genome.blocks))):
            if excess == 0 and str(genome) not in seen:
                break
            changed = rng.choice(changes)(genome, rng)
            if changed and (new_excess := self._excess(changed)) <= excess:
                genome, excess = changed, new_excess
        return genome
