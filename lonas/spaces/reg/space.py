"""The Reg space: unseen genomes within a budget, and their networks."""

import re
from collections.abc import Container
from functools import cached_property
from random import Random
from typing import TYPE_CHECKING

from lonas.costs.kinds import Costs
from lonas.spaces.base import Description, Space
from lonas.spaces.layers import Layers
from lonas.spaces.reg.description import describe
from lonas.spaces.reg.encoding import FamilyReg
from lonas.spaces.reg.genome import Genome
from lonas.spaces.reg.layout import count_cost, network_layers
from lonas.spaces.reg.rules import PRESETS, RegRules
from lonas.spaces.reg.variation import Change, Variation

if TYPE_CHECKING:
    from torch import nn

PLAIN_DRAWS = 60
WALKS = 6
WALK_STEPS_PER_BLOCK = 100
TRIES_PER_MUTATION = 40
SMALL = {"params": 1_000_000, "macs": 100_000_000}


class RegSpace(Space):
    name = "reg"
    Rules = RegRules
    presets = PRESETS
    encoding = FamilyReg(lambda: RegSpace())

    @classmethod
    def claims(cls, text: str) -> bool:
        return re.fullmatch(r"[+_-]?\d+-[\w+\-.,\s]*", text.strip()) is not None

    def parse(self, text: str) -> str:
        return str(Genome.parse(text))

    def count(self, genome: str) -> Costs:
        return count_cost(Genome.parse(genome), self.spec)

    def layers(self, genome: str) -> list[Layers]:
        return network_layers(Genome.parse(genome), self.spec)

    def network(self, genome: str) -> "nn.Module":
        from lonas.spaces.reg.network import RegNetwork

        return RegNetwork(Genome.parse(genome), self.spec)

    def describe(self, genome: str) -> Description:
        return describe(Genome.parse(genome), self.spec)

    @property
    def way_to_smaller_networks(self) -> str | None:
        smallest = min(
            group * width for group in self.rules.group_weights for width in self.rules.width_weights
        )
        lower = f"a --min-product below {self.rules.min_product} allows smaller networks"
        return lower if self.rules.min_product > smallest else None

    @property
    def better_space(self) -> str | None:
        if not any(limit < SMALL.get(name, 0) for name, limit in self.budget.most):
            return None
        return (
            "For small networks, try --space lean. On CIFAR-10 its winners beat Reg's by "
            "3 points within 80k parameters, and by 9 within 10k (docs/evidence.md)."
        )

    @cached_property
    def _first(self) -> Variation:
        return Variation(self.rules, mutation=False)

    @cached_property
    def _later(self) -> Variation:
        return Variation(self.rules, mutation=True)

    def random_genome(self, rng: Random) -> str:
        return str(self._first.genome(rng))

    def random_child(self, genome: str, rng: Random) -> str | None:
        child = rng.choice(self._later.mutations)(Genome.parse(genome), rng)
        return str(child) if child else None

    def sample(self, rng: Random, seen: Container[str]) -> str | None:
        # Plain draws keep the LoNAS paper's odds. They almost never meet a tight budget; a walk does.
        for _ in range(PLAIN_DRAWS):
            if self._accepts(genome := self._first.genome(rng), seen):
                return str(genome)
        for _ in range(WALKS):
            if self._accepts(genome := self._walk(rng, seen), seen):
                return str(genome)
        return None

    def mutate(self, genome: str, rng: Random, seen: Container[str]) -> str | None:
        parent = Genome.parse(genome)
        mutations = self._later.mutations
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
        return self.excess(genome, count_cost(genome, self.spec))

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
