"""Files of every released format version still open. Add fixtures; never change these."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

import lonas
from lonas.runs.job import TrainingState
from lonas.runs.run import read_checkpoint
from lonas.runs.summary import TrainingSummary
from lonas.runs.timetable import TimeSpent, timetable_of_fit
from lonas.storage.tensor_files import read_header, read_tensors
from lonas.training.distillation.cache import TeacherLabels
from tests.support import (
    FIXTURES,
    as_json,
    invoke,
    save_12_bit,
    saved_teacher,
    stripes,
    write_bursts,
    write_classes,
    write_stripes,
)


@pytest.fixture
def old(tmp_path):
    return shutil.copytree(FIXTURES / "v1", tmp_path / "v1")


def test_an_unfinished_search_resumes(old):
    before = read_checkpoint(old / "unfinished").state
    assert (len(before.history), len(before.scored), before.finished) == (9, 10, False)
    history = lonas.resume(old / "unfinished").history
    assert len(history) == 16
    assert [(each.genome, each.scores) for each in history[:10]] == [
        (e.genome, e.scores) for e in before.scored
    ]


def test_a_model_gives_the_same_logits(old):
    model = lonas.load_model(old / "finished")
    logits = model(torch.linspace(0, 1, 64).view(1, 1, 8, 8))[0]
    assert (model.classes, model.image_size) == (list("0123456789"), (8, 8))
    assert logits[:3].tolist() == pytest.approx([0.2895, -0.0372, 0.5044], abs=1e-3)


def test_a_finished_run_reports_and_needs_no_more_training(old):
    weights = (old / "finished/model.safetensors").read_bytes()
    result = lonas.retrain(old / "finished", 2, top=2)
    assert [heat.validation_accuracy for heat in result.heats] == pytest.approx([11.888, 14.685], abs=0.01)
    assert result.model_path.read_bytes() == weights
    invoke("report", old / "finished")
    assert f"{result.test_accuracy:.2f}% on 359 test images" in (old / "finished/report.html").read_text()


def test_an_unfinished_training_carries_on(old):
    lonas.retrain("2-4-2-1", 2, old / "training")
    assert TrainingSummary.read(old / "training/training.json").curve[0].seconds == 0.3114358839993656


def test_predictor_files(old):
    table = old / "table.csv"
    assert as_json("predictor", "rank", old / "predictor.safetensors", table)[0][
        "prediction"
    ] == pytest.approx(0.8865, abs=1e-3)
    command = ["predictor", "pretrain", table, "--epochs", 2, "--out", old / "encoder.safetensors"]
    assert "1 of 2 epochs are done" in invoke(*command).stderr
    invoke("predictor", "fit", table, "--encoder", old / "encoder.safetensors", "--out", "new.safetensors")
    search = ["predictor", "search", table, "--queries", 12, "--method", "evolution"]
    assert as_json(*search, "--out", old / "table-search.json") == as_json(*search)


def test_own_images_keep_their_layout_scale_and_hold_out(old, tmp_path):
    for seed, name in enumerate("ab"):
        write_stripes(tmp_path / "scans" / name, save_12_bit, 5, seed=seed)
    with pytest.raises(lonas.LonasError, match="same folders"):
        lonas.search("scans")
    run, training = old / "own-images/run", old / "own-images/training"
    assert (
        lonas.evaluate(run, "scans").confusion == TrainingSummary.read(run / "training.json").test.confusion
    )
    assert lonas.predict(run, "scans/a/down/0.png")[0].probability == pytest.approx(0.509304, abs=1e-5)
    command = [
        "retrain",
        "2-2-2-0",
        "--epochs",
        3,
        "--dataset",
        "scans",
        "--image-size",
        8,
        "--out",
        training,
    ]
    assert "Carrying on after epoch 1" in invoke(*command).stderr
    assert lonas.retrain(run, 1, dataset="scans", data_dir="data").model_path.parent == run
    assert len(lonas.resume(run, 2, dataset="scans", data_dir="data").history) == 10


def test_a_fast_training_with_a_checksum_carries_on(old):
    result = lonas.retrain("2-2-2-1", 2, old / "fast-training", recipe="fast", validation=0.1)
    first = TrainingSummary.read(result.model_path.with_name("training.json")).curve[0]
    assert first.seconds == 0.8449792579995119 and first.validation_accuracy is not None


def test_an_unfinished_fit_carries_on(old):
    plan = timetable_of_fit(old / "fit")
    TimeSpent(seconds=590).write(old / "fit/clock.json")  # With time to spare, it would draw its epochs out.
    assert "Carrying on after epoch 1 of 2" in invoke("resume", old / "fit").stderr
    now = timetable_of_fit(old / "fit")
    assert now.finished and (now.winner, now.training, now.heats) == (plan.winner, plan.training, plan.heats)
    assert as_json("show", old / "fit")["learned_fit"] == read_checkpoint(FIXTURES / "v1/fit").fitness.version
    assert (
        len(lonas.resume(shutil.copytree(old / "fit", "copy", ignore=lambda *_: ["fit.json"]), 3).history) > 8
    )


@pytest.mark.parametrize("name", ["model.onnx", "model.tflite"])
def test_an_exported_file_finds_its_data_and_its_classes(old, name):
    assert lonas.evaluate(old / "exported" / name).accuracy == pytest.approx(73.5, abs=0.6)
    (old / "exported" / f"{name}.json").unlink()
    assert lonas.evaluate(old / "exported" / name, "digits").accuracy == pytest.approx(73.5, abs=0.6)


def test_a_teachers_labels(old):
    header, probabilities = read_tensors(old / "teacher-labels.safetensors", TeacherLabels)
    assert header.teacher == "teacher" and probabilities.keys() == {"all", "checking"}
    assert probabilities["all"].sum(1).tolist() == pytest.approx([1] * 12)


@pytest.fixture
def scans(tmp_path):
    """Grey, with numbered classes and near copies: all that the third rules read differently."""
    for vertical, name in enumerate(("2", "10")):
        (folder := tmp_path / "scans" / name).mkdir(parents=True)
        for number in range(10):
            for white, ending in ((255, ""), (250, "-darker")):
                Image.fromarray(np.uint8(white * stripes(number, vertical)[..., 0])).save(
                    folder / f"{number}{ending}.png"
                )
    return tmp_path / "scans"


def test_the_second_rules_keep_their_hold_out_channels_and_class_order(old, scans):
    fit, before = old / "rules-2/finished-fit", read_checkpoint(old / "rules-2/lean-run").state.scored
    history = lonas.resume(old / "rules-2/lean-run", dataset=scans, data_dir="data").history
    assert len(history) > len(before) and [each.scores for each in history[: len(before)]] == [
        each.scores for each in before
    ]
    assert lonas.evaluate(fit, scans).confusion == TrainingSummary.read(fit / "training.json").test.confusion
    assert (lonas.load_model(fit).classes, len(lonas.load_model(fit).mean)) == (["10", "2"], 3)
    assert lonas.predict(fit, scans / "2/0.png")[0].probability == pytest.approx(0.889277, abs=1e-5)


def test_a_finished_fit_of_the_second_rules_is_shown_and_exported_again(old, scans):
    fit = old / "rules-2/finished-fit"
    content = (fit / "model.tflite").read_bytes()
    result = lonas.fit(scans, fit, max_flash="8kB", c_header=True)
    assert (result.exported_accuracy, result.test_images, result.export.read_bytes()) == (100, 8, content)
    assert "on 8 test images" in (fit / "report.html").read_text() and not (fit / "earlier-1").exists()
    assert as_json("show", fit)["exports"][0]["status"] == "current"
    assert len(as_json("export", fit, "--dataset", scans)["files"]) == 4


def test_a_training_with_a_teachers_maps_carries_on(old, scans):
    folder = old / "rules-2/taught"
    assert read_tensors(next(folder.glob("teacher-*")), TeacherLabels)[1]["maps"].shape[0] == 32
    flags = "--epochs", 3, "--recipe", "fast", "--dataset", scans, "--out", folder
    assert "Carrying on after epoch 1" in invoke("retrain", "lean:conv4", *flags).stderr


def test_the_third_rules_keep_their_groups_and_know_their_training_images(old, scans):
    model = old / "rules-3"
    assert (
        lonas.evaluate(model, scans).confusion == TrainingSummary.read(model / "training.json").test.confusion
    )
    for path in list(scans.glob("*/*.png")):
        Image.open(path).save(path.with_suffix(".jpg"), quality=98)
        path.unlink()
    assert lonas.evaluate(model, scans).images == 8


@pytest.fixture
def bursts(tmp_path):
    """The third rules made 36 groups of these, and today's make 16."""
    return write_bursts(tmp_path / "photos")


def test_a_pretrained_search_of_the_third_rules_resumes(old, bursts):
    pytest.importorskip("timm")
    before = read_checkpoint(run := old / "rules-3-runs/pretrained-search").state.scored
    history = lonas.resume(run, dataset=bursts, data_dir="data").history
    assert len(history) > len(before)
    # ntk-ridge has changed since, so the same genomes have new scores, and keep their bonus.
    for old, new in zip(before, history, strict=False):
        gain = new.scores["ntk_ridge"] - old.scores["ntk_ridge"]
        assert new.genome == old.genome and gain != 0
        assert new.scores["carved"] == pytest.approx(old.scores["carved"] + gain)


def test_a_finished_fit_of_the_third_rules_keeps_its_test_images(old, bursts):
    stored = TrainingSummary.read((fit := old / "rules-3-runs/finished-fit") / "training.json").test
    result = lonas.fit(bursts, fit, max_flash="8kB", space="lean", image_size=16, time=60)
    assert (result.test_images, result.exported_accuracy) == (stored.images, 100)
    assert "the float model's" in (fit / "report.html").read_text().replace("&#39;", "'")
    assert lonas.evaluate(fit, bursts).confusion == stored.confusion and not (fit / "earlier-1").exists()
    assert "do not record" in invoke("compare", fit, fit).stderr


def test_a_fit_of_the_third_rules_that_was_killed_in_training_carries_on(old, bursts):
    TimeSpent(seconds=59).write((fit := old / "rules-3-runs/killed-fit") / "clock.json")
    result = lonas.resume(fit, dataset=bursts, data_dir="data")
    first = read_header(
        next((FIXTURES / "v1/rules-3-runs/killed-fit").glob("training-*")), TrainingState
    ).curve
    assert TrainingSummary.read(fit / "training.json").curve[: len(first)] == first and result.epochs == 7


def test_a_training_whose_teacher_took_the_donors_place_carries_on(old):
    genome = (
        "pretrained:0.conv8-stride_1.conv8-stride_2.conv8-k1_3.conv8-stride_4.conv8-k1_5.inv8-e8-d5-k5-stride"
    )
    flags = "--dataset", write_classes(Path("photos")), "--image-size", 32, "--epochs", 3
    flags += (
        "--teacher",
        saved_teacher(Path("teacher"), "test_resnet", 32),
        "--out",
        old / "rules-3-runs/taught",
    )
    assert "Carrying on after epoch 1" in invoke("retrain", genome, *flags).stderr


def test_a_fit_of_format_version_2_carries_on(tmp_path):
    fit = shutil.copytree(FIXTURES / "v2/fit", tmp_path / "fit")
    before = timetable_of_fit(fit)
    TimeSpent(seconds=599).write(fit / "clock.json")
    assert "step 8 of 32, in epoch 2 of 2" in invoke("resume", fit, "--data-dir", "data").stderr
    assert timetable_of_fit(fit) == before.model_copy(update={"finished": True})
