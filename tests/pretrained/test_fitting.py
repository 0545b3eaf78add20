"""`fit`, from a donor."""

from pathlib import Path

import pytest
import torch

import lonas
from lonas.runs.plan import FitPlan
from lonas.spaces.pretrained.donor import donor_named
from lonas.spaces.pretrained.genome import as_text
from lonas.training import step
from lonas.training.distillation.teacher import Teacher
from lonas.training.speed import Speed
from tests.pretrained.support import CUT
from tests.support import COLOURS, as_json, invoke, picture, refusal, shorten_fits, write_images


@pytest.fixture
def tiny_by_default(donor, monkeypatch):
    shorten_fits(monkeypatch, 8)
    tiny = donor_named(str(donor))
    monkeypatch.setattr("lonas.spaces.pretrained.donor._donor", lambda *_: tiny)


def test_fit_takes_a_donor_where_one_suits(tiny_by_default, photos):
    result = lonas.fit(photos, "auto", max_flash="40kB", space="pretrained")
    assert (
        result.genome.startswith("pretrained:")
        and result.donor.startswith("tiny (mit")
        and result.within_limits
    )
    assert "another space" in refusal(
        "fit", photos, "--out", "auto", "--max-flash", "40kB", "--space", "lean"
    )
    assert lonas.fit(photos, "small", max_flash="6kB").donor is None


def test_both_spaces_and_several_sizes_compete_in_one_search(tiny_by_default, tmp_path):
    images = {
        f"{name}/{n}.png": picture(colour, [*colour, n], (64, 64))
        for name, colour in COLOURS.items()
        for n in range(6)
    }
    result = lonas.fit(write_images(tmp_path / "larger", images), "run", target="cortex-m4", max_latency=60)
    niches = FitPlan.read(Path("run/fit.json")).members[0].niches
    assert {each.space for each in niches} == {"pretrained", "lean"} and len(
        {each.image_size for each in niches}
    ) > 1
    assert (result.genome.partition(":")[0], result.image_size) == (niches[0].space, niches[0].image_size)
    assert niches[0].best == max(each.best for each in niches) and result.within_limits
    assert lonas.retrain("run", 1, "again").genome == result.genome


def test_an_int8_file_holds_a_fits_weights_exactly_and_needs_no_further_training(
    tiny_by_default, photos, caplog
):
    result = lonas.fit(photos, "run", max_flash="40kB", space="pretrained")
    assert result.exported_accuracy == 100 and "quantisation-aware" not in caplog.text
    for layer in [each for each in lonas.load_model("run").modules() if isinstance(each, torch.nn.Conv2d)][
        1:
    ]:
        numbers = 127 * layer.weight / layer.weight.abs().amax((1, 2, 3), True)
        torch.testing.assert_close(numbers, numbers.round(), atol=1e-3, rtol=0)


def test_where_the_whole_donor_fits_there_is_no_search(tiny_by_default, donor, photos):
    result = lonas.fit(photos, "whole", format="tflite")
    assert result.genome == as_text(donor_named(str(donor)).blocks) and result.image_size == (48, 48)
    assert not Path("whole/checkpoint.json").exists() and "pretrained:" in invoke("show", "whole").stdout


@pytest.fixture
def more(tmp_path):
    colours = list(COLOURS.values())
    return write_images(
        tmp_path / "more", {f"{n}.png": picture(colours[n % 3], n, (48, 48)) for n in range(60)}
    )


@pytest.mark.parametrize(
    ("seconds", "name", "images"), [(1e-6, "tiny", 60), (1, "donor", 60), (None, None, 0)]
)
def test_the_best_teacher_that_the_time_allows_labels_and_the_donor_teaches_on(
    tiny_by_default, donor, photos, more, monkeypatch, seconds, name, images
):
    monkeypatch.setattr(
        Teacher, "seconds_per_image", lambda own, _: 1e-6 if own.is_donor else 9 * (seconds or 1)
    )
    monkeypatch.setattr("lonas.runs.summary.TeacherCheck.is_used", True)  # Its weights are random.
    widths, real = set(), step.map_loss
    monkeypatch.setattr(step, "map_loss", lambda own, maps: widths.add(len(maps)) or real(own, maps))
    result = lonas.retrain(
        CUT, out="run", dataset=photos, time="10m", teacher=donor, unlabelled=seconds and more
    )
    check = as_json("show", "run")["training"]["teacher"]
    assert (check and Path(check["teacher"]).name) == name and max(widths) == 1 + (name == "tiny")
    assert len(lonas.load_model(result.model_path).seen_images.own) == 24 + images


def test_unlabelled_images_leave_the_training_enough_epochs(tiny_by_default, photos, more, monkeypatch):
    monkeypatch.setattr(Speed, "epoch_seconds", lambda own, recipe: [len(own._data.train)] * recipe.epochs)
    result = lonas.retrain(CUT, out="run", dataset=photos, time=600, unlabelled=more)
    assert result.epochs == 8 and 24 < len(lonas.load_model("run").seen_images.own) < 24 + 30
