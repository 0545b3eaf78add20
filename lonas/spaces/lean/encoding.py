"""The lean space as the predictors see it: one path, with a slot for each block."""

import math
from collections.abc import Sequence

import numpy as np

from lonas.spaces.encoding import Bits, Chain, Path
from lonas.spaces.lean.genome import KERNELS, KINDS, parse_blocks, swishes

RESOLUTIONS, USUAL_SLOTS = 7, 16
WIDTHS = (4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256, 384, 512)
RATIOS = (1, 2, 3, 4, 6, 8)


def _nearest(value: int, choices: Sequence[int]) -> int:
    return min(choices, key=lambda choice: abs(math.log(choice / value)))


class FamilyLean(Chain):
    name = "lean"
    operations = (
        *KINDS,
        *(f"resolution 1/{2**halvings}" for halvings in range(RESOLUTIONS)),
        *(f"width {width}" for width in WIDTHS),
        *(f"kernel {kernel}" for kernel in KERNELS),
        *(f"expansion or groups {ratio}" for ratio in RATIOS),
        "SE",
        "pool",
        "swish",
    )

    def block_bits(self, arch: str) -> Bits:
        rows, halvings, blocks = [], 0, parse_blocks(arch)
        for block, swish in zip(blocks, swishes(blocks), strict=True):
            halvings = min(RESOLUTIONS - 1, halvings + block.halvings)
            on = {
                block.kind,
                f"resolution 1/{2**halvings}",
                f"width {_nearest(block.width, WIDTHS)}",
                f"kernel {block.kernel}",
                f"expansion or groups {_nearest(block.expansion * block.groups, RATIOS)}",
                "SE" * block.se,
                "pool" * block.pool,
                "swish" * swish,
            }
            rows.append([name in on for name in self.operations])
        return np.array(rows, np.uint8)

    def paths(self, arch: str) -> Sequence[Path]:
        return [tuple(range(1, 1 + len(parse_blocks(arch))))]

    def encode(self, archs: Sequence[str]) -> Bits:
        blocks = list(map(self.block_bits, archs))
        slots = max(USUAL_SLOTS, *map(len, blocks))
        return np.stack([np.pad(each, ((0, slots - len(each)), (0, 0))).flatten() for each in blocks])
