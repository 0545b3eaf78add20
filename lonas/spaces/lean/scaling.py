"""Makes a genome as wide as a budget allows."""

import math
from collections.abc import Callable
from dataclasses import replace
from itertools import accumulate
from typing import NamedTuple

from lonas.spaces.lean.genome import Block, Blocks

# Widths are multiples of this, which vector units and microcontrollers' kernels like.
STEP = 4
LARGEST_SCALE = 64
BISECTIONS = 11
Fits = Callable[[Blocks], bool]


class Widths(NamedTuple):
    narrowest: int = STEP
    step: int = STEP
    """The multiple that a target likes."""

    def step_at(self, width: float) -> int:
        """Narrow blocks take a finer one, or a step would double them."""
        return max(STEP, min(self.step, 2 ** int(math.log2(max(1, width)) - 1)))


FINE = Widths()


def with_width(block: Block, width: float, widths: Widths = FINE) -> Block:
    step = widths.step_at(width)
    rounded = max(widths.narrowest, step * round(width / step))
    return replace(block, width=rounded, groups=math.gcd(block.groups, rounded // 2))


def _one_step_wider(block: Block, widths: Widths) -> Block:
    return with_width(block, block.width + widths.step_at(block.width), widths)


def scaled(blocks: Blocks, scale: float, tilt: float = 1.0, widths: Widths = FINE) -> Blocks:
    """Multiply every width by `scale`, and by `tilt` once more at each halving."""
    levels = accumulate(block.halvings for block in blocks)
    return tuple(
        with_width(block, block.width * scale * tilt**level, widths)
        for block, level in zip(blocks, levels, strict=True)
    )


def widest(blocks: Blocks, fits: Fits, tilt: float = 1.0, widths: Widths = FINE) -> Blocks:
    """Return the widest scaling that fits, or the narrowest if none does."""
    low, high = -math.log(LARGEST_SCALE), math.log(LARGEST_SCALE)
    best = scaled(blocks, 0, tilt, widths)
    if not fits(best):
        return best
    for _ in range(BISECTIONS):
        middle = (low + high) / 2
        if fits(trial := scaled(blocks, math.exp(middle), tilt, widths)):
            low, best = middle, trial
        else:
            high = middle
    return _topped_up(best, fits, widths)


def _topped_up(blocks: Blocks, fits: Fits, widths: Widths) -> Blocks:
    """Spend what rounding left over. Blocks of one width grow together, so that identity shortcuts stay."""
    for width in sorted({block.width for block in blocks}, reverse=True):
        wider = tuple(_one_step_wider(block, widths) if block.width == width else block for block in blocks)
        if fits(wider):
            blocks = wider
    return blocks


def with_wider_end(blocks: Blocks, fits: Fits, widths: Widths) -> Blocks:
    """For narrow genomes, where one step in a whole run of blocks is too much."""
    for at in reversed(range(len(blocks))):
        wider = (*blocks[:at], _one_step_wider(blocks[at], widths), *blocks[at + 1 :])
        if fits(wider):
            blocks = wider
    return blocks
