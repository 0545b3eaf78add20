"""Images of more than eight bits."""

import json

import imagecodecs
import numpy as np
import pytest
import tifffile
import torch
from PIL import Image

import lonas
from lonas.data.readers.scale import real_range
from lonas.data.sources import load_data
from tests.support import invoke, run_example, save_12_bit, stripes, write_stripes


def tiff(dtype, low, high, **options):
    def save(path, values):
        kind = "rgb" if values.shape[2] > 2 else "minisblack"
        tifffile.imwrite(
            path, (low + values * (high - low)).astype(dtype).squeeze(), photometric=kind, **options
        )

    return save


def colour_png(path, values):
    path.write_bytes(imagecodecs.png_encode(np.uint16(values * 4095)))


def colour_ppm(path, values):
    path.write_bytes(b"P6 12 12 65535\n" + (values * 4095).astype(">u2").tobytes())


def assert_levels(data, bands):
    expected = np.stack([stripes(number, vertical, bands) for vertical in (0, 1) for number in range(10)])
    assert np.abs(data.train.pixels.permute(0, 2, 3, 1).numpy() - 255 * expected[..., :3]).max() < 3


@pytest.mark.parametrize(
    ("suffix", "save", "bands", "pixel_range"),
    [
        (".png", save_12_bit, 1, (0, 4095)),
        (".png", colour_png, 3, (0, 4095)),
        (".ppm", colour_ppm, 3, (0, 4095)),
        (".tif", tiff("u2", 0, 1023, compression="lzw"), 3, (0, 1023)),
        (".tif", tiff("u2", 30_000, 30_900), 1, (30_000, 30_900)),
        (".tif", tiff("i2", -1000, 3000), 1, (-1000, 3000)),
        (".tif", tiff("i4", 0, 255), 1, (0, 255)),
        (".tif", tiff("f4", 0, 1), 3, (0, 1)),
        (".tif", tiff("f8", 293.1, 293.2), 1, (293.1, 293.2)),
    ],
)
def test_files_get_the_sets_real_range(tmp_path, suffix, save, bands, pixel_range):
    data = load_data(str(write_stripes(tmp_path / "set", save, suffix=suffix, bands=bands)))
    assert data.pixel_range == pytest.approx(pixel_range, abs=(pixel_range[1] - pixel_range[0]) / 100)
    assert_levels(data, bands)
    assert not data.notices


@pytest.mark.parametrize(("dtype", "low", "high"), [("u2", 0, 4095), ("i2", -900, -100), ("f4", -2.5, 2.5)])
def test_arrays_get_it_too(dtype, low, high):
    values = np.stack([stripes(number, vertical) for vertical in (0, 1) for number in range(10)])
    np.savez("set.npz", x=(low + values * (high - low)).astype(dtype), y=np.arange(20) // 10)
    assert_levels(load_data("set.npz"), 1)


@pytest.mark.parametrize("strays", [[65535] * 20, [-9999, 0], [np.nan, np.inf]])
def test_stray_values_do_not_move_the_range(strays):
    assert real_range(np.append(np.linspace(20_000, 20_500, 5000), strays)) == (20_000, 20_500)


def test_sparse_marks_on_a_plain_ground_are_not_strays():
    assert real_range(np.append(np.full(5000, 100.0), np.linspace(500, 700, 20))) == (100, 700)


def test_test_images_take_no_part_in_the_range(tmp_path):
    write_stripes(tmp_path / "set/train", tiff("u2", 1000, 2000), suffix=".tif")
    write_stripes(tmp_path / "set/test", tiff("u2", 5000, 9000), suffix=".tif", seed=1)
    data = load_data("set")
    assert data.pixel_range == pytest.approx((1000, 2000), abs=5)
    assert "leaves little contrast in some images: 20" in data.notices[0]


def test_array_splits_on_different_scales():
    values, labels = np.stack([stripes(number, number % 2) for number in range(12)]), np.arange(12) % 2
    splits = {"x_train": values[:8], "y_train": labels[:8], "y_test": labels[8:]}
    np.savez("set.npz", **splits, x_test=np.uint8(np.round(values[8:] * 255)))
    assert np.array_equal(load_data("set.npz").test.pixels[:, 0], np.round(values[..., 0] * 255))
    np.savez("set.npz", **splits, x_test=values[8:] * 255)
    with pytest.raises(lonas.LonasError, match=r"test images .* one scale"):
        load_data("set.npz")


def test_what_is_dropped_gets_a_notice(tmp_path):
    data = load_data(
        str(write_stripes(tmp_path / "bands", tiff("u2", 0, 4095, extrasamples=[0]), suffix=".tif", bands=4))
    )
    assert_levels(data, 4)
    assert "last band is dropped" in data.notices[0]

    def two_pages(path, values):
        page = Image.fromarray(np.uint8(values[..., 0] * 255))
        page.save(path, save_all=True, append_images=[page])

    assert (
        "first page" in load_data(str(write_stripes(tmp_path / "pages", two_pages, suffix=".tif"))).notices[0]
    )
    with pytest.raises(lonas.LonasError, match="it has 7 bands"):
        load_data(
            str(
                write_stripes(
                    tmp_path / "many", tiff("u2", 0, 99, extrasamples=[0] * 4), suffix=".tif", bands=7
                )
            )
        )
    values = np.stack([stripes(number, 0, 4) for number in range(10)]) * [255, 255, 255, 20]
    np.savez("set.npz", x=np.uint8(values), y=np.arange(10) % 2, x_test=values, extra=[1])
    data = load_data("set.npz")
    assert np.array_equal(data.train.pixels.permute(0, 2, 3, 1), np.uint8(values[..., :3]))
    assert "extra, x_test" in data.notices[0] and "Band 4" in data.notices[1]


def on_transparent(path, values):
    Image.fromarray(np.uint8(np.dstack([0 * values[..., 0], values[..., 0] * 255]))).save(path)


def large_turned_jpeg(path, values):
    exif = Image.Exif()
    exif[274] = 6
    Image.fromarray(np.uint8(values[..., 0] * 255)).resize((300, 200)).save(path, exif=exif)


@pytest.mark.parametrize("trained_on", ["files", "grey arrays"])
def test_predict_evaluate_and_the_docs_onnx_lines_prepare_images_as_training_did(tmp_path, trained_on):
    files = write_stripes(tmp_path / "set", tiff("u2", 9000, 9900), suffix=".tif")
    paths = sorted(files.glob("*/*"))
    np.savez("set.npz", x=[tifffile.imread(path) for path in paths], y=[path.parent.name for path in paths])
    source = str(files) if trained_on == "files" else "set.npz"
    lonas.retrain("2-4-2-0", 8, "model", dataset=source, image_size=10, recipe="fast", flips=False)
    model, data = lonas.load_model("model"), load_data(source, image_size=(10, 10))
    assert model.pixel_range == data.pixel_range
    # Half of the range: its own would stretch it.
    dim = write_stripes(tmp_path / "dim", tiff("u2", 9000, 9450), 2, ".tif", seed=1)
    brighter = torch.tensor(stripes(1000, 0)[..., 0] / 2).float()[None, None]
    brighter = torch.nn.functional.interpolate(brighter, 10, mode="bilinear", antialias=True)
    expected = model(brighter.expand(1, data.channels, 10, 10)).softmax(1).max().item()
    assert lonas.predict("model", dim)[0].probability == pytest.approx(expected, abs=0.02)
    assert (
        lonas.evaluate(
            "model", write_stripes(tmp_path / "new", tiff("u2", 9000, 9900), 3, ".tif", seed=2)
        ).accuracy
        == 100
    )

    pytest.importorskip("onnxruntime")
    invoke("export", "model", "--out", "photos.onnx")
    scope = run_example("own-images.md", "onnxruntime")
    write_stripes(dim, on_transparent, 1)
    write_stripes(dim, large_turned_jpeg, 1, ".jpg")
    for each in lonas.predict("model", dim):
        assert scope["label"](each.file) == each.label
        assert torch.tensor(scope["logits"](each.file)).softmax(0).max() == pytest.approx(
            each.probability, abs=1e-4
        )
    assert json.loads(scope["about"]["pixel_range"]) == list(data.pixel_range)
