"""The kernel that chooses the augmentations, and `--augment`."""

import numpy as np
import pytest
import torch
from PIL import ImageDraw

import lonas
from lonas.data import kernel
from lonas.data.augment.choice import harmful_augmentations
from lonas.data.dataset import Split
from lonas.data.sources import load_data
from lonas.settings.fields import Settings
from lonas.settings.recipe import TrainingSettings
from lonas.training.task import Task
from tests.support import as_json, invoke, refusal, scene, write_classes, write_images


def drawn(draw, count=120):
    """Two classes, on grounds that tell nothing."""
    rng, images = np.random.default_rng(0), []
    for number in range(count):
        images.append(image := scene(number, (48, 48)).point(lambda level: level // 2))
        draw(ImageDraw.Draw(image), number % 2, *rng.uniform(18, 30, 2), rng)
    return Split.whole(torch.tensor(np.stack(images)).movedim(3, 1), torch.arange(count) % 2)


def by_size(pen, label, x, y, rng):
    pen.circle((x, y), (9, 11)[label] + rng.uniform(-0.8, 0.8), tuple(rng.integers(150, 256, 3)))


def by_side(pen, label, x, y, rng):
    pen.circle(((12, 36)[label], y), 6, "white")


def by_direction(pen, label, x, y, rng):
    pen.regular_polygon((x, y, rng.uniform(9, 15)), 3, 180 * label, "white")


def by_shape(pen, label, x, y, rng):
    colour, radius = tuple(rng.integers(150, 256, 3)), rng.uniform(9, 16)
    pen.circle((x, y), radius, *(colour, None) if label else (None, colour, 2))


@pytest.mark.parametrize(
    ("draw", "harmful", "harmless"),
    [
        (by_size, {"zoom"}, {"flip", "camera"}),
        (by_side, {"flip"}, {"camera", "colour"}),
        (by_direction, {"turn"}, {"flip", "camera"}),
        (by_shape, set(), {"flip", "turn", "camera"}),
    ],
)
def test_an_augmentation_is_left_out_where_it_changes_the_labels(draw, harmful, harmless):
    found = harmful_augmentations(drawn(draw)).keys()
    assert harmful <= found and not harmless & found


@pytest.mark.parametrize("count", [2, 3, 40, 120])
def test_labels_that_mean_nothing_rule_nothing_out(count):
    assert harmful_augmentations(drawn(lambda *_: None, count)) == {}


def test_the_closed_form_is_a_refit_without_the_image_and_its_copy():
    generator = torch.Generator().manual_seed(0)
    views, labels = torch.randn(2, 12, 5, generator=generator), torch.arange(12) % 3
    residuals = kernel.leave_one_out_residuals([[each] for each in views], labels, [1])
    gram, targets = (
        kernel._gaussian_kernel([*views]).double() + kernel.INTERCEPT,
        torch.eye(3).double()[labels],
    )
    for image in range(12):
        rest = torch.arange(24) % 12 != image
        fit = torch.linalg.solve(
            gram[rest][:, rest] + kernel.PENALTY * torch.eye(22), targets.repeat(2, 1)[rest]
        )
        torch.testing.assert_close(
            residuals[image], targets[image] - gram[image, rest] @ fit, atol=1e-5, rtol=0
        )


def job_on(dataset, augment="auto", **training):
    data = load_data(str(dataset), image_size=(32, 32), augment=augment)
    return Task(data, Settings(), TrainingSettings(**training)).job("lean:conv4")


def test_the_choice_governs_the_recipe_and_a_list_overrides_it(tmp_path):
    split = drawn(by_direction)
    images = split.pixels.movedim(1, 3).numpy()
    photos = write_images(tmp_path / "set", {f"{n % 2}/{n}.png": each for n, each in enumerate(images)})
    job = job_on(photos, epochs=100)
    assert "camera" in job.augmentations and "turn" not in job.augmentations
    assert job.recipe.trivial_augment and "turn" in job.recipe.trivial_without
    for named in "flip", "zoom,turn", "colour,camera":
        assert job_on(photos, named, epochs=1).augmentations == named.split(",")
    bare = job_on(photos, "none", recipe="strong")
    assert not (bare.augmentations or bare.recipe.shift or bare.recipe.mix)


def test_benchmarks_and_the_papers_recipe_have_no_camera_or_outliers(tmp_path):
    for job in job_on("digits"), job_on(write_classes(tmp_path / "set"), recipe="standard"):
        assert not (job.recipe.camera or job.recipe.outliers)


def test_a_run_keeps_its_choice_whatever_a_later_test_would_say(tmp_path, monkeypatch):
    photos = write_classes(tmp_path / "set")
    lonas.retrain("lean:conv4", 1, "run", dataset=photos)
    monkeypatch.setattr("lonas.data.sources.harmful_augmentations", lambda train: {"flip": 9.0})
    assert load_data(str(photos), stored_in=tmp_path / "run").flips and not load_data(str(photos)).flips


def test_augment_is_read_as_people_type_it(tmp_path):
    for typed in "Color, flips", ["colour", "flip"], " flip;colour,":
        assert Settings(augment=typed).augment == "flip,colour"
    assert "flip, zoom, turn, colour, camera" in refusal("data", "digits", "--augment", "flip,blur")
    assert "disagrees with --no-flips" in refusal("data", "digits", "--augment", "flip", "--no-flips")
    flags = "lean:conv4", "--dataset", write_classes(tmp_path / "set"), "--epochs", 1, "--out", "run"
    assert as_json("retrain", *flags, "--augment", "camera")["augmentations"] == ["camera"]
    assert "Augmentations: camera." in invoke("show", "run").stdout
