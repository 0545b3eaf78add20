"""The restrictions on the genomes of a search."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from lonas.spaces.base import Rules
from lonas.spaces.reg.genome import MAX_BLOCKS, Block, Genome
from lonas.spaces.spec import Downsample
from lonas.validation import AnyCase, Positive

PRESETS = {"paper": {"downsample": "pool", "halving": "block"}}
Weights = dict[Positive, Annotated[float, Field(ge=0, allow_inf_nan=False)]]


class RegRules(Rules):
    """A rule with a description is also a flag."""

    downsample: Annotated[Downsample, AnyCase] = Field("stride", description="stride (default) or pool.")
    units: tuple[Positive, Positive] = (2, 4)
    blocks: tuple[Positive, Positive] = (3, 4)
    min_length: Positive | None = None
    max_length: Positive | None = None
    min_product: Positive = Field(64, description="Smallest group × width. Default: 64.")
    max_product: Positive = 1024
    group_weights: Weights = Field({2: 5, 4: 5, 8: 5, 16: 5, 32: 1}, max_length=64)
    width_weights: Weights = Field({4: 5, 8: 5, 16: 5, 32: 1}, max_length=64)
    mutation_group_weights: Weights = Field({2: 5, 4: 5, 8: 5, 16: 5, 32: 3, 64: 3}, max_length=64)
    mutation_width_weights: Weights = Field({4: 5, 8: 5, 16: 5, 32: 3, 64: 3}, max_length=64)
    se_probability: float = Field(0.5, ge=0, le=1)
    halvings: int = Field(2, ge=0)
    halving: Annotated[Literal["unit", "block"], AnyCase] = "unit"

    @model_validator(mode="after")
    def _leave_some_genome(self) -> Self:
        for name, (low, high) in (("units", self.units), ("blocks", self.blocks)):
            if low > high:
                raise ValueError(f"{name} is [fewest, most], and {low} is more than {high}")
        if self.units[1] * self.blocks[1] > MAX_BLOCKS:
            raise ValueError(f"units and blocks allow genomes past the limit of {MAX_BLOCKS} blocks")
        if self.halving == "unit" and self.halvings > self.units[0]:
            raise ValueError(f"{self.halvings} halvings, one to a unit, need at least {self.halvings} units")
        if not (self.gene_weights(mutation=False) and self.gene_weights(mutation=True)):
            raise ValueError(
                f"no group and width have a product from min_product {self.min_product} "
                f"to max_product {self.max_product}"
            )
        if not self.unit_counts():
            raise ValueError("no genome with these units and blocks is from min_length to max_length long")
        return self

    def gene_weights(self, mutation: bool) -> dict[tuple[int, int], float]:
        """Weights of (group, width): the same odds as drawing both again until the product is in range."""
        groups = self.mutation_group_weights if mutation else self.group_weights
        widths = self.mutation_width_weights if mutation else self.width_weights
        return {
            (group, width): group_weight * width_weight
            for group, group_weight in sorted(groups.items())
            for width, width_weight in sorted(widths.items())
            if group_weight * width_weight > 0 and self.min_product <= group * width <= self.max_product
        }

    def block_totals(self, unit_count: int) -> range:
        """The numbers of blocks that a genome of so many units may have."""
        fewest = max(unit_count * self.blocks[0], -(-((self.min_length or 1) - 1) // 3))
        most = unit_count * self.blocks[1]
        return range(fewest, 1 + (min(most, (self.max_length - 1) // 3) if self.max_length else most))

    def unit_counts(self) -> list[int]:
        return [count for count in range(self.units[0], self.units[1] + 1) if self.block_totals(count)]

    def allows_layout(self, genome: Genome) -> bool:
        return (
            self.units[0] <= len(genome.units) <= self.units[1]
            and all(self.blocks[0] <= len(unit) <= self.blocks[1] for unit in genome.units)
            and len(genome.blocks) in self.block_totals(len(genome.units))
        )


def halves(block: Block) -> bool:
    return block.stride == 2
