from collections import Counter
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lonas import Genome
from lonas.costs.budget import Budget
from lonas.evolution.spaces import sample_distinct
from lonas.spaces.reg.rules import RegRules
from lonas.spaces.reg.space import RegSpace
from lonas.spaces.spec import NetworkSpec

BUDGETS = [
    Budget(),
    Budget.of(max_params=500_000),
    Budget.of(min_params=900_000, max_params=1_000_000),
    Budget.of(max_macs=30_000_000),
]


def halvings(genome):
    return sum(block.stride == 2 for block in genome.blocks)


@given(st.integers(0, 10**6), st.sampled_from(BUDGETS), st.sampled_from(["unit", "block"]))
def test_sampled_and_mutated_genomes_obey_the_rules(seed, budget, halving):
    space, rng = RegSpace(NetworkSpec(), budget, RegRules(halving=halving)), Random(seed)
    line = [space.sample(rng, ())]
    while len(line) < 6 and (child := space.mutate(line[-1], rng, line)):
        line.append(child)
    first = Genome.parse(line[0])
    assert len(set(line)) == len(line) > 1
    for text in line:
        genome, cost = Genome.parse(text), space.cost(text)
        assert str(genome) == text
        limits = budget.limits
        assert limits.get("min_params", 0) <= cost["params"] <= limits.get("max_params", cost["params"])
        assert cost["macs"] <= limits.get("max_macs", cost["macs"])
        assert 2 <= len(genome.units) == len(first.units) <= 4
        assert all(3 <= len(unit) <= 4 for unit in genome.units)
        assert all(64 <= block.group * block.width <= 1024 for block in genome.blocks)
        assert halvings(genome) == halvings(first) <= 2
        if halving == "unit":
            assert sum(unit[0].stride == 2 for unit in genome.units) == 2 == halvings(genome)


def test_genes_follow_their_weights():
    space = RegSpace(NetworkSpec(), Budget(), RegRules())
    genomes = sample_distinct(space, 1500, Random(0))
    blocks = [block for text in genomes for block in Genome.parse(text).blocks]
    genes = Counter((block.group, block.width) for block in blocks)
    assert genes[8, 8] / genes[32, 8] == pytest.approx(5, rel=0.2)
    assert max(max(pair) for pair in genes) == 32
    assert sum(block.has_se for block in blocks) / len(blocks) == pytest.approx(0.5, abs=0.02)


def test_the_three_mutations_are_equally_likely():
    space, rng = RegSpace(NetworkSpec(), Budget(), RegRules()), Random(0)
    parent = "8-8-2-0_8-8-1-0_8-8-1-0+8-8-2-0_8-8-1-0_8-8-1-0_8-8-1-0"
    sizes = Counter(len(Genome.parse(space.mutate(parent, rng, ())).blocks) for _ in range(900))
    assert sizes.keys() == {6, 7, 8} and min(sizes.values()) > 250


def test_length_limits():
    space = RegSpace(NetworkSpec(), Budget(), RegRules(min_length=28, max_length=31))
    assert {Genome.parse(text).length for text in sample_distinct(space, 50, Random(0))} == {28, 31}
