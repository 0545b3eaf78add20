import math
import os
import shutil
import unicodedata

import pytest
import torch

import lonas
from lonas.data.batches import scoring_batch
from lonas.data.sources import load_data
from lonas.data.splits import train_and_validation
from lonas.runtime.progress import listening
from tests.support import COLOURS, GENOME, picture, write_classes

RED = {"red": COLOURS["red"]}


@pytest.fixture
def photos(tmp_path):
    return write_classes(tmp_path / "photos")


def load(path, **options):
    return load_data(str(path), **options)


def everything(split):
    return split.images(torch.arange(len(split)))


def test_a_stratified_split_and_the_training_images_normalisation(photos):
    data = load(photos)
    assert (data.classes, data.image_size) == (["blue", "green", "red"], (12, 12))
    assert (data.train.labels.bincount().tolist(), data.test.labels.bincount().tolist()) == ([8] * 3, [2] * 3)
    values = everything(data.train).transpose(0, 1).flatten(1) / 255
    assert data.mean == pytest.approx(values.mean(1).tolist(), abs=1e-5)
    assert data.std == pytest.approx(values.std(1, correction=0).tolist(), abs=1e-5)


def test_clutter_links_and_sub_folders_change_nothing(photos, tmp_path):
    clean = load(photos).fingerprint
    for junk in (
        ".DS_Store",
        "README.txt",
        "red/Thumbs.db",
        "red/._0.png",
        "red/notes.txt",
        "__MACOSX/red/._1.png",
    ):
        (photos / junk).parent.mkdir(parents=True, exist_ok=True)
        (photos / junk).write_text("junk")
    write_classes(photos, 1, {".ipynb_checkpoints": (0, 0, 0), "red/.ipynb_checkpoints": (0, 0, 0)})
    (photos / "red/à part").mkdir()
    (photos / "red/9.png").rename(photos / "red/à part" / os.fsdecode(b"\xff 9.PNG"))
    (photos / "green").rename(tmp_path / "elsewhere")
    (photos / "green").symlink_to(tmp_path / "elsewhere")
    (photos / "blue/loop").symlink_to(photos)
    assert load(photos).fingerprint == clean


def test_the_cache_is_no_class_when_the_data_folder_is_the_data_set(tmp_path):
    write_classes(tmp_path / "data")
    assert load("./data").fingerprint == load("./data").fingerprint


@pytest.mark.parametrize(
    "names", [("train", "val", "test"), ("Train", "VALID", "Test"), ("TRAIN", "Validation", "test")]
)
def test_given_splits_keep_trains_class_map(tmp_path, names):
    write_classes(tmp_path / "set" / names[0], 5)
    write_classes(tmp_path / "set" / names[1], 2, RED, seed=1)
    write_classes(tmp_path / "set" / names[2], 1, seed=2)
    data = load("set")
    train, validation = train_and_validation(data)
    assert (len(train), validation.labels.tolist(), data.test.labels.tolist()) == (15, [2, 2], [0, 1, 2])


def test_a_class_may_be_called_train(tmp_path):
    assert load(write_classes(tmp_path / "set", 3, {"train": (50, 50, 50), **RED})).classes == [
        "red",
        "train",
    ]


def test_an_accent_is_one_class_however_it_is_stored(tmp_path):
    for split, form in (("train", "NFC"), ("test", "NFD")):
        write_classes(tmp_path / "set" / split, 2, {unicodedata.normalize(form, "café"): (50, 50, 50), **RED})
    assert load("set").classes == ["café", "red"]


@pytest.mark.parametrize(
    ("folders", "cause"),
    [
        (["a"], "only one class, 'a'"),
        (["."], "no class folders"),
        (["train/a", "train/b", "test/c"], "'c' is in .*test but not in"),
        (["train/a", "train/b", "val/a", "valid/a"], "same split"),
        (["train", "test"], "holds images but no class folders"),
        (["val/a", "test/a"], "no train folder"),
        (["train/steam", "car"], "could be the training split"),
    ],
)
def test_bad_layouts(tmp_path, folders, cause):
    with pytest.raises(lonas.LonasError, match=cause):
        load(write_classes(tmp_path / "set", 2, dict.fromkeys(folders, (50, 50, 50))))


def test_an_empty_class_is_named(photos):
    (photos / "violet").mkdir()
    with pytest.raises(lonas.LonasError, match="violet has no images"):
        load(photos)


def test_a_class_of_one_image_trains_and_is_reported(photos):
    data = load(write_classes(photos, 1, {"violet": (150, 50, 150)}))
    assert 3 in data.train.labels and 3 not in data.test.labels
    assert "violet" in data.notices[0]


def test_damaged_images_are_all_listed_or_skipped(photos):
    clean = load(photos).fingerprint
    (photos / "red/cut.png").write_bytes((photos / "red/0.png").read_bytes()[:100])
    (photos / "blue/empty.jpg").touch()
    (photos / "green/gone.png").symlink_to("nowhere")
    with pytest.raises(
        lonas.LonasError, match=r"(?s)--skip-damaged.*blue/empty.jpg.*green/gone.png.*red/cut.png"
    ):
        load(photos)
    assert load(photos, skip_damaged=True).fingerprint == clean


def test_images_are_decoded_once_until_a_file_changes(photos, tmp_path):
    picture((99, 99, 99), 0).save(path := photos / "red/a.bmp")
    first, events = load(photos).fingerprint, []
    with listening(events.append):
        assert load(photos).fingerprint == first and not events
        next(tmp_path.glob("data/*/*/pixels.u8")).unlink()
        assert load(photos).fingerprint == first and events
    before = path.stat()
    picture((99, 99, 99), 1).save(path)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert load(photos).fingerprint != first


def test_copies_stay_on_one_side_of_a_split_and_out_of_a_batch(tmp_path):
    photos = write_classes(tmp_path / "photos", 3)
    for path in list(photos.glob("*/*.png")):
        for number in range(5):
            shutil.copy(path, path.with_stem(f"{path.stem}-{number}"))
    data = load(photos)
    train, test = (
        {each.numpy().tobytes() for each in everything(split)} for split in (data.train, data.test)
    )
    assert not train & test
    batch = scoring_batch(data, 32, 0, 0).images
    assert len(batch) == 6
    assert math.isfinite(lonas.ntk_condition(lonas.build_network(GENOME), batch))
