"""A pretrained genome: which of the donor's blocks stay, and how wide. It spells out their layers too."""

import re
from functools import lru_cache
from typing import NamedTuple

from lonas.errors import LonasError
from lonas.spaces.layers import Conv, Layers

TAG, MOST_BLOCKS, KERNELS = "pretrained:", 128, (1, 3, 5, 7)
EXAMPLE = "3.conv64-stride, 3.sep64-stride or 5.inv64-e128-d5-k5-stride"
_BLOCK = re.compile(
    r"(\d{1,3})\.(?:(conv|sep)(\d{1,6})|inv(\d{1,6})-e(\d{1,6})(?:-d(\d))?)(?:-k(\d))?(-stride)?(-linear)?",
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
    separable: bool = False
    """A depthwise convolution and a 1×1 stand in for the dense one."""

    def __str__(self) -> str:
        plain = "sep" if self.separable else "conv"
        kind = f"inv{self.width}-e{self.inner}" if self.inner else f"{plain}{self.width}"
        kernels = f"-d{self.first_kernel}" * (self.first_kernel > 1) + f"-k{self.kernel}" * (self.kernel != 3)
        return f"{self.number}.{kind}{kernels}{'-stride' * self.stride}{'-linear' * self.linear}"

    @property
    def is_residual(self) -> bool:
        return bool(self.inner) and not self.stride


Blocks = tuple[Block, ...]


def is_optional(donor: Blocks, number: int) -> bool:
    """A residual block, or a 1×1 convolution before a dense one, which can be refitted to do without it."""
    block, following = donor[number], donor[number + 1 : number + 2]
    is_pointwise = number > 0 and not (block.inner or block.stride) and block.kernel == 1
    return block.is_residual or (is_pointwise and any(not each.inner for each in following))


@lru_cache(maxsize=256)
def stand_ins(whole: Block) -> Blocks:
    """The forms that a donor's block may take: its own, and cheaper ones. Widths are chosen apart."""
    if not whole.inner:
        return (whole, whole._replace(separable=True)) if whole.number and whole.kernel > 1 else (whole,)
    firsts = [
        each for each in KERNELS if each <= whole.first_kernel and max(each, whole.kernel) > whole.stride
    ]
    middles = [each for each in KERNELS if min(3, whole.kernel) <= each <= whole.kernel]
    return tuple(whole._replace(first_kernel=first, kernel=middle) for first in firsts for middle in middles)


def as_text(blocks: Blocks) -> str:
    return TAG + "_".join(map(str, blocks))


def _parse_block(text: str) -> Block:
    if match := _BLOCK.fullmatch(text):
        number, kind, conv, inv, inner, first, kernel, stride, linear = match.groups()
        block = Block(
            int(number),
            int(conv or inv),
            int(inner or 0),
            int(first or 1),
            int(kernel or 3),
            bool(stride),
            bool(linear),
            kind == "sep",
        )
        if inv:
            has_layers = block.inner and not linear and max(block.kernel, block.first_kernel) > block.stride
        else:
            has_layers = block.kernel > block.separable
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
        dense = Conv(inputs, block.width, block.kernel, stride=block.stride, activated=not block.linear)
        if not block.separable:
            return Layers((dense,))
        depthwise = dense._replace(outputs=inputs, groups=inputs, activated=False)
        return Layers((depthwise, dense._replace(kernel=1, stride=False)))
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
