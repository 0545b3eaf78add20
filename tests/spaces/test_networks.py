from random import Random

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import lonas
from lonas.network.weights import draw_weights
from lonas.spaces.nasbench201.cell import Cell201
from lonas.spaces.nasbench201.network import CellNetwork
from lonas.spaces.nasbench201.space import Space201
from lonas.spaces.reg.rules import RegRules
from lonas.spaces.reg.space import RegSpace
from lonas.spaces.spec import NetworkSpec
from tests.support import GENOME, measured_cost

sides = st.integers(4, 70)
specs = st.builds(
    NetworkSpec,
    st.sampled_from([1, 3]),
    st.tuples(sides, sides),
    st.integers(2, 120),
    st.sampled_from(["stride", "pool"]),
)


@settings(max_examples=30)
@given(st.integers(0, 10**6), specs)
def test_counted_cost_is_the_built_networks(seed, spec):
    space, rng = RegSpace(spec, rules=RegRules(max_product=128)), Random(seed)
    genome = space.mutate(space.sample(rng, ()), rng, ())
    network = lonas.build_network(
        genome,
        spec.num_classes,
        channels=spec.channels,
        image_size=spec.image_size,
        downsample=spec.downsample,
    )
    assert measured_cost(network, spec.channels, spec.image_size, spec.num_classes) == space.cost(genome)


@pytest.mark.parametrize("size", [(32, 32), (9, 7)])
def test_a_cell_networks_cost(size):
    cell = "|nor_conv_3x3~0|+|nor_conv_3x3~0|avg_pool_3x3~1|+|skip_connect~0|nor_conv_3x3~1|skip_connect~2|"
    cost = Space201(NetworkSpec(image_size=size)).cost(cell)
    assert measured_cost(CellNetwork(Cell201.parse(cell), 3, 10), 3, size, 10) == cost
    assert cost["params"] == 802_426


def test_drawn_weights_are_seeded_and_spread_like_pytorchs():
    default, first, second = (lonas.build_network(GENOME) for _ in range(3))
    draw_weights(first, 1)
    draw_weights(second, 1)
    assert all(map(torch.equal, first.parameters(), second.parameters()))
    for ours, theirs in zip(first.parameters(), default.parameters(), strict=True):
        if ours.numel() > 250:
            assert ours.std().item() == pytest.approx(theirs.std().item(), rel=0.15)
