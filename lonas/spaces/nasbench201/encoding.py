"""NAS-Bench-201 as the predictors see it."""

from collections.abc import Iterator, Sequence
from random import Random

import numpy as np

from lonas.spaces.encoding import Bits, Family, Graphs, Path, cached_mask, one_hot, path_bits
from lonas.spaces.nasbench201.cell import EDGES, OPERATIONS, Cell201, all_cells


class Family201(Family):
    name = "nasbench201"
    operations = OPERATIONS[:-1]
    # The cell's edges become the slots, in this order.
    SLOTS = tuple(sorted(EDGES))

    def parse(self, text: str) -> str:
        return str(Cell201.parse(text))

    def paths(self, arch: str) -> Sequence[Path]:
        return tuple(tuple(1 + self.SLOTS.index(edge) for edge in p) for p in Cell201.parse(arch).paths())

    def slot_types(self, archs: Sequence[str]) -> list[list[int]]:
        edges = (Cell201.parse(arch).edges for arch in archs)
        return [[OPERATIONS.index(each[slot]) for slot in self.SLOTS] for each in edges]

    def encode(self, archs: Sequence[str]) -> Bits:
        masks = np.stack([cached_mask(self.paths(arch), len(self.SLOTS), 4) for arch in archs])
        return path_bits(masks, one_hot(self.slot_types(archs), len(self.operations)))

    def graphs(self, archs: Sequence[str]) -> Graphs:
        kinds = len(OPERATIONS)
        features = one_hot([[kinds, *types, kinds + 1] for types in self.slot_types(archs)], kinds + 2)
        spans = [(-1, 0), *self.SLOTS, (3, 4)]
        edges = np.array([[end == start for start, _ in spans] for _, end in spans], np.uint8)
        return Graphs(features, np.tile(edges, (len(archs), 1, 1)))

    def mutations(self, arch: str, rng: Random) -> Iterator[str]:
        neighbours = Cell201.parse(arch).neighbours()
        return map(str, rng.sample(neighbours, len(neighbours)))

    def unlabelled(self, count: int) -> list[str]:
        return list(map(str, all_cells()))


NB201 = Family201()
