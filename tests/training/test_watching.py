"""Validation, progress, and what `show` and `report` say of a training."""

import csv
import json
import re

import pytest
import torch
from torch.nn import functional

import lonas
from lonas.data.sources import load_data
from lonas.runtime.progress import listening
from tests.support import GENOME, as_json, invoke, refusal, stop_at, write_classes


@pytest.fixture
def photos(tmp_path):
    write_classes(tmp_path / "photos/train", 16)
    write_classes(tmp_path / "photos/test", 2, seed=1)
    return tmp_path / "photos"


@pytest.mark.parametrize("recipe", ["standard", "strong"])
def test_a_val_folder_is_measured_each_epoch_and_changes_only_the_temperature(tmp_path, photos, recipe):
    command = [
        "retrain",
        GENOME,
        "--dataset",
        photos,
        "--epochs",
        3,
        "--recipe",
        recipe,
        "--device",
        "cpu",
        "--out",
    ]
    invoke(*command, "unwatched")
    write_classes(photos / "val", 3, seed=2)
    log = invoke(*command, "watched").stderr
    watched, unwatched = (lonas.load_model(each) for each in ("watched", "unwatched"))
    temperature = json.loads((tmp_path / "watched/training.json").read_text())["calibration"]["temperature"]
    images = torch.rand(4, 3, 12, 12)
    torch.testing.assert_close(watched(images) * temperature, unwatched(images))
    curve = json.loads((tmp_path / "watched/training.json").read_text())["curve"]
    for number, epoch in enumerate(curve, 1):
        assert re.search(f"epoch {number}/3, .* validation loss {epoch['validation_loss']:.3f}", log)
    split = load_data(str(photos)).validation
    logits = unwatched(split.images(torch.arange(9)) / 255)
    assert curve[-1]["validation_loss"] == pytest.approx(
        functional.cross_entropy(logits, split.labels).item(), abs=1e-4
    )
    assert curve[-1]["validation_accuracy"] == pytest.approx(
        100 * (logits.argmax(1) == split.labels).sum() / 9
    )
    assert "holds out no more" in invoke(*command, "watched", "--validation", 0.5).stderr


@pytest.mark.parametrize("share", ["0.25", "25%"])
def test_a_validation_share_leaves_training(photos, share):
    steps = []
    with listening(lambda progress: progress.task == "Train" and steps.append(progress.total)):
        lonas.retrain(GENOME, 1, "model", dataset=photos, validation=share, batch_size=2)
    assert set(steps) == {36 // 2}
    assert as_json("show", "model")["training"]["curve"][0]["validation_accuracy"] is not None


def test_the_progress_line_has_the_running_epochs_figures(photos, monkeypatch):
    monkeypatch.setattr("lonas.training.loop.SECONDS_BETWEEN_READINGS", 0)
    notes = []
    with listening(lambda progress: progress.task == "Train" and notes.append(progress.note)):
        lonas.retrain(GENOME, 2, "model", dataset=photos)
    curve = as_json("show", "model")["training"]["curve"]
    assert [note.partition(",")[0] for note in notes] == ["epoch 1/2"] * 5 + ["epoch 2/2"] * 5
    losses = [re.search(r"loss ([\d.]+)", note)[1] for note in notes]
    assert [losses[4], losses[9]] == [f"{epoch['loss']:.3f}" for epoch in curve]
    assert len(set(losses[4:])) > 3


def test_show_and_report_cover_a_genome_that_had_no_search(tmp_path, photos):
    options = {"dataset": photos, "validation": 0.2}
    with pytest.raises(KeyboardInterrupt), stop_at("Train", 7):
        lonas.retrain(GENOME, 3, **options)
    assert "Not finished: 1 of 3 epochs" in invoke("show").stdout
    invoke("report")
    result = lonas.retrain(GENOME, 3, **options)
    folder = result.model_path.parent
    assert as_json("show", folder)["training"]["test_accuracy"] == result.test_accuracy
    assert [row["epoch"] for row in csv.DictReader(invoke("show", "--csv").stdout.splitlines())] == list(
        "123"
    )
    invoke("report", folder)
    for text in (invoke("show").stdout, (folder / "report.html").read_text()):
        assert (
            GENOME in text and f"{result.test_accuracy:.2f}% on 6 test" in text and "validation loss" in text
        )


def test_show_covers_a_runs_race_and_its_other_members(run):
    result = lonas.retrain(run, 1, top=2)
    lonas.retrain(run, 1, member=2)
    record = as_json("show", run)
    assert record["training"]["heats"] == [heat.model_dump(mode="json") for heat in result.heats]
    assert [each["folder"] for each in record["other_trainings"]] == [str(run / "member-2")]
    invoke("report", run)
    for text in (invoke("show", run).stdout, (run / "report.html").read_text()):
        assert f"{result.heats[1].validation_accuracy:.2f}%" in text and "member-2" in text


def test_a_long_training_is_foretold_before_its_first_step(caplog):
    caplog.set_level("INFO", "lonas")
    with pytest.raises(KeyboardInterrupt), stop_at("Train", 1):
        lonas.retrain(GENOME, 100_000, compile=False)
    log = caplog.text
    assert re.search(
        r"take about [\d.]+ (hours|days|minutes)\. --recipe fast, with its \d+ epochs, would take about", log
    )
    assert "will take" not in invoke("retrain", GENOME, "--epochs", 1).stderr


@pytest.mark.parametrize(
    "flag", ["--validation 1", "--validation 10", "--validation x%", "--weight-decay -1"]
)
def test_bad_training_flags(flag):
    assert flag[2:].split()[0].replace("-", "_") in refusal("retrain", GENOME, *flag.split())


def test_small_images_count_for_less_of_the_time_left(photos):
    shares = []
    with listening(lambda progress: progress.task == "Train" and shares.append(progress.share_done)):
        lonas.retrain(GENOME, 4, "model", dataset=photos, image_size=32, recipe="quick", batch_size=48)
    assert shares == pytest.approx([each / 45 for each in (4, 13, 29, 45)])
