import json
import math
from random import Random
from statistics import median

import pytest

import lonas
from lonas.evolution.spaces import sample_distinct
from lonas.fitness.base import Aim
from lonas.fitness.features import architecture_features
from lonas.fitness.kinds import learned as learned_api
from lonas.fitness.learned_fit import shipped_fit
from lonas.settings.fields import Settings
from lonas.spaces.layers import placed_blocks
from lonas.spaces.registry import space_of
from lonas.spaces.spec import NetworkSpec
from tests.support import ROOT, as_json, invoke, refusal, state_of, stop_at

SMALL = {"space": "lean", "population": 5, "generations": 3, "max_params": "10k", "batch_size": 8, "draws": 1}
SMALL |= {"finalists": 0, "threads": 1, "device": "cpu"}


def test_features_of_a_known_network():
    found = architecture_features(
        space_of("lean:"), "lean:conv8-pool_res8-swish_inv16-x2-k5-se-stride_conv40-k1"
    )
    counts = {"depth": 6, "spatial_depth": 3, "shortest_path": 5, "last_width": 4, "last_pixels": 64}
    counts["receptive_field"] = (3 + 1 + 4 + 8) / 32
    shares = {"pooled": 1 / 2, "depthwise": 1 / 3, "identity_shortcuts": 1 / 4, "se": 1 / 4, "swish": 3 / 4}
    counts["fine_params"] = 100 + 3 * 9 * 8
    plain = {"unbypassed": 5, "unbypassed_depthwise": 1, "coarse_stem": 1, "linear_tail": 0}
    expected = shares | plain | {name: math.log(count) for name, count in counts.items()}
    assert {name: found[name] for name in expected} == pytest.approx(expected)


def test_a_large_images_first_stride_is_not_coarse_and_a_last_projection_is_linear():
    space, genome = space_of("lean:", NetworkSpec(3, (64, 64))), "lean:conv8-stride_inv16-x2-pool"
    found, projection = architecture_features(space, genome), 16 * 16 / space.count(genome)["params"]
    assert (found["coarse_stem"], found["linear_tail"], found["tail_params"]) == (0, projection, projection)


@pytest.mark.parametrize("settings", [{"space": "lean"}, {"space": "reg"}])
def test_layers_have_the_networks_convolutions(settings):
    space = Settings(**settings).space_for(NetworkSpec(3, (64, 50)))
    for genome in sample_distinct(space, 3, Random(0)):
        blocks = placed_blocks(space.layers(genome), space.spec)
        described = [each.conv.weights for block in blocks for each in block.branch + block.shortcut]
        assert described == [each.numel() for each in space.network(genome).parameters() if each.dim() == 4]


def test_the_shipped_fit_follows_its_table():
    rows = [json.loads(line) for line in (ROOT / "results/trained-table.jsonl").read_text().splitlines()]
    errors = [
        learned_api.fitnesses()[0]
        .aimed(Aim(images=45_000 * row["recipe"]["epochs"]))
        .accuracy(space_of(row["network"]), row["network"], row["signals"])
        - row["accuracy"]
        for row in rows
        if row["data"] == "cifar10-tuning" and not isinstance(row["signals"], str)
    ]
    assert sum(map(abs, errors)) / len(errors) < 2


def test_it_is_leans_default_and_a_run_resumes_with_its_own_fit(monkeypatch):
    whole = lonas.search(out="whole", **SMALL)
    with stop_at("Search", 7), pytest.raises(KeyboardInterrupt):
        lonas.search(out="broken", **SMALL)
    name, newer = shipped_fit().name, shipped_fit().model_copy(update={"intercept": 3, "name": "newer"})
    monkeypatch.setattr(learned_api, "shipped_fit", lambda: newer)
    lonas.resume("broken")
    assert state_of(whole.folder) == state_of("broken") and as_json("show", "broken")["learned_fit"] == name
    assert whole.best.scores["learned"] == max(
        each.scores["learned"] for each in whole.history if each.scores
    )
    assert lonas.search(out="later", **SMALL).best.scores["learned"] < whole.best.scores["learned"] - 20


def test_the_first_population_is_screened_but_not_for_a_front():
    def first(out, **settings):
        found = lonas.search(out=out, **SMALL | {"generations": 0} | settings)
        return {each.genome: each.scores["learned"] for each in found.history}

    screened, plain = first("screened"), first("plain", screen=1)
    assert len(screened) == 5 and min(screened.values()) > median(plain.values())
    assert first("front", pareto="params").keys() == first("plain-front", pareto="params", screen=1).keys()


def test_it_aims_at_a_long_training_unless_told():
    long, short = (
        as_json("score", "resnet8", "--draws", 1, *flags)[0]["learned"] for flags in ([], ["--epochs", 2])
    )
    assert long > short


def test_it_serves_reg_and_says_when_it_extrapolates(config):
    result = invoke("search", "--config", config, "--fitness", "learned", "--out", "run", "--generations", 1)
    assert result.stderr.count("extrapolating") == 1 and "learned" in result.stdout
    fit, space = shipped_fit(), space_of("resnet8")
    assert fit.extrapolation(space, space.parse("plain-cnn")) is None
    assert "parameters" in fit.extrapolation(space, "lean:conv512_conv512")
    assert "pretrained and reg" in refusal("search", "--space", "nasbench201", "--fitness", "learned")


@pytest.mark.parametrize(
    ("budget", "times"),
    [(["--max-params", "900k"], 1), (["--max-macs", "90M"], 1), (["--max-params", "1M"], 0)],
)
def test_a_small_reg_search_is_told_of_lean_once(config, budget, times):
    said = invoke("search", "--config", config, "--out", "run", "--generations", 1, *budget).stderr
    said += invoke("resume", "run", "--generations", 2).stderr
    assert said.count("--space lean") == times


def test_it_takes_one_draw_unless_told():
    draws = [Settings(space="lean", **given).draws for given in ({}, {"draws": 2}, {"fitness": "ntk"})]
    assert draws == [1, 2, 3]
