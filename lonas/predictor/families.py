"""The families that predictors know: every space with an encoding, and NAS-Bench-101, which has no search."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from random import Random

import numpy as np

from lonas.errors import LonasError
from lonas.predictor import nb101
from lonas.spaces.base import Space
from lonas.spaces.encoding import MUTATION_TRIES, Bits, Family, Graphs, Path, cached_mask, one_hot, path_bits
from lonas.spaces.registry import looks_like_a_genome, space_named, space_type_of


@lru_cache(maxsize=2**16)
def _padded_matrix(adjacency: str) -> Bits:
    matrix = np.zeros((nb101.MAX_NODES, nb101.MAX_NODES), np.uint8)
    matrix[tuple(zip(*nb101.edges_of(adjacency), strict=True))] = 1
    return matrix


class Family101(Family):
    name = "nasbench101"
    operations = nb101.OPERATIONS
    queries, fixed_after = 150, 90
    MOST_PATHS = 8

    def parse(self, text: str) -> str:
        return str(nb101.Cell101.parse(text))

    def paths(self, arch: str) -> Sequence[Path]:
        return nb101.routes(arch.partition(":")[0], 0, arch.count(";"))

    def node_types(self, archs: Sequence[str]) -> Bits:
        numbers = {name: number for number, name in enumerate((*self.operations, "input", "output"))}
        rows = ([numbers[name] for name in arch.partition(":")[2].split(";")] for arch in archs)
        return one_hot([row + [-1] * (nb101.MAX_NODES - len(row)) for row in rows], len(numbers))

    def encode(self, archs: Sequence[str]) -> Bits:
        masks = [cached_mask(self.paths(arch), nb101.MAX_NODES - 2, self.MOST_PATHS) for arch in archs]
        return path_bits(np.stack(masks), self.node_types(archs)[:, 1:-1, : len(self.operations)])

    def graphs(self, archs: Sequence[str]) -> Graphs:
        edges = np.stack([_padded_matrix(arch.partition(":")[0]) for arch in archs])
        return Graphs(self.node_types(archs), edges)

    def mutations(self, arch: str, rng: Random) -> Iterator[str]:
        cell = nb101.Cell101.parse(arch)
        return (str(cell.mutated(rng)) for _ in range(MUTATION_TRIES))


NB101 = Family101()


def _encoding(space: type[Space]) -> Family:
    if space.encoding is None:
        raise LonasError(f"The {space.name} space has no encoding, so predictors cannot work on it.")
    return space.encoding


def family_named(name: str) -> Family:
    return NB101 if name == NB101.name else _encoding(space_named(name))


def family_of(text: str) -> Family:
    return NB101 if ":" in text and not looks_like_a_genome(text) else _encoding(space_type_of(text))
