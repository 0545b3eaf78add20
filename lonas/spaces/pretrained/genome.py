"""A pretrained genome: which of the donor's blocks stay, and how wide. It spells out their layers too."""

import re
from functools import lru_cache
from typing import NamedTuple

from lonas.errors import LonasError
from lonas.spaces.layers import Conv, Layers

TAG, MOST_BLOCKS, KERNELS = "pretrained:", 128, (1, 3, 5, 7)
EXAMPLE = "3.conv64-stride or 5.inv64-e128-d5-k5-stride"
_BLOCK = re.compile(
    r"(\d{1,3})\.(?:conv(?P<conv>\d{1,6})|inv(?P<inv>\d{1,6})-e(\d{1,6})(?:-d(\d))?)(?:-k(\d))?(-stride)?(-linear)?",
    re.ASCII,
)


class Block(NamedTuple):
    """A convolution; or, with `inner`, optional depthwise, 1×1 that expands, optional depthwise, 1×1."""

    number: int
    """Among the donor's blocks."""
    width: int
    inner: int = 0
    first_kernel: int = 1
    kernel: int = 3
    """A depthwise kernel of 1 means no such layer."""
    stride: bool = False
    linear: bool = False

    def __str__(self) -> str:
        kind = f"inv{self.width}-e{self.inner}" if self.inner else f"conv{self.width}"
        kernels = f"-d{self.first_kernel}" * (self.first_kernel > 1) + f"-k{self.kernel}" * (self.kernel != 3)
        return f"{self.number}.{kind}{kernels}{'-stride' * self.stride}{'-linear' * self.linear}"

    @property
    def is_residual(self) -> bool:
        return bool(self.inner) and not self.stride


Blocks = tuple[Block, ...]


def as_text(blocks: Blocks) -> str:
    return TAG + "_".join(map(str, blocks))


def _parse_block(text: str) -> Block:
    if match := _BLOCK.fullmatch(text):
        number, conv, inv, inner, first, kernel, stride, linear = match.groups()
        block = Block(
            int(number),
            int(conv or inv),
            int(inner or 0),
            int(first or 1),
            int(kernel or 3),
            bool(stride),
            bool(linear),
        )
        has_layers = not inv or (
            block.inner and not linear and max(block.kernel, block.first_kernel) > block.stride
        )
        if block.width and has_layers and {block.kernel, block.first_kernel} <= {*KERNELS}:
            return block
    raise LonasError(f"'{text[:40]}' is not a block of a pretrained genome. Write one like {EXAMPLE}.")


@lru_cache(maxsize=256)
def parse_blocks(text: str) -> Blocks:
    parts = "".join(text.lower().split()).removeprefix(TAG).split("_", MOST_BLOCKS)
    if len(parts) > MOST_BLOCKS:
        raise LonasError(f"A genome has at most {MOST_BLOCKS} blocks.")
    blocks = tuple(map(_parse_block, parts))
    for before, block in zip((None, *blocks), blocks, strict=False):
        if before and block.number <= before.number:
            raise LonasError(f"The blocks must be in the donor's order, and {block} comes after {before}.")
        if block.is_residual and (not before or block.width != before.width):
            raise LonasError(f"{block} adds to its input, so it must be as wide as the block before it.")
    return blocks


@lru_cache(maxsize=2**14)
def layers_of(block: Block, inputs: int) -> Layers:
    if not (inner := block.inner):
        return Layers(
            (Conv(inputs, block.width, block.kernel, stride=block.stride, activated=not block.linear),)
        )
    first = Conv(
        inputs, inputs, block.first_kernel, inputs, block.stride and block.kernel == 1, activated=False
    )
    middle = Conv(inner, inner, block.kernel, inner, block.stride)
    branch = (
        *[first] * (first.kernel > 1),
        Conv(inputs, inner),
        *[middle] * (middle.kernel > 1),
        Conv(inner, block.width, activated=False),
    )
    return Layers(branch, () if block.is_residual else None)


def network_layers(blocks: Blocks, channels: int) -> list[Layers]:
    return list(map(layers_of, blocks, (channels, *(block.width for block in blocks))))
