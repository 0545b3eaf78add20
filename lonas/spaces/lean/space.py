"""The lean space: genomes that fill a budget, and hand designs scaled to it."""

import math
from collections.abc import Callable
from dataclasses import asdict
from functools import cached_property, lru_cache, partial
from random import Random
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

from lonas.boards.targets import TARGETS
from lonas.costs.budget import Budget
from lonas.costs.kinds import Costs
from lonas.errors import LonasError
from lonas.spaces.base import Box, Description
from lonas.spaces.fittable import FittableSpace
from lonas.spaces.layers import Layers
from lonas.spaces.lean import designs
from lonas.spaces.lean.encoding import FamilyLean
from lonas.spaces.lean.genome import Blocks, as_text, parse_blocks
from lonas.spaces.lean.layout import block_shapes, count_cost, network_layers
from lonas.spaces.lean.scaling import STEP, Widths, scaled, widest, with_wider_end
from lonas.spaces.lean.variation import LeanRules, Variation

if TYPE_CHECKING:
    from torch import nn

# Tilting widths towards the later blocks buys parameters with MACs, so that both limits can be met.
TILTS = (1.0, 0.8, 1.25, 0.65, 1.5)
FULL = 0.9
SMALLEST_SHARE_OF_A_FRONT = 1 / 32
REFERENCE, REFERENCE_BUDGET = "residual-cnn", Budget.of(max_params=40_000)
# Short of RAM, a search can settle on very thin early blocks, which train far worse than it expects.
LEAST_WIDTHS, TRIAL_GENOMES = (16, 12, 8), 20
CAPTION = "Each block is above its output's channels and size. Orange blocks halve the resolution."


class _Printed(tuple):  # type: ignore[type-arg]
    """Blocks that become text only if a cost asks for that."""

    def __str__(self) -> str:
        return as_text(self)


class LeanSpace(FittableSpace):
    name = "lean"
    Rules = LeanRules
    encoding = FamilyLean(lambda: LeanSpace())
    designs = designs.NAMES
    microcontroller_rules = MappingProxyType({"grouped": False})
    can_be_like_tflite = True
    default_fitness = "learned"

    @classmethod
    def claims(cls, text: str) -> bool:
        return super().claims(text) or cls.design_named(text) is not None

    @classmethod
    def design_named(cls, text: str) -> str | None:
        return designs.design_name(text)

    def parse(self, text: str) -> str:
        if not (name := self.design_named(text)):
            return as_text(parse_blocks(text))
        blocks = self._sized(
            designs.design(name, self.spec), 1, self._tilts_of_a_design, self._widths._replace(narrowest=STEP)
        )
        if self._excess(blocks):
            enough = self.budget.loosened(self.cost(as_text(blocks)), 1.02)
            raise LonasError(f"{name} cannot be scaled to {self.budget}. It can to: {enough}")
        return as_text(blocks)

    def resized(self, genome: str) -> str:
        blocks = parse_blocks(genome)
        # A hand design may be narrower than the rule from the start.
        narrowest = min(self._widths.narrowest, *(block.width for block in blocks))
        return as_text(
            self._sized(blocks, 1, self._tilts_of_a_design, self._widths._replace(narrowest=narrowest))
        )

    def reference(self) -> str:
        return LeanSpace(self.spec, REFERENCE_BUDGET).resized(LeanSpace(self.spec).parse(REFERENCE))

    def rules_for_fit(self) -> dict[str, Any]:
        """Under a limit on RAM, the largest least width that leaves half of all genomes within the budget."""
        for width in LEAST_WIDTHS if "max_ram" in self.budget.limits and not self.rules.narrowest else ():
            ruled = LeanSpace(self.spec, self.budget, self.rules.model_copy(update={"narrowest": width}))
            genomes = [ruled.random_genome(Random(seed)) for seed in range(TRIAL_GENOMES)]
            if 2 * sum(not ruled.excess(genome) for genome in genomes) >= TRIAL_GENOMES:
                return {"narrowest": width}
        return {}

    @property
    def _tilts_of_a_design(self) -> tuple[float, ...]:
        """It keeps its proportions, unless its first layers' RAM would starve all the others."""
        return TILTS if "max_ram" in self.budget.limits else TILTS[:1]

    def count(self, genome: str) -> Costs:
        return count_cost(parse_blocks(genome), self.spec)

    def layers(self, genome: str) -> list[Layers]:
        return network_layers(parse_blocks(genome), self.spec)

    def network(self, genome: str) -> "nn.Module":
        from lonas.spaces.chain import ChainNetwork

        return ChainNetwork(self.layers(genome), self.spec)

    def describe(self, genome: str) -> Description:
        rows, boxes = [], []
        for block, _, output in block_shapes(parse_blocks(genome), self.spec):
            rows.append(asdict(block) | {"output": output})
            title = " ".join(word for word in str(block).split("-")[1:] if word[-1].isdigit())
            group = f"{output.height}×{output.width}"
            boxes.append(
                Box(f"{block.kind} {title}".strip(), output, group, "SE" * block.se, block.halvings > 0)
            )
        return Description(
            rows, {}, [*boxes, Box("linear", (self.spec.num_classes,), "Head", searched=False)], CAPTION
        )

    def random_genome(self, rng: Random) -> str:
        share = SMALLEST_SHARE_OF_A_FRONT ** rng.random() if self.across_sizes else 1
        blocks = scaled(self._variation.genome(rng), 1, 1, self._widths)
        return as_text(self._sized(blocks, share, TILTS, self._widths))

    def random_child(self, genome: str, rng: Random) -> str | None:
        parent = parse_blocks(genome)
        child = self._variation.child(parent, rng)
        if child is None or (child := scaled(child, 1, 1, self._widths)) == parent:
            return None
        share = (
            min(1, max(self._shares(parent), default=1) * 2 ** rng.uniform(-0.5, 0.5))
            if self.across_sizes
            else 1
        )
        if self._excess(child) or not FULL * share <= max(self._shares(child), default=share) <= share:
            child = self._sized(child, share, TILTS[:1], self._widths)
        return as_text(child)

    @property
    def _widths(self) -> Widths:
        step = TARGETS[self.spec.target].width_step if self.spec.target in TARGETS else STEP
        return Widths(self.rules.narrowest or STEP, step)

    @cached_property
    def _variation(self) -> Variation:
        return Variation(self.rules, self.spec)

    def _costs(self, blocks: Blocks) -> Costs:
        return self._all_costs(_Printed(blocks), count_cost(blocks, self.spec))

    @cached_property
    def _rough_costs(self) -> Callable[[Blocks], Costs]:
        """The last steps of a bisection round to the same widths."""
        return lru_cache(32)(
            lambda blocks: self._all_costs(_Printed(blocks), count_cost(blocks, self.spec), True)
        )

    def _excess(self, blocks: Blocks) -> float:
        return self._buildable_budget.excess(self._costs(blocks))

    def _shares(self, blocks: Blocks) -> list[float]:
        """About how much of each upper limit it takes."""
        costs = self._rough_costs(blocks)
        return [costs[name] / limit for name, limit in self.budget.most]

    def _fits(self, share: float, exactly: bool, blocks: Blocks) -> bool:
        def within(costs: Costs) -> bool:
            return all(costs.get(name, 0) <= share * limit for name, limit in self._buildable_budget.most)

        # Each is slower than the one before.
        fits = within(count_cost(blocks, self.spec)) and (
            not self._measures or within(self._rough_costs(blocks))
        )
        return fits and (not exactly or within(self._costs(blocks)))

    def _sized(self, blocks: Blocks, share: float, tilts: tuple[float, ...], widths: Widths) -> Blocks:
        """Fill that share of the budget. With no upper limit, only grow to the lower one."""
        if not self.budget.most:
            costs = self._costs(blocks)
            short = max((limit / costs[name] for name, limit in self.budget.least), default=0)
            return scaled(blocks, 1.1 * math.sqrt(short)) if short > 1 else blocks
        best: Blocks = ()
        best_tilt = tilts[0]
        fits_roughly, fits = (partial(self._fits, share, exactly) for exactly in (False, True))
        if not fits_roughly(smallest := scaled(blocks, 0, 1, widths)):
            return smallest
        for tilt in tilts:
            trial = widest(blocks, fits_roughly, tilt, widths)
            if not best or min(self._shares(trial)) > min(self._shares(best)):
                best, best_tilt = trial, tilt
            if len(self.budget.most) == 1 or min(self._shares(best)) >= FULL * share:
                break
        if not fits(best):
            best = widest(blocks, fits, best_tilt, widths)
        return with_wider_end(best, fits, widths) if max(self._shares(best)) < FULL**2 * share else best
