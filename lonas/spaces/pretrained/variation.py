"""Random sub-networks of a donor, small changes to them, and widths that fill a budget. No torch."""

import math
from collections.abc import Callable
from random import Random

from lonas.spaces.pretrained.genome import Block, Blocks, is_optional, stand_ins

# Widths under twice the step go in half steps: the first layer sets the RAM, and so the image size.
STEP = 8
KEPT_SHARE, STAND_IN_SHARE = 0.35, 0.4
BISECTIONS = 8
Fits = Callable[[Blocks], bool]
# A block's place in a genome, and whether its inner width is meant.
Gene = tuple[int, bool]


def _step(width: float) -> int:
    return STEP // 2 if width < 2 * STEP else STEP


def _rounded(width: float) -> int:
    return max(STEP, _step(width) * round(width / _step(width)))


class Variation:
    def __init__(self, donor: Blocks) -> None:
        self._donor = donor
        self._first_end = next((block.number for block in donor if block.inner), len(donor) - 1)

    def _within_the_donor(self, blocks: list[Block]) -> Blocks:
        """Each residual block takes the width of the one before it."""
        for at, block in enumerate(blocks):
            whole = self._donor[block.number]
            width, inner = (
                min(most, _rounded(each))
                for each, most in ((block.width, whole.width), (block.inner, whole.inner))
            )
            width = blocks[at - 1].width if block.is_residual else width
            # A thinner block would count as depth, and do nothing.
            blocks[at] = block._replace(width=width, inner=max(inner, min(whole.inner, _rounded(width / 2))))
        return tuple(blocks)

    def _genes(self, blocks: Blocks) -> list[Gene]:
        widths = [(at, False) for at, block in enumerate(blocks) if not block.is_residual]
        return widths + [(at, True) for at, block in enumerate(blocks) if block.inner]

    def _changed(self, blocks: Blocks, gene: Gene, factor: float) -> Blocks:
        """By at least a step."""
        (at, is_inner), changed = gene, list(blocks)
        old = blocks[at].inner if is_inner else blocks[at].width
        new = max(1, old + int(math.copysign(max(_step(old * factor), abs(factor - 1) * old), factor - 1)))
        changed[at] = blocks[at]._replace(inner=new) if is_inner else blocks[at]._replace(width=new)
        return self._within_the_donor(changed)

    def scaled(self, blocks: Blocks, scale: float) -> Blocks:
        return self._within_the_donor(
            [
                each._replace(width=round(each.width * scale), inner=round(each.inner * scale))
                for each in blocks
            ]
        )

    def _thinned(self, block: Block, rng: Random) -> Block:
        # The last convolution is many times as wide as the rest, and as costly.
        share = rng.uniform(0.1, 0.4) if block is self._donor[-1] and not block.inner else rng.uniform(0.5, 1)
        form = rng.choice(stand_ins(block)) if rng.random() < STAND_IN_SHARE else block
        return form._replace(width=round(share * block.width), inner=round(rng.uniform(0.3, 1) * block.inner))

    def _up_to(self, blocks: Blocks, end: int, rng: Random, kept_share: float) -> Blocks:
        added = [
            self._thinned(block, rng)
            for block in self._donor[blocks[-1].number + 1 if blocks else 0 : end + 1]
            if not is_optional(self._donor, block.number)
            or block.number == end
            or rng.random() < (kept_share if block.is_residual else 1 - STAND_IN_SHARE / 2)
        ]
        return self._within_the_donor([block for block in blocks if block.number <= end] + added)

    def genome(self, rng: Random) -> Blocks:
        return self._up_to((), rng.randrange(self._first_end, len(self._donor)), rng, KEPT_SHARE)

    def child(self, blocks: Blocks, rng: Random) -> Blocks:
        numbers, choice = {block.number for block in blocks}, rng.random()
        optional = [
            each for each in self._donor[: blocks[-1].number + 2] if is_optional(self._donor, each.number)
        ]
        if choice < 0.15:
            return self._up_to(blocks, rng.randrange(self._first_end, len(self._donor)), rng, 0)
        if choice < 0.35:
            old = blocks[at := rng.randrange(len(blocks))]
            new = rng.choice(stand_ins(self._donor[old.number]))._replace(width=old.width, inner=old.inner)
            return (*blocks[:at], new, *blocks[at + 1 :])
        if choice < 0.6 and optional:
            toggled = rng.choice(optional)
            others = [block for block in blocks if block.number != toggled.number]
            return self._within_the_donor(
                sorted(others + [self._thinned(toggled, rng)] * (toggled.number not in numbers))
            )
        for gene in rng.sample(self._genes(blocks), min(2, len(blocks))):
            blocks = self._changed(blocks, gene, rng.choice((0.7, 1.4)))
        return blocks

    def filling(self, blocks: Blocks, fits: Fits) -> Blocks:
        """Scale it down to fit, then widen what still can be: RAM binds the early blocks, flash the late."""
        if not fits(blocks):
            low, high, whole = 0.0, 1.0, blocks
            if not fits(blocks := self.scaled(whole, low)):
                return blocks
            for _ in range(BISECTIONS):
                if fits(trial := self.scaled(whole, middle := (low + high) / 2)):
                    low, blocks = middle, trial
                else:
                    high = middle
        growing = self._genes(blocks)
        while growing:
            gene = growing.pop(0)
            if (wider := self._changed(blocks, gene, 1.1)) != blocks and fits(wider):
                blocks = wider
                growing.append(gene)
        return blocks
