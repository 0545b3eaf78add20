import re
from collections import Counter
from random import Random

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import lonas
from lonas.costs.budget import Budget
from lonas.evolution.spaces import sample_distinct
from lonas.spaces.lean.genome import KINDS, parse_blocks
from lonas.spaces.lean.space import LeanSpace
from lonas.spaces.spec import NetworkSpec
from tests.scoring.oracle import oracle_kernel, relative_error
from tests.scoring.zoo import specimen
from tests.support import EVERY_LEAN_BLOCK, as_json, invoke, measured_cost, refusal

RESNET8 = Budget.of(max_params=80_000, max_macs=12_500_000)
SMALL = {"space": "lean", "population": 5, "generations": 2, "max_params": "10k", "batch_size": 8, "draws": 1}
SMALL |= {"finalists": 2, "final_draws": 1, "threads": 1, "device": "cpu"}
sides = st.sampled_from([8, 9, 28, 32, 50, 64, 96, 224])
specs = st.builds(NetworkSpec, st.sampled_from([1, 3]), st.tuples(sides, sides), st.integers(2, 20))


@settings(max_examples=25)
@given(st.integers(0, 10**6), specs, st.sampled_from([10_000, 80_000, 2_000_000]))
def test_genomes_land_near_the_budget_and_cost_what_is_counted(seed, spec, limit):
    space, rng = LeanSpace(spec, Budget.of(max_params=limit)), Random(seed)
    line = [space.sample(rng, ())]
    for _ in range(8):
        line.append(space.mutate(line[-1], rng, line))
    for genome in line:
        assert space.parse(genome) == genome and re.fullmatch(r"[\w:-]+", genome)
        assert 0.6 * limit <= space.cost(genome)["params"] <= limit
        assert max(space.describe(genome).blocks[-1]["output"][1:]) <= 8
    network = space.network(line[-1]).to("meta")
    assert measured_cost(network, spec.channels, spec.image_size, spec.num_classes) == space.cost(line[-1])


def test_samples_fill_both_limits_and_use_every_choice():
    space = LeanSpace(budget=RESNET8)
    genomes = sample_distinct(space, 60, Random(0))
    shares = [(cost["params"] / 80_000, cost["macs"] / 12_500_000) for cost in map(space.cost, genomes)]
    assert all(0.8 < max(pair) <= 1 for pair in shares) and sum(max(pair) > 0.9 for pair in shares) > 50
    assert sum(min(pair) > 0.75 for pair in shares) > 30
    used = Counter(re.findall(r"[a-z]+(?:(?<=k)\d)?", " ".join(genomes)))
    assert {*KINDS, "k1", "k5", "x", "g", "se", "stride", "pool"} <= used.keys()


def test_the_rules_hold():
    space, rng = (
        LeanSpace(budget=RESNET8, rules=LeanSpace.Rules(kinds=["sep"], depth=(3, 4), se_probability=0)),
        Random(0),
    )
    genome = space.sample(rng, ())
    for _ in range(40):
        genome = space.mutate(genome, rng, ())
        body = [block for block in parse_blocks(genome)[1:] if block.kernel > 1]
        assert 3 <= len(body) <= 4 and all(block.kind == "sep" and not block.se for block in body)


@pytest.mark.parametrize("budget", [Budget(), Budget.of(max_params=20_000), Budget.of(max_ram=50_000)])
def test_no_block_is_narrower_than_the_rule(budget):
    space, rng = LeanSpace(budget=budget, rules=LeanSpace.Rules(narrowest=28)), Random(0)
    genomes = sample_distinct(space, 10, rng)
    for _ in range(40):
        genomes.append(space.mutate(genomes[-1], rng, ()))
    assert min(block.width for genome in genomes for block in parse_blocks(genome)) == 28


@pytest.mark.parametrize("method", ["one-pass", "exact"])
def test_kernels_equal_the_oracle(method):
    module, images = lonas.build_network(EVERY_LEAN_BLOCK).double(), specimen("reg")[1]
    assert (
        relative_error(lonas.ntk_kernel(module, images, method), oracle_kernel(module, images, method)) < 1e-8
    )


@pytest.mark.parametrize(
    ("name", "params", "macs"),
    [
        ("ResNet-8", 78e3, 12.5e6),
        ("resnet20", 272e3, 40.8e6),
        ("mobilenet_v2", 700e3, 28e6),
        ("plain-cnn", 80e3, 8.1e6),
        ("residual-cnn", 79e3, 12e6),
    ],
)
def test_designs_have_their_published_size_and_scale_to_any_budget(name, params, macs):
    record = as_json("show", name)
    assert (record["params"], record["macs"]) == pytest.approx((params, macs), rel=0.01)
    for side, limit in ((8, 20_000), (64, 200_000), (224, 2_000_000)):
        space = LeanSpace(NetworkSpec(image_size=(side, side)), Budget.of(max_params=limit))
        assert 0.8 * limit < space.cost(space.parse(name))["params"] <= limit


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("show lean:conv8_cnv8", "block 2 .*Did you mean 'conv'"),
        ("show lean:conv8__conv8", "block 2 .*a kind and a width"),
        ("show lean:conv8-k4", "block 1 .*k1, k3"),
        ("show lean:conv8-x3", "Only inv"),
        ("show lean:conv8_reg12-g4", "block 2 .*twice its groups"),
        ("show lean:conv8-pool-pool", "pool twice"),
        ("show lean:conv8-s", "'s' is not an option"),
        ("show lean:conv99999_conv99999", "too large"),
        ("search --space lean --max-params 100 --population 5", "This one does"),
        ("search --space lean --min-product 8", "rule of the reg space"),
        ("retrain resnet20 --max-params 100", "It can to: --max-params"),
        ("retrain lean:conv8 --max-params 10k", "only scale"),
    ],
)
def test_mistakes(command, cause):
    assert re.search(cause, refusal(*command.split()))


def test_a_front_spans_sizes_and_its_members_train_and_export():
    run = lonas.search(
        **SMALL | {"max_params": "40k", "pareto": "params", "fitness": "swap", "screen": 2}
    ).folder
    sizes = [each["params"] for each in as_json("show", run)["history"]]
    assert max(sizes) > 4 * min(sizes)
    result = lonas.retrain(run, 1, member=1, recipe="fast")
    invoke("report", run)
    pytest.importorskip("onnxruntime")
    assert lonas.export(result.model_path).exists()


def test_a_design_is_scaled_and_trained_by_name():
    result = lonas.retrain("resnet8", 3, recipe="fast", max_params="10k")
    assert 8_000 < sum(each.numel() for each in lonas.load_model(result.model_path).parameters()) <= 10_000
    assert result.genome.startswith("lean:conv") and result.test_accuracy > 90


def test_a_design_that_wins_the_race_is_trained_and_named(tmp_path):
    run, flags = tmp_path / "run", "--baselines --max-params 12k --recipe fast --epochs 1 --validation 0.8"
    output = invoke("retrain", "lean:conv4-k1", "--out", run, *flags.split()).stdout
    training = as_json("show", run)["training"]
    names = {heat["genome"]: heat["design"] for heat in training["heats"]}
    assert list(names.values()) == [None, *LeanSpace.designs]
    assert f"The hand design {names[training['genome']]} won" in output
    invoke("report", run)
    assert "The hand design" in (run / "report.html").read_text()


def test_a_strided_projection_of_few_channels_has_the_right_gradient():
    network = lonas.build_network("lean:res8-stride_conv4_basic4-stride").to(
        memory_format=torch.channels_last
    )
    images = torch.randn(8, 3, 32, 32).contiguous(memory_format=torch.channels_last)
    weight = network.blocks[0].shortcut[0].weight
    (found,) = torch.autograd.grad(network(images).square().sum(), weight)
    (expected,) = torch.autograd.grad(network.double()(images.double()).square().sum(), weight)
    assert (found - expected).norm() < 0.02 * expected.norm()
