"""retrain --time, and the recipe auto."""

from pathlib import Path

import pytest

import lonas
from lonas.runs.plan import Timetable
from lonas.settings.recipe import automatic_recipe
from lonas.training import timed
from tests.support import as_json, refusal, stop_at, write_scenes


def test_the_time_sets_the_epochs_and_the_same_call_carries_on(run, monkeypatch):
    monkeypatch.setattr(timed, "most_epochs", lambda data, best_heat: 3)
    with stop_at("Train", 20), pytest.raises(KeyboardInterrupt):
        lonas.retrain(run, top=2, time="1h")
    plan = Timetable.read(next(run.glob("timetable-*.json")))
    result = lonas.retrain(run, top=2, time=3600)
    assert (result.genome, result.epochs, result.heats) == (plan.winner, 3, plan.heats) and len(
        plan.heats
    ) == 2
    assert lonas.retrain(run, top=2, time="60m") == result and not (run / "earlier-1").exists()
    assert lonas.retrain(run, time=0.001).epochs == 1


@pytest.mark.parametrize(
    ("flags", "cause"), [("--time 1m --epochs 3", "not both"), ("--time 30", "like 90s")]
)
def test_mistakes(flags, cause):
    assert cause in refusal("retrain", "resnet8", *flags.split())


def test_auto_goes_by_the_epochs_and_the_detail_to_spare():
    cases = [(29, 32, 64), (30, 32, 64), (59, 32, 32), (60, 32, 32), (300, 16, 64)]
    found = [automatic_recipe(epochs, (side, side), (own, own), 5) for epochs, side, own in cases]
    assert found == ["fast", "photos", "fast", "long", "fast"]
    assert automatic_recipe(300, (32, 32), (32, 32), 0.5) == "fast"
    lonas.retrain(
        "lean:conv4-pool", 30, "run", recipe="auto", dataset=write_scenes(Path("set"), 3), image_size=32
    )
    assert as_json("show", "run")["training"]["recipe"] == "photos"
