"""Genomes: Reg Units of Reg Blocks, written as a string of numbers."""

import re
from dataclasses import dataclass
from typing import Self

from lonas.errors import LonasError

EXPANSION = 2
MAX_BLOCKS = 128
_BLOCK = re.compile(r"(\d{1,6})-(\d{1,6})-(\d{1,6})-(\d{1,6})", re.ASCII)


@dataclass(frozen=True, slots=True)
class Block:
    """One Reg Block: 1×1, grouped 3×3 and 1×1 convolutions, optional SE, and a shortcut."""

    group: int
    width: int
    stride: int
    has_se: bool

    @property
    def inner_channels(self) -> int:
        return self.group * self.width

    @property
    def out_channels(self) -> int:
        return EXPANSION * self.inner_channels

    def __str__(self) -> str:
        return f"{self.group}-{self.width}-{self.stride}-{self.has_se:d}"


Unit = tuple[Block, ...]


@dataclass(frozen=True, slots=True)
class Genome:
    """A network's description: `group-width-f-hasSENet` blocks, joined by `_`, in units joined by `+`."""

    units: tuple[Unit, ...]

    @classmethod
    def parse(cls, text: str) -> Self:
        count = text.count("_") + text.count("+") + 1
        if count > MAX_BLOCKS:
            raise LonasError(
                f"The genome is too large to build: {count} blocks, and the limit is {MAX_BLOCKS}."
            )
        return cls(
            tuple(
                tuple(
                    _parse_block(block.strip(), f"unit {unit_number}, block {block_number}")
                    for block_number, block in enumerate(unit.split("_"), 1)
                )
                for unit_number, unit in enumerate(text.split("+"), 1)
            )
        )

    @property
    def blocks(self) -> tuple[Block, ...]:
        return tuple(block for unit in self.units for block in unit)

    @property
    def length(self) -> int:
        """The LoNAS paper's length: the Conv Unit, and three convolutions a block."""
        return 1 + 3 * len(self.blocks)

    def __str__(self) -> str:
        return "+".join("_".join(map(str, unit)) for unit in self.units)


def _parse_block(text: str, place: str) -> Block:
    def malformed(cause: str) -> LonasError:
        return LonasError(f"Malformed genome at {place} ('{text[:40]}'): {cause}.")

    match = _BLOCK.fullmatch(text)
    if not match:
        raise malformed("a block is group-width-f-hasSENet, four numbers of up to six digits, like 8-4-2-1")
    group, width, stride, has_se = map(int, match.groups())
    if group < 1 or width < 1:
        raise malformed("group and width must be 1 or more")
    if stride not in (1, 2):
        raise malformed("f must be 1 or 2")
    if has_se not in (0, 1):
        raise malformed("hasSENet must be 0 or 1")
    return Block(group, width, stride, bool(has_se))
