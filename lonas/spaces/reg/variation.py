"""Random genomes and the three mutations, within the rules and regardless of budget."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import accumulate
from random import Random

from lonas.spaces.reg.genome import Block, Genome, Unit
from lonas.spaces.reg.rules import RegRules, halves

Change = Callable[[Genome, Random], Genome | None]


class Variation:
    """Draws genes with the first population's weights, or with those of mutation."""

    def __init__(self, rules: RegRules, mutation: bool) -> None:
        self.rules = rules
        weights = rules.gene_weights(mutation)
        self._genes = list(weights)
        self._cumulative = list(accumulate(weights.values()))

    @property
    def mutations(self) -> list[Change]:
        return [self.add_block, self.remove_block, self.redraw_block]

    def block(self, rng: Random, stride: int = 1) -> Block:
        group, width = rng.choices(self._genes, cum_weights=self._cumulative)[0]
        return Block(group, width, stride, rng.random() < self.rules.se_probability)

    def genome(self, rng: Random) -> Genome:
        sizes = self._unit_sizes(rng)
        return self._with_new_halvings([tuple(self.block(rng) for _ in range(size)) for size in sizes], rng)

    def add_block(self, genome: Genome, rng: Random) -> Genome | None:
        gaps = [
            (index, position)
            for index, unit in enumerate(genome.units)
            if len(unit) < self.rules.blocks[1]
            for position in range(self.rules.halving == "unit" and halves(unit[0]), len(unit) + 1)
        ]
        return self._splice(genome, rng.choice(gaps), 0, (self.block(rng),)) if gaps else None

    def remove_block(self, genome: Genome, rng: Random) -> Genome | None:
        spare = [
            (index, position)
            for index, unit in enumerate(genome.units)
            if len(unit) > self.rules.blocks[0]
            for position, block in enumerate(unit)
            if not halves(block)
        ]
        return self._splice(genome, rng.choice(spare), 1, ()) if spare else None

    def redraw_block(self, genome: Genome, rng: Random) -> Genome | None:
        places = [
            (index, position) for index, unit in enumerate(genome.units) for position in range(len(unit))
        ]
        index, position = rng.choice(places)
        return self._splice(
            genome, (index, position), 1, (self.block(rng, genome.units[index][position].stride),)
        )

    def reshape(self, genome: Genome, rng: Random) -> Genome:
        """Lay the genome's blocks out in new units with new halvings. For sampling, never a mutation."""
        blocks = genome.blocks
        units, start = [], 0
        for size in self._unit_sizes(rng):
            units.append(tuple(blocks[min(start + offset, len(blocks) - 1)] for offset in range(size)))
            start += size
        return self._with_new_halvings(units, rng)

    def _unit_sizes(self, rng: Random) -> list[int]:
        count = rng.choice(self.rules.unit_counts())
        sizes = [rng.randint(*self.rules.blocks) for _ in range(count)]
        totals = self.rules.block_totals(count)
        while sum(sizes) not in totals:
            step, bound = (1, self.rules.blocks[1]) if sum(sizes) < totals[0] else (-1, self.rules.blocks[0])
            sizes[rng.choice([index for index, size in enumerate(sizes) if size != bound])] += step
        return sizes

    def _with_new_halvings(self, units: Sequence[Unit], rng: Random) -> Genome:
        if self.rules.halving == "unit":
            halving = [(index, 0) for index in rng.sample(range(len(units)), self.rules.halvings)]
        else:
            places = [(index, position) for index, unit in enumerate(units) for position in range(len(unit))]
            halving = [place for place in places if rng.random() < 0.5][: self.rules.halvings]
        return Genome(
            tuple(
                tuple(
                    replace(block, stride=1 + ((index, position) in halving))
                    for position, block in enumerate(unit)
                )
                for index, unit in enumerate(units)
            )
        )

    def _splice(self, genome: Genome, place: tuple[int, int], removed: int, added: Unit) -> Genome | None:
        index, position = place
        unit = genome.units[index]
        changed = unit[:position] + added + unit[position + removed :]
        result = Genome((*genome.units[:index], changed, *genome.units[index + 1 :]))
        return result if self.rules.allows_layout(result) else None
