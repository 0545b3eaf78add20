"""Makes a genome as wide as a budget allows."""

import math
from collections.abc import Callable
from dataclasses import replace
from itertools import accumulate

from lonas.spaces.lean.genome import Block, Blocks

# Widths are multiples of this, which vector units and microcontrollers' kernels like.
STEP = 4
LARGEST_SCALE = 64
BISECTIONS = 11
Fits = Callable[[Blocks], bool]


def with_width(block: Block, width: float) -> Block:
    rounded = STEP * max(1, round(width / STEP))
    return replace(block, width=rounded, groups=math.gcd(block.groups, rounded // 2))


def scaled(blocks: Blocks, scale: float, tilt: float = 1.0, narrowest: int = STEP) -> Blocks:
    """Multiply every width by `scale`, and by `tilt` once more at each halving."""
    levels = accumulate(block.halvings for block in blocks)
    return tuple(
        with_width(block, max(narrowest, block.width * scale * tilt**level))
        for block, level in zip(blocks, levels, strict=True)
    )


def widest(blocks: Blocks, fits: Fits, tilt: float = 1.0, narrowest: int = STEP) -> Blocks:
    """Return the widest scaling that fits, or the narrowest if none does."""
    low, high = -math.log(LARGEST_SCALE), math.log(LARGEST_SCALE)
    best = scaled(blocks, 0, tilt, narrowest)
    if not fits(best):
        return best
    for _ in range(BISECTIONS):
        middle = (low + high) / 2
        if fits(trial := scaled(blocks, math.exp(middle), tilt, narrowest)):
            low, best = middle, trial
        else:
            high = middle
    return _topped_up(best, fits)


def _topped_up(blocks: Blocks, fits: Fits) -> Blocks:
    """Spend what rounding left over. Blocks of one width grow together, so that identity shortcuts stay."""
    for width in sorted({block.width for block in blocks}, reverse=True):
        wider = tuple(with_width(block, width + STEP) if block.width == width else block for block in blocks)
        if fits(wider):
            blocks = wider
    return blocks


def with_wider_end(blocks: Blocks, fits: Fits) -> Blocks:
    """For narrow genomes, where one step in a whole run of blocks is too much."""
    for at in reversed(range(len(blocks))):
        wider = (*blocks[:at], with_width(blocks[at], blocks[at].width + STEP), *blocks[at + 1 :])
        if fits(wider):
            blocks = wider
    return blocks
