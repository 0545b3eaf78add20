"""A seed gives what it gave in lonas 0.1 (7e4f04b), which computed the fixture. Never regenerate it."""

import json

import pytest

import lonas
from tests.support import FIXTURES, GENOME, TINY, first_genomes, write_classes

RELEASED = json.loads((FIXTURES / "results-0.1.json").read_text())


@pytest.mark.parametrize("case", RELEASED["first_genomes"])
def test_the_default_rules_sample_the_same_genomes(case):
    assert first_genomes(3, **case["settings"]) == case["genomes"]


@pytest.mark.parametrize("case", RELEASED["searches"], ids=lambda case: str(case["settings"]))
def test_a_search_has_the_same_genomes_and_scores(case):
    result = lonas.search(out="run", **TINY | case["settings"])
    assert [each.genome for each in result.history] == list(case["history"])
    for each in result.history:  # Other processors round differently.
        assert each.scores == pytest.approx(case["history"][each.genome], rel=0.01)
    assert result.best.genome == case["best"]


@pytest.mark.parametrize("case", RELEASED["trainings"], ids=lambda case: str(case["options"]))
def test_a_training_has_the_same_identity_and_weights(tmp_path, monkeypatch, case):
    monkeypatch.setattr("lonas.training.step.has_fast_bfloat16", lambda device: False)
    write_classes(tmp_path / "photos/train", 8)
    write_classes(tmp_path / "photos/test", 2, seed=1)
    data = {"dataset": "photos", "image_size": 32}
    lonas.retrain(GENOME, out="model", device="cpu", **data, **case["options"])
    network = lonas.load_model("model").network
    assert json.loads((tmp_path / "model/training.json").read_text())["job"] == case["job"]
    assert network.head.bias.tolist() == pytest.approx(case["head_bias"], abs=2e-5)
    assert network.stem[0].weight.flatten()[:6].tolist() == pytest.approx(case["stem"], abs=1e-4)
