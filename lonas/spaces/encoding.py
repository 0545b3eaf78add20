"""Position-aware path-based encoding (Wei et al., 2021), and distances between encodings."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Container, Iterator, Sequence
from functools import cached_property, lru_cache
from random import Random
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lonas.evolution.spaces import sample_distinct

if TYPE_CHECKING:
    from lonas.spaces.base import Space

Bits = NDArray[np.uint8]
Path = tuple[int, ...]
MUTATION_TRIES = 100


class Graphs(NamedTuple):
    features: Bits
    """(graphs, nodes, node features). A padding node is all zeros."""
    edges: Bits
    """(graphs, from, to)."""


class Family(ABC):
    """A space as the predictors see it. Architectures are strings, in the form that `parse` returns."""

    name: str
    operations: tuple[str, ...]
    """What the bits of a slot stand for."""
    queries, fixed_after = 100, 50
    """A guided search's default length, and the labels after which npenas-fixed stops fitting."""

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

    def unlabelled(self, count: int) -> list[str] | None:
        """Architectures to pre-train on, if the space can list or sample its own."""
        return None

    def mutate(self, arch: str, rng: Random, seen: Container[str], among: Container[str]) -> str | None:
        return next((each for each in self.mutations(arch, rng) if each in among and each not in seen), None)


class Chain(Family):
    """A searchable space whose networks are one path through their blocks."""

    def __init__(self, default_space: "Callable[[], Space]") -> None:
        self._default_space = default_space

    @abstractmethod
    def block_bits(self, arch: str) -> Bits:
        """(blocks, operations)."""

    @cached_property
    def space(self) -> "Space":
        return self._default_space()

    def parse(self, text: str) -> str:
        return self.space.parse(text)

    def unlabelled(self, count: int) -> list[str]:
        return sample_distinct(self.space, count, Random(0))

    def graphs(self, archs: Sequence[str]) -> Graphs:
        chains = list(map(self.block_bits, archs))
        nodes = 2 + max(map(len, chains))
        features = np.zeros((len(archs), nodes, len(self.operations) + 2), np.uint8)
        for row, blocks in zip(features, chains, strict=True):
            output = len(blocks) + 1
            row[1:output, :-2] = blocks
            row[0, -2] = row[output, -1] = 1
        return Graphs(features, np.eye(nodes, k=1, dtype=np.uint8) * features.max(2)[:, None])

    def mutations(self, arch: str, rng: Random) -> Iterator[str]:
        return filter(None, (self.space.mutate(arch, rng, ()) for _ in range(MUTATION_TRIES)))


def path_mask(paths: Sequence[Sequence[int]], slots: int, most_paths: int) -> Bits:
    """(paths, slots): the nodes, numbered from 1, that each path visits. By length, then by node numbers."""
    mask = np.zeros((most_paths, slots), np.uint8)
    for row, path in enumerate(sorted(paths, key=lambda path: (len(path), tuple(path)))):
        mask[row, [node - 1 for node in path]] = 1
    return mask


cached_mask = lru_cache(maxsize=2**16)(path_mask)


def one_hot(indices: Sequence[Sequence[int]] | NDArray[np.int64], types: int) -> Bits:
    """An index outside the types gives zeros."""
    return (np.asarray(indices)[..., None] == np.arange(types)).astype(np.uint8)


def path_bits(masks: Bits, slots: Bits) -> Bits:
    """Join (cells, paths, slots) masks and (cells, slots, bits) contents into one vector a cell."""
    return (masks[..., None] * slots[:, None]).reshape(len(masks), -1)


def ged(first: Bits, second: Bits) -> NDArray[np.int64]:
    """The number of bits that differ, along the last axis. The others broadcast."""
    return np.bitwise_count(np.packbits(first, -1) ^ np.packbits(second, -1)).sum(-1, dtype=np.int64)


def normalised_ged(first: Bits, second: Bits, nodes: int) -> NDArray[np.float64]:
    """1 means equal."""
    return np.exp(-ged(first, second) / nodes)
