"""NAS-Bench-201 as a search space."""

import re
from collections.abc import Container
from random import Random
from typing import TYPE_CHECKING

from lonas.costs.kinds import Costs
from lonas.spaces.base import Description, Space
from lonas.spaces.nasbench201.cell import Cell201, all_cells, count_cost
from lonas.spaces.nasbench201.encoding import NB201
from lonas.spaces.reg.rules import PRESETS, RegRules

if TYPE_CHECKING:
    from torch import nn


class Space201(Space):
    name = "nasbench201"
    # It has no rules of its own. Programs and stored runs pass it Reg's, which it ignores.
    Rules = RegRules
    presets = PRESETS
    encoding = NB201
    untrainable_because = "its cells are for judging searches, not retraining"

    @classmethod
    def claims(cls, text: str) -> bool:
        return text.strip().startswith("|") or bool(re.search(r"~\d\s*\|", text))

    def parse(self, text: str) -> str:
        return str(Cell201.parse(text))

    def count(self, genome: str) -> Costs:
        return count_cost(Cell201.parse(genome), self.spec)

    def network(self, genome: str) -> "nn.Module":
        from lonas.spaces.nasbench201.network import CellNetwork

        return CellNetwork(Cell201.parse(genome), self.spec.channels, self.spec.num_classes)

    def describe(self, genome: str) -> Description:
        edges = Cell201.parse(genome).edges.items()
        return Description([{"from": start, "to": end, "operation": name} for (start, end), name in edges])

    def random_genome(self, rng: Random) -> str:
        return str(rng.choices(all_cells())[0])

    def random_child(self, genome: str, rng: Random) -> str:
        return str(rng.choice(Cell201.parse(genome).neighbours()))

    # The space is small enough to try all of it, so these two return None only when nothing is left.
    def sample(self, rng: Random, seen: Container[str]) -> str | None:
        cells = all_cells()
        return self._first_of(rng.choices(cells, k=30), seen) or self._first_of(
            rng.sample(cells, len(cells)), seen
        )

    def mutate(self, genome: str, rng: Random, seen: Container[str]) -> str | None:
        neighbours = Cell201.parse(genome).neighbours()
        rng.shuffle(neighbours)
        return self._first_of(neighbours, seen)

    def _first_of(self, cells: list[Cell201], seen: Container[str]) -> str | None:
        allowed = (str(cell) for cell in cells if self.excess(cell, count_cost(cell, self.spec)) == 0)
        return next((text for text in allowed if text not in seen), None)
