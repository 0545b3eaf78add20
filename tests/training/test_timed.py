"""retrain --time, and the recipe auto."""

from pathlib import Path

import pytest

import lonas
from lonas.runs.timetable import Timetable
from tests.support import as_json, refusal, shorten_fits, stop_at, write_scenes


def test_the_time_sets_the_epochs_and_the_same_call_carries_on(run, monkeypatch):
    shorten_fits(monkeypatch, 3)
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


def test_auto_zooms_into_images_with_detail_to_spare():
    lonas.retrain(
        "lean:conv4-pool", 30, "run", recipe="auto", dataset=write_scenes(Path("set"), 3), image_size=32
    )
    assert as_json("show", "run")["training"]["recipe"] == "photos"
