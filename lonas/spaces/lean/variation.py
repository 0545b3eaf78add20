"""Random lean genomes and their mutations, at any scale."""

import math
from collections.abc import Callable
from dataclasses import replace
from random import Random
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from lonas.spaces.base import Rules
from lonas.spaces.lean.genome import MAX_BLOCKS, Block, Blocks
from lonas.spaces.lean.scaling import STEP, with_width
from lonas.spaces.spec import NetworkSpec
from lonas.validation import AnyCase, Positive

Kind = Annotated[Literal["conv", "res", "basic", "sep", "inv", "reg"], AnyCase]
FIRST_WIDTH = 24
EXPANSIONS = (2, 3, 4, 6)
GROUPS = (1, 2, 4, 8)
# The last map's longer side lies between these, and above the third every block halves.
SMALLEST_LAST_SIDE, LARGEST_LAST_SIDE, LARGEST_BODY_SIDE = 3.5, 8, 56


class LeanRules(Rules):
    kinds: tuple[Kind, ...] = Field(
        ("conv", "res", "basic", "sep", "inv", "reg"), min_length=1, max_length=64
    )
    depth: tuple[Positive, Positive] = (3, 8)
    narrowest: int | None = Field(None, ge=STEP, le=1_024, multiple_of=STEP)
    grouped: bool = True
    se_probability: float = Field(0.15, ge=0, le=1)
    swish_probability: float = Field(0.5, ge=0, le=1)

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if not self.depth[0] <= self.depth[1] <= MAX_BLOCKS // 2:
            raise ValueError(f"depth is [fewest, most], up to {MAX_BLOCKS // 2}")
        return self


class Variation:
    """A genome is a stem, a body and a head.

    The stem is a plain convolution, and more of them while the image is large. The head is a 1×1 convolution,
    or nothing. The rules govern the body.
    """

    def __init__(self, rules: LeanRules, spec: NetworkSpec) -> None:
        self._rules, side = rules, max(spec.image_size)
        self._forced = max(0, math.ceil(math.log2(side / LARGEST_BODY_SIDE)))
        self._stem = max(1, self._forced)
        fewest = max(0, math.ceil(math.log2(side / LARGEST_LAST_SIDE)))
        self._halvings = range(fewest, 1 + max(fewest, math.floor(math.log2(side / SMALLEST_LAST_SIDE))))

    def genome(self, rng: Random) -> Blocks:
        depth, growth, width = rng.randint(*self._rules.depth), rng.uniform(1.3, 2), float(FIRST_WIDTH)
        # Most blocks are of one kind, as in networks that people design.
        usual = rng.choice(self._rules.kinds)
        stem = [Block("conv", 1, rng.choice((3, 3, 5)), stride=at < self._forced) for at in range(self._stem)]
        body = [self._block(rng, 1, usual if rng.random() < 0.6 else None) for _ in range(depth)]
        blocks = [*stem, *body]
        free = range(self._stem - 1, len(blocks))
        for at in rng.sample(free, min(len(free), rng.choice(self._halvings) - self._forced)):
            blocks[at] = self._halving(blocks[at], rng)
        for at, block in enumerate(blocks):
            width *= growth ** (block.halvings > 0 and at > 0)
            blocks[at] = with_width(block, width)
        self._reactivate(blocks, rng)
        return (*blocks, *self._head(rng, blocks[-1].width))

    def child(self, parent: Blocks, rng: Random) -> Blocks | None:
        has_head = len(parent) > self._stem and parent[-1].kernel == 1
        blocks, head = list(parent[: len(parent) - has_head]), parent[len(parent) - has_head :]
        changes: list[Callable[[list[Block], Random], None]] = [
            self._add,
            self._remove,
            self._redraw,
            self._redraw,
            self._resize,
            self._move_halving,
            self._restem,
            self._reactivate,
        ]
        if len(blocks) <= self._stem or rng.random() < 1 / (1 + len(changes)):
            head = self._head(rng, blocks[-1].width)
        else:
            rng.choice(changes)(blocks, rng)
        low, high = self._rules.depth
        return (*blocks, *head) if low <= len(blocks) - self._stem <= high else None

    def _block(self, rng: Random, width: int, kind: str | None = None) -> Block:
        kind = kind or rng.choice(self._rules.kinds)
        return Block(
            kind,
            width,
            # A larger kernel is cheap only where it is depthwise.
            kernel=5 if rng.random() < (0.35 if kind in ("sep", "inv") else 0.05) else 3,
            expansion=rng.choice(EXPANSIONS) if kind == "inv" else 1,
            groups=rng.choice(GROUPS) if kind == "reg" and self._rules.grouped else 1,
            se=rng.random() < self._rules.se_probability,
        )

    def _head(self, rng: Random, width: int) -> Blocks:
        return (with_width(Block("conv", 1, 1), width * rng.uniform(1.25, 4)),) if rng.random() < 0.6 else ()

    def _halving(self, block: Block, rng: Random) -> Block:
        return (
            replace(block, pool=True) if block.stride or rng.random() < 0.5 else replace(block, stride=True)
        )

    def _in_body(self, blocks: list[Block], rng: Random) -> int:
        return rng.randrange(self._stem, len(blocks))

    def _add(self, blocks: list[Block], rng: Random) -> None:
        at = rng.randint(self._stem, len(blocks))
        width = blocks[at - 1].width
        blocks.insert(at, with_width(self._block(rng, width), width))

    def _remove(self, blocks: list[Block], rng: Random) -> None:
        if not blocks[at := self._in_body(blocks, rng)].halvings:
            del blocks[at]

    def _redraw(self, blocks: list[Block], rng: Random) -> None:
        old = blocks[at := self._in_body(blocks, rng)]
        new = with_width(self._block(rng, old.width, old.kind if rng.random() < 0.4 else None), old.width)
        blocks[at] = self._halving(new, rng) if old.halvings else new

    def _restem(self, blocks: list[Block], rng: Random) -> None:
        at = rng.randrange(self._stem)
        blocks[at] = with_width(
            replace(blocks[at], kernel=rng.choice((3, 5))), blocks[at].width * 2 ** rng.uniform(-0.7, 0.7)
        )

    def _reactivate(self, blocks: list[Block], rng: Random) -> None:
        blocks[0] = replace(blocks[0], swish=rng.random() < self._rules.swish_probability)

    def _resize(self, blocks: list[Block], rng: Random) -> None:
        """From one block to the end of its run of equal widths."""
        width, factor = blocks[at := self._in_body(blocks, rng)].width, 2 ** rng.uniform(-0.6, 0.6)
        while at < len(blocks) and blocks[at].width == width:
            blocks[at] = with_width(blocks[at], width * factor)
            at += 1

    def _move_halving(self, blocks: list[Block], rng: Random) -> None:
        """Or add one, or take one away, where the last map's size allows."""
        free = range(self._stem - 1, len(blocks))
        halving = [at for at in free if blocks[at].halvings > (at < self._forced)]
        count = sum(block.halvings for block in blocks)
        change = rng.choice(
            [each for each in (-1, 0, 0, 0, 1) if each == 0 or count + each in self._halvings]
        )
        if halving and change <= 0:
            at = rng.choice(halving)
            blocks[at] = replace(blocks[at], stride=at < self._forced, pool=False)
        spare = [at for at in free if blocks[at].halvings == (at < self._forced)]
        if spare and (change > 0 or (halving and change == 0)):
            at = rng.choice(spare)
            blocks[at] = self._halving(blocks[at], rng)
