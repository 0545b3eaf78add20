"""The Reg space as the predictors see it."""

import math
from collections.abc import Sequence

import numpy as np

from lonas.spaces.encoding import Bits, Chain, Path
from lonas.spaces.reg.genome import Genome


class FamilyReg(Chain):
    """One path through all blocks, with a slot for each position in each unit."""

    name = "reg"
    RESOLUTIONS, SIZES, USUAL_LAYOUT = 4, 8, 4
    operations = (
        *(f"resolution 1/{2**halvings}" for halvings in range(RESOLUTIONS)),
        *(f"group {2**power}" for power in range(SIZES)),
        *(f"width {2**power}" for power in range(SIZES)),
        "SE",
    )

    def _layout(self, genomes: Sequence[Genome]) -> tuple[int, int]:
        """(units, positions in each): the default space's, or more if a genome needs them."""
        units = max(len(genome.units) for genome in genomes)
        positions = max(len(unit) for genome in genomes for unit in genome.units)
        return max(self.USUAL_LAYOUT, units), max(self.USUAL_LAYOUT, positions)

    def _slots(self, genome: Genome, positions: int) -> list[int]:
        return [index * positions + at for index, unit in enumerate(genome.units) for at in range(len(unit))]

    def block_bits(self, arch: str) -> Bits:
        """A size counts as the nearest power of two, and the last bit of each kind takes all beyond it."""
        genome = Genome.parse(arch)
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
            row[self._slots(genome, positions)] = self.block_bits(str(genome))
        return bits.reshape(len(archs), -1)
