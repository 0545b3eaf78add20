"""The three spaces as predictors see them: paths, slots and graphs."""

import math
from abc import ABC, abstractmethod
from collections.abc import Container, Iterator, Sequence
from functools import lru_cache
from random import Random
from typing import NamedTuple

import numpy as np

from lonas.budget import Budget
from lonas.cells import nb101, nb201
from lonas.predictor.encoding import Bits, one_hot, path_bits, path_mask
from lonas.space.genome import Genome
from lonas.space.layout import NetworkSpec
from lonas.space.reg import RegSpace
from lonas.space.rules import SpaceRules

MUTATION_TRIES = 100
Path = tuple[int, ...]


class Graphs(NamedTuple):
    features: Bits
    """(graphs, nodes, node features). A padding node is all zeros."""
    edges: Bits
    """(graphs, from, to)."""


class Family(ABC):
    """Architectures are strings, in the form that `parse` returns."""

    name: str
    operations: tuple[str, ...]
    """What the bits of a slot stand for."""

    @abstractmethod
    def parse(self, text: str) -> str: ...

    @abstractmethod
    def paths(self, arch: str) -> Sequence[Path]:
        """The slots, numbered from 1, on each path from input to output."""

    @abstractmethod
    def encode(self, archs: Sequence[str]) -> Bits: ...

    @abstractmethod
    def graphs(self, archs: Sequence[str]) -> Graphs: ...

    @abstractmethod
    def mutations(self, arch: str, rng: Random) -> Iterator[str]: ...

    def mutate(self, arch: str, rng: Random, seen: Container[str], among: Container[str]) -> str | None:
        return next((each for each in self.mutations(arch, rng) if each in among and each not in seen), None)


_cached_mask = lru_cache(maxsize=2**16)(path_mask)


class Family201(Family):
    name = "nasbench201"
    operations = nb201.OPERATIONS[:-1]
    # The cell's edges become the slots, in this order.
    SLOTS = tuple(sorted(nb201.EDGES))

    def parse(self, text: str) -> str:
        return str(nb201.Cell201.parse(text))

    def paths(self, arch: str) -> Sequence[Path]:
        return tuple(
            tuple(1 + self.SLOTS.index(edge) for edge in p) for p in nb201.Cell201.parse(arch).paths()
        )

    def slot_types(self, archs: Sequence[str]) -> list[list[int]]:
        edges = (nb201.Cell201.parse(arch).edges for arch in archs)
        return [[nb201.OPERATIONS.index(each[slot]) for slot in self.SLOTS] for each in edges]

    def encode(self, archs: Sequence[str]) -> Bits:
        masks = np.stack([_cached_mask(self.paths(arch), len(self.SLOTS), 4) for arch in archs])
        return path_bits(masks, one_hot(self.slot_types(archs), len(self.operations)))

    def graphs(self, archs: Sequence[str]) -> Graphs:
        kinds = len(nb201.OPERATIONS)
        features = one_hot([[kinds, *types, kinds + 1] for types in self.slot_types(archs)], kinds + 2)
        spans = [(-1, 0), *self.SLOTS, (3, 4)]
        edges = np.array([[end == start for start, _ in spans] for _, end in spans], np.uint8)
        return Graphs(features, np.tile(edges, (len(archs), 1, 1)))

    def mutations(self, arch: str, rng: Random) -> Iterator[str]:
        neighbours = nb201.Cell201.parse(arch).neighbours()
        return map(str, rng.sample(neighbours, len(neighbours)))


@lru_cache(maxsize=2**16)
def _padded_matrix(adjacency: str) -> Bits:
    matrix = np.zeros((nb101.MAX_NODES, nb101.MAX_NODES), np.uint8)
    matrix[tuple(zip(*nb101.edges_of(adjacency), strict=True))] = 1
    return matrix


class Family101(Family):
    name = "nasbench101"
    operations = nb101.OPERATIONS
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
        masks = [_cached_mask(self.paths(arch), nb101.MAX_NODES - 2, self.MOST_PATHS) for arch in archs]
        return path_bits(np.stack(masks), self.node_types(archs)[:, 1:-1, : len(self.operations)])

    def graphs(self, archs: Sequence[str]) -> Graphs:
        edges = np.stack([_padded_matrix(arch.partition(":")[0]) for arch in archs])
        return Graphs(self.node_types(archs), edges)

    def mutations(self, arch: str, rng: Random) -> Iterator[str]:
        cell = nb101.Cell101.parse(arch)
        return (str(cell.mutated(rng)) for _ in range(MUTATION_TRIES))


class FamilyReg(Family):
    """One path through all blocks, with a slot for each position in each unit."""

    name = "reg"
    RESOLUTIONS, SIZES, USUAL_LAYOUT = 4, 8, 4
    operations = (
        *(f"resolution 1/{2**halvings}" for halvings in range(RESOLUTIONS)),
        *(f"group {2**power}" for power in range(SIZES)),
        *(f"width {2**power}" for power in range(SIZES)),
        "SE",
    )

    def __init__(self) -> None:
        self.space = RegSpace(SpaceRules(), NetworkSpec(), Budget())

    def parse(self, text: str) -> str:
        return str(Genome.parse(text))

    def _layout(self, genomes: Sequence[Genome]) -> tuple[int, int]:
        """(units, positions in each): the default space's, or more if a genome needs them."""
        units = max(len(genome.units) for genome in genomes)
        positions = max(len(unit) for genome in genomes for unit in genome.units)
        return max(self.USUAL_LAYOUT, units), max(self.USUAL_LAYOUT, positions)

    def _slots(self, genome: Genome, positions: int) -> list[int]:
        return [index * positions + at for index, unit in enumerate(genome.units) for at in range(len(unit))]

    def _block_bits(self, genome: Genome) -> Bits:
        """A size counts as the nearest power of two, and the last bit of each kind takes all beyond it."""
        bits, halvings = np.zeros((len(genome.blocks), len(self.operations)), np.uint8), 0
        for row, block in zip(bits, genome.blocks, strict=True):
            halvings += block.stride == 2
            group, width = (
                min(self.SIZES - 1, round(math.log2(each))) for each in (block.group, block.width)
            )
            row[min(halvings, self.RESOLUTIONS - 1)] = 1
            row[self.RESOLUTIONS + group] = row[self.RESOLUTIONS + self.SIZES + width] = 1
            row[-1] = block.has_se
        return bits

    def paths(self, arch: str) -> Sequence[Path]:
        genome = Genome.parse(arch)
        return [tuple(slot + 1 for slot in self._slots(genome, self._layout([genome])[1]))]

    def encode(self, archs: Sequence[str]) -> Bits:
        genomes = [Genome.parse(arch) for arch in archs]
        units, positions = self._layout(genomes)
        bits = np.zeros((len(archs), units * positions, len(self.operations)), np.uint8)
        for row, genome in zip(bits, genomes, strict=True):
            row[self._slots(genome, positions)] = self._block_bits(genome)
        return bits.reshape(len(archs), -1)

    def graphs(self, archs: Sequence[str]) -> Graphs:
        genomes = [Genome.parse(arch) for arch in archs]
        nodes = 2 + max(len(genome.blocks) for genome in genomes)
        features = np.zeros((len(archs), nodes, len(self.operations) + 2), np.uint8)
        for row, genome in zip(features, genomes, strict=True):
            output = len(genome.blocks) + 1
            row[1:output, :-2] = self._block_bits(genome)
            row[0, -2] = row[output, -1] = 1
        return Graphs(features, np.eye(nodes, k=1, dtype=np.uint8) * features.max(2)[:, None])

    def mutations(self, arch: str, rng: Random) -> Iterator[str]:
        return filter(None, (self.space.mutate(arch, rng, ()) for _ in range(MUTATION_TRIES)))


NB101, NB201, REG = Family101(), Family201(), FamilyReg()
FAMILIES: dict[str, Family] = {family.name: family for family in (NB101, NB201, REG)}


def family_of(text: str) -> Family:
    return NB201 if "|" in text or "~" in text else NB101 if ":" in text else REG
