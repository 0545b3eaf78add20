import os
import pickle
import socket
import threading
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pytest
import torch
from torchvision.datasets import CIFAR10

from lonas import LonasError
from lonas.data.names import canonical_name
from lonas.data.readers import builtin
from lonas.data.readers.imagenet16 import TEST_FILE, TRAIN_FILES
from lonas.data.sources import load_data

IMAGES = np.random.default_rng(0).integers(0, 256, (20, 10, 12, 3), np.uint8)
LABELS = np.arange(20) % 2


def from_npz(**arrays):
    np.savez("set.npz", **arrays)
    return load_data("set.npz")


def test_names_ignore_case_and_hyphens():
    names = ["CIFAR-10", "Cifar_100", "ImageNet-16-120"]
    assert list(map(canonical_name, names)) == ["cifar10", "cifar100", "imagenet16"]


def test_digits():
    data = load_data("digits")
    assert (len(data.train), len(data.test), data.flips, data.train.pixels.max()) == (1438, 359, False, 255)
    larger = load_data("digits", image_size=(16, 12))
    assert larger.image_size == (16, 12) and torch.equal(larger.test.rows, data.test.rows)


@pytest.mark.parametrize("kind", ["silent", "not found"])
def test_a_failed_download_says_which_file_to_put_where(tmp_path, monkeypatch, kind):
    with (
        socket.create_server(("127.0.0.1", 0)) as silent,
        HTTPServer(("127.0.0.1", 0), SimpleHTTPRequestHandler) as web,
    ):
        threading.Thread(target=web.serve_forever, daemon=True).start()
        port = silent.getsockname()[1] if kind == "silent" else web.server_port
        monkeypatch.setattr(CIFAR10, "url", f"http://127.0.0.1:{port}/cifar.tar.gz")
        monkeypatch.setattr(builtin, "DOWNLOAD_TIMEOUT_SECONDS", 0.3)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("LONAS_DATA_DIR", str(tmp_path / "sets"))
        with pytest.raises(LonasError, match=f"put it at {tmp_path}/sets/cifar-10-python.tar.gz"):
            load_data("cifar10")
        web.shutdown()


@pytest.mark.parametrize(
    "arrays",
    [
        {"X": IMAGES.transpose(0, 3, 1, 2), "y": LABELS[:, None]},
        {"images": IMAGES / 255, "labels": np.eye(2)[LABELS]},
        {"images": IMAGES.astype(np.uint16) * 257, "labels": LABELS.astype(str)},
        {"x_train": IMAGES.astype(np.float32), "y_train": LABELS.astype(float)},
    ],
)
def test_arrays_as_people_save_them(arrays):
    clean = from_npz(images=IMAGES, labels=LABELS)
    assert np.array_equal(clean.train.pixels.permute(0, 2, 3, 1), IMAGES)
    assert from_npz(**arrays).fingerprint == clean.fingerprint


def test_an_npz_with_splits_grey_images_and_class_names():
    grey = IMAGES[..., 0]
    data = from_npz(
        x_train=grey[:16], y_train=LABELS[:16], x_test=grey[16:], y_test=LABELS[16:], classes=["b", "a"]
    )
    assert (data.classes, data.channels, data.test.labels.tolist()) == (["b", "a"], 1, [0, 1, 0, 1])


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"pictures": IMAGES}, "has: pictures"),
        ({"images": IMAGES, "labels": LABELS[:5]}, "20 images"),
        ({"images": IMAGES, "labels": LABELS * 0}, "only one class"),
        ({"images": IMAGES, "labels": LABELS / 3}, "whole numbers"),
        ({"images": IMAGES, "labels": np.ones((20, 3))}, "one label for each image"),
        ({"images": IMAGES * np.nan, "labels": LABELS}, "nan"),
        ({"images": IMAGES.reshape(20, -1), "labels": LABELS}, "shape"),
        ({"images": IMAGES, "labels": LABELS.astype(object)}, r"astype\(str\)"),
    ],
)
def test_bad_arrays(arrays, cause):
    with pytest.raises(LonasError, match=cause):
        from_npz(**arrays)


@pytest.mark.parametrize("protocol", [2, 4, 5])
def test_imagenet16_keeps_the_first_120_classes(tmp_path, protocol):
    rows = np.random.default_rng(0).integers(0, 256, (4, 768), np.uint8)
    (folder := tmp_path / "data/ImageNet16").mkdir(parents=True)
    with pytest.raises(LonasError, match="train_data_batch_1"):
        load_data("imagenet16")
    for name in (*TRAIN_FILES, TEST_FILE):
        batch = {"data": rows, "labels": [1, 121, 120, 1000], "mean": rows.mean(0)}
        (folder / name).write_bytes(pickle.dumps(batch, protocol))
    data = load_data("imagenet16")
    assert (len(data.classes), len(data.train), data.test.labels.tolist()) == (120, 20, [0, 119])
    assert np.array_equal(data.test.pixels[1], rows[2].reshape(3, 16, 16))


def test_imagenet16_runs_no_code(tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    for name in (*TRAIN_FILES, TEST_FILE):
        (tmp_path / name).write_bytes(pickle.dumps(MakesAFolder()))
    with pytest.raises(LonasError, match="only NumPy arrays"):
        load_data("imagenet16", str(tmp_path))
    assert not (tmp_path / "made").exists()
