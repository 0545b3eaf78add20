"""The Reg space as the predictors see it."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from random import Random
from typing import TYPE_CHECKING

import numpy as np

from lonas.evolution.spaces import sample_distinct
from lonas.spaces.encoding import MUTATION_TRIES, Bits, Family, Graphs, Path
from lonas.spaces.reg.genome import Genome

if TYPE_CHECKING:
    from lonas.spaces.base import Space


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

    def __init__(self, default_space: "Callable[[], Space]") -> None:
        self._default_space = default_space

    @cached_property
    def space(self) -> "Space":
        return self._default_space()

    def unlabelled(self, count: int) -> list[str]:
        return sample_distinct(self.space, count, Random(0))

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
