"""Lean genomes and their notation, such as lean:conv16-pool_res16_inv32-x3-stride_conv64-k1."""

import re
from dataclasses import dataclass, replace
from itertools import accumulate
from operator import or_
from typing import Any

from lonas.errors import LonasError, unknown

TAG = "lean:"
KINDS = ("conv", "res", "basic", "sep", "inv", "reg")
KERNELS = (1, 3, 5, 7)
MAX_BLOCKS = 128
MAX_EXPANSION = 12
_NAME_AND_NUMBER = re.compile(r"([a-z]+)(\d{1,6})", re.ASCII)
_NUMBERS = {"k": "kernel", "x": "expansion", "g": "groups"}
_SWITCHES = ("se", "stride", "pool", "swish")


@dataclass(frozen=True, slots=True)
class Block:
    kind: str
    width: int
    """Its output's channels."""
    kernel: int = 3
    expansion: int = 1
    groups: int = 1
    se: bool = False
    stride: bool = False
    pool: bool = False
    swish: bool = False
    """Hard-swish takes the place of ReLU, here and in every later block."""

    @property
    def halvings(self) -> int:
        return self.stride + self.pool

    def __str__(self) -> str:
        usual = Block(self.kind, self.width)
        numbers = [
            f"{letter}{getattr(self, name)}"
            for letter, name in _NUMBERS.items()
            if getattr(self, name) != getattr(usual, name)
        ]
        return "-".join(
            [f"{self.kind}{self.width}", *numbers, *(name for name in _SWITCHES if getattr(self, name))]
        )


Blocks = tuple[Block, ...]


def as_text(blocks: Blocks) -> str:
    return TAG + "_".join(map(str, blocks))


def parse_blocks(text: str) -> Blocks:
    parts = text.strip().lower().removeprefix(TAG).split("_")
    if len(parts) > MAX_BLOCKS:
        raise LonasError(
            f"The genome is too large to build: {len(parts)} blocks, and the limit is {MAX_BLOCKS}."
        )
    blocks = []
    for number, part in enumerate(map(str.strip, parts), 1):
        try:
            blocks.append(_parse_block(part))
        except LonasError as error:
            raise LonasError(f"Malformed genome at block {number} ('{part[:40]}'): {error}") from None
    earlier = [False, *swishes(tuple(blocks))]
    return tuple(replace(block, swish=block.swish and not earlier[at]) for at, block in enumerate(blocks))


def swishes(blocks: Blocks) -> list[bool]:
    return list(accumulate((block.swish for block in blocks), or_))


def _parse_block(text: str) -> Block:
    first, *words = text.split("-")
    if not (head := _NAME_AND_NUMBER.fullmatch(first)):
        raise LonasError("A block is a kind and a width, then any options, like conv32 or inv48-x3-stride.")
    if head[1] not in KINDS:
        raise unknown("kind", head[1], KINDS)
    options: dict[str, Any] = {}
    for word in words:
        match = _NAME_AND_NUMBER.fullmatch(word)
        name, value = (
            (_NUMBERS.get(match[1]), int(match[2])) if match else (word if word in _SWITCHES else None, True)
        )
        if name is None:
            raise LonasError(f"'{word[:20]}' is not an option. They are kN, xN, gN, {', '.join(_SWITCHES)}.")
        if name in options:
            raise LonasError(f"It has {name} twice.")
        options[name] = value
    block = Block(head[1], int(head[2]), **options)
    if fault := _fault(block):
        raise LonasError(fault)
    return block


def _fault(block: Block) -> str | None:
    if block.width < 1:
        return "The width must be 1 or more."
    if block.kernel not in KERNELS:
        return "The kernel must be k1, k3, k5 or k7."
    if block.expansion != 1 and not (block.kind == "inv" and 1 <= block.expansion <= MAX_EXPANSION):
        return f"Only inv has an expansion, from x1 to x{MAX_EXPANSION}."
    if block.groups != 1 and block.kind != "reg":
        return "Only reg has groups."
    if block.kind == "reg" and (block.groups < 1 or block.width % (2 * block.groups)):
        return "The width of reg must be a multiple of twice its groups."
    return None
