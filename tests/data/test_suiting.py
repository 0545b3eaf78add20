"""What lonas takes from the images themselves: flips, channels, class order, shape and shrinking."""

import numpy as np
import pytest
import torch
from PIL import Image, ImageOps

import lonas
from lonas.data.readers.shapes import shrunk
from lonas.data.sources import load_data
from lonas.fitting.context import FitContext
from lonas.fitting.request import read_fit_request
from lonas.runs.summary import TrainingSummary
from tests.support import as_json, invoke, refusal, scene, write_images, write_scenes


def wedge(seed):
    rng, (down, across) = (
        np.random.default_rng(seed),
        np.indices((20, 20)) - np.random.default_rng(seed).integers(4, 8, (2, 1, 1)),
    )
    return 150 * ((across < 9) & (abs(down - 4) <= across / 2)) + rng.integers(0, 90, (20, 20))


def test_flips_are_off_where_one_pair_of_classes_are_mirror_images(tmp_path):
    images = {f"left/{n}.png": wedge(n) for n in range(25)} | {
        f"right/{n}.png": wedge(n + 50)[:, ::-1] for n in range(25)
    }
    write_images(
        tmp_path / "set", images | {f"scenes{n % 6}/{n}.png": scene(n, (20, 20)) for n in range(150)}
    )
    data = load_data("set")
    assert not data.flips and "flip by" in data.remarks[-1]
    assert load_data("set", flips=True).flips and not as_json("data", "set")["flips"]


def test_flips_are_off_for_digits_and_on_for_scenes(tmp_path):
    digits = load_data("digits").train
    np.savez("own.npz", images=digits.images(torch.arange(400)), labels=digits.labels[:400])
    assert not load_data("own.npz").flips
    assert "none of these augmentations changes" in invoke("data", write_scenes(tmp_path / "set", 40)).stdout


def test_grey_images_give_one_channel_unless_told(tmp_path):
    grey = {
        f"train/{'ab'[n % 2]}/{n}.jpg": scene(n).convert("L").convert(("L", "RGB")[n % 3 == 0])
        for n in range(12)
    }
    write_images(tmp_path / "set", grey)
    assert [as_json("data", "set", *flags)["channels"] for flags in ((), ("--channels", 3))] == [1, 3]
    assert "channels" in refusal("data", "set", "--channels", 2)
    write_scenes(tmp_path / "set/test", 2, first=50)
    lonas.retrain("lean:conv4", 1, "run", dataset="set")
    data, model = load_data("set"), lonas.load_model("run")
    expected = model(data.test.images(torch.arange(4)) / 255).softmax(1).amax(1).tolist()
    assert data.channels == 1 and [
        each.probability for each in lonas.predict("run", "set/test")
    ] == pytest.approx(expected)
    assert (
        lonas.retrain(init="run", epochs=1, dataset=write_scenes(tmp_path / "colour", first=70)).test_images
        == 4
    )


@pytest.mark.parametrize("names", [["-1", "2", "09", "10"], ["10", "2", "x"]])
def test_whole_numbers_go_in_numeric_order(tmp_path, names):
    write_images(
        tmp_path / "set",
        {f"{name}/{n}.png": scene([at, n], (9, 9)) for at, name in enumerate(names) for n in range(2)},
    )
    np.savez("set.npz", images=[scene(n, (9, 9)) for n in range(2 * len(names))], labels=names * 2)
    assert load_data("set").classes == load_data("set.npz").classes == names


def test_the_input_has_the_shape_of_most_photos(tmp_path):
    sizes = [(20, 30)] * 3 + [(45, 30)] * 3 + [(40, 60)] * 3
    data = load_data(
        str(
            write_images(
                tmp_path / "set", {f"{'ab'[n % 2]}/{n}.png": scene(n, size) for n, size in enumerate(sizes)}
            )
        )
    )
    assert all(
        2 * width == 3 * height
        for height, width in (data.image_size, FitContext(read_fit_request(None, {}), data, None).sizes[-1])
    )


def test_an_image_of_another_shape_is_cropped_and_not_stretched(tmp_path):
    pytest.importorskip("ai_edge_litert")
    lonas.retrain("lean:conv4", 1, "run", dataset=write_scenes(tmp_path / "set"), image_size="18x24")
    lonas.export("run", "alone.tflite")
    (tmp_path / "alone.tflite.json").unlink()
    padded = {"wide.png": ImageOps.expand(scene(1), (60, 0)), "tall.png": ImageOps.expand(scene(1), (0, 30))}
    write_images(tmp_path / "new", padded | {"same.png": scene(1), "near.png": scene(1, (66, 96))})
    for model in ("run", "alone.tflite"):
        _, same, tall, wide = (each.probability for each in lonas.predict(model, "new"))
        assert same == pytest.approx(tall) == wide
    assert (
        "far from every training image's: 2, such as new/tall.png" in invoke("predict", "run", "new").stderr
    )


def test_our_rough_shrinking_is_opencvs():
    opencv, image = pytest.importorskip("cv2"), scene(0, (100, 130))
    for way, flag in (("bilinear", opencv.INTER_LINEAR), ("nearest", opencv.INTER_NEAREST_EXACT)):
        expected = opencv.resize(np.asarray(image), (17, 13), interpolation=flag)
        assert np.abs(np.int16(shrunk(image, (13, 17), way)) - expected).mean() < 0.6


@pytest.mark.parametrize("recipe", ["fast", "photos"])
def test_a_model_keeps_its_accuracy_on_roughly_shrunk_textures(tmp_path, recipe):
    """Averaged, the classes differ most plainly in contrast, which nearest-neighbour shrinking evens out."""
    rng = np.random.default_rng(0)
    images = {
        f"{name}/{n}.png": Image.fromarray(np.uint8(rng.integers(60, 200, (cells, cells)))).resize(
            (64, 64), Image.NEAREST
        )
        for name, cells in (("fine", 64), ("coarse", 5))
        for n in range(100)
    }
    lonas.retrain(
        "lean:conv8_conv8",
        8,
        "run",
        dataset=write_images(tmp_path / "set", images),
        image_size=16,
        recipe=recipe,
    )
    summary = TrainingSummary.read(tmp_path / "run/training.json")
    assert min(summary.test.accuracy, *map(summary.roughly_shrunk.get, ("nearest", "bilinear"))) >= 95
    assert "by nearest neighbour" not in invoke("show", "run").stdout
    summary.model_copy(update={"roughly_shrunk": {"nearest": 60}}).write(tmp_path / "run/training.json")
    assert "60.00% (44.6 to 73.7) by nearest neighbour" in invoke("show", "run").stdout
