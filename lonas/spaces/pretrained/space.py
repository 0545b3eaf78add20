"""The pretrained space: sub-networks of a donor that fill a budget."""

import math
from collections.abc import Container
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from random import Random
from statistics import fmean
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

from pydantic import Field, field_validator

from lonas.costs.kinds import Costs
from lonas.errors import LonasError
from lonas.network.origin import DEFAULT_DONOR
from lonas.spaces.base import Box, Description, Rules
from lonas.spaces.fittable import FittableSpace
from lonas.spaces.layers import Layers, chain_cost, placed_blocks
from lonas.spaces.pretrained.genome import (
    Blocks,
    as_text,
    is_optional,
    network_layers,
    parse_blocks,
    stand_ins,
)
from lonas.spaces.pretrained.variation import Variation
from lonas.spaces.spec import NetworkSpec

if TYPE_CHECKING:
    from torch import nn

    from lonas.network.weights import WeightSource
    from lonas.spaces.pretrained.donor import Donor

SMALLEST_SHARE_OF_A_FRONT = 1 / 16
REFERENCE_SCALE, TRIES = 0.6, 100
CAPTION = (
    "Each block has its number in the donor, and is above its output. Orange blocks halve the resolution."
)


class PretrainedRules(Rules):
    donor: str = Field(
        DEFAULT_DONOR, description="The timm model, or its folder, that the pretrained space prunes."
    )

    @field_validator("donor", mode="before")
    @classmethod
    def _from_anywhere(cls, name: Any) -> Any:
        is_folder = isinstance(name, str | Path) and Path(name).expanduser().is_dir()
        return str(Path(name).expanduser().absolute()) if is_folder else str(name).strip()


class PretrainedSpace(FittableSpace):
    name = "pretrained"
    Rules = PretrainedRules
    microcontroller_rules = MappingProxyType({})
    can_be_like_tflite = True
    default_fitness = "carved"

    def __init__(self, spec: NetworkSpec | None = None, *rest: Any, **named: Any) -> None:
        super().__init__(replace(spec or NetworkSpec(), like_tflite=True), *rest, **named)

    def parse(self, text: str) -> str:
        return as_text(parse_blocks(text))

    def layers(self, genome: str) -> list[Layers]:
        return network_layers(parse_blocks(genome), self.spec.channels)

    def count(self, genome: str) -> Costs:
        return chain_cost(self.layers(genome), self.spec)

    def network(self, genome: str) -> "nn.Module":
        from lonas.spaces.pretrained.network import PrunedNetwork

        return PrunedNetwork(self.layers(genome), self.spec)

    def weights(self, genome: str) -> "WeightSource":
        from lonas.spaces.pretrained.pruning import PrunedWeights

        blocks, whole = parse_blocks(genome), self._donor.blocks
        for block in blocks:
            own = whole[min(block.number, len(whole) - 1)]
            is_alike = block._replace(width=own.width, inner=block.inner and own.inner) in stand_ins(own)
            if not is_alike or block.width > own.width or block.inner > own.inner:
                raise LonasError(f"{block} cannot be pruned from the donor, which has {own} there.")
        for number in sorted({*range(blocks[-1].number)} - {block.number for block in blocks}):
            if not is_optional(whole, number):
                raise LonasError(f"The genome lacks the donor's {whole[number]}, which cannot be left out.")
        return PrunedWeights(self._donor, blocks, self._donor.origin)

    def pruning_features(self, genome: str) -> dict[str, float]:
        pairs = [(block, self._donor.blocks[block.number]) for block in parse_blocks(genome)]
        # The last convolution is many times as wide as the rest, so any budget leaves little of it.
        body = [(block, whole) for block, whole in pairs if whole is not self._donor.blocks[-1]] or pairs
        kept = [math.log(block.width / whole.width) for block, whole in body]
        kept += [math.log(block.inner / whole.inner) for block, whole in body if block.inner]
        return {
            "kept_width": (mean := fmean(kept)),
            "unevenness": fmean((each - mean) ** 2 for each in kept),
            "separable": sum(block.separable for block, _ in pairs),
        }

    def describe(self, genome: str) -> Description:
        rows, boxes = [], []
        for block, placed in zip(
            parse_blocks(genome), placed_blocks(self.layers(genome), self.spec), strict=True
        ):
            rows.append(block._asdict() | {"output": (output := placed.branch[-1].result)})
            plain = "sep" if block.separable else "conv"
            title = f"{block.number}: {f'inv e{block.inner}' if block.inner else plain}"
            boxes.append(Box(title, output, f"{output.height}×{output.width}", halves=block.stride))
        return Description(
            rows, {}, [*boxes, Box("linear", (self.spec.num_classes,), "Head", searched=False)], CAPTION
        )

    def random_genome(self, rng: Random) -> str:
        return self._sized(
            self._variation.genome(rng), SMALLEST_SHARE_OF_A_FRONT ** rng.random() if self.across_sizes else 1
        )

    def sample(self, rng: Random, seen: Container[str]) -> str | None:
        """Each is scaled to the budget, so a few tries tell whether any can be."""
        return self._first_allowed((self.random_genome(rng) for _ in range(TRIES)), seen)

    def random_child(self, genome: str, rng: Random) -> str | None:
        child = self._variation.child(parse_blocks(genome), rng)
        # On a front, a child keeps its own size unless that is too much.
        return as_text(child) if self.across_sizes and self._fits(1, child) else self._sized(child, 1)

    def resized(self, genome: str) -> str:
        return self._sized(parse_blocks(genome), 1)

    def reference(self) -> str:
        """The blocks that cannot be left out, up to the last halving, and one more in each stage."""
        whole = self._donor.blocks
        last = max(block.number for block in whole if block.stride)
        kept = tuple(
            each for each in whole[: last + 1] if not each.is_residual or whole[each.number - 1].stride
        )
        return as_text(self._variation.scaled(kept, REFERENCE_SCALE))

    def whole(self) -> str:
        return as_text(self._donor.blocks)

    @cached_property
    def _donor(self) -> "Donor":
        from lonas.spaces.pretrained.donor import donor_named

        return donor_named(self.spec.donor or DEFAULT_DONOR)

    @cached_property
    def _variation(self) -> Variation:
        return Variation(self._donor.blocks)

    def _fits(self, share: float, blocks: Blocks) -> bool:
        costs = self._all_costs(genome := as_text(blocks), self.count(genome))
        return all(costs[name] <= share * limit for name, limit in self._buildable_budget.most)

    def _sized(self, blocks: Blocks, share: float) -> str:
        return as_text(self._variation.filling(blocks, partial(self._fits, share)))
