"""Near duplicates stay on one side of every split, and look-alikes stay apart."""

from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image, ImageEnhance, ImageOps

import lonas
from lonas.data.dedup import perceptual_hash
from lonas.data.older import reading_by
from lonas.data.sources import load_data
from lonas.data.splits import train_and_validation, with_groups
from tests.support import ROOT, as_json, invoke, refusal, scene, write_bursts, write_images, write_scenes

CHANGES = {
    "saved again": lambda image: image,
    "smaller": lambda image: image.reduce(2),
    "mirrored": ImageOps.mirror,
    "brighter": lambda image: ImageEnhance.Brightness(image).enhance(1.2),
    "shifted": lambda image: image.transform(image.size, Image.AFFINE, (1, 0, 3, 0, 1, -2)),
    "turned": lambda image: image.rotate(2, Image.BILINEAR),
}


def shots_in(data, split):
    return {data.files[row].partition("-")[0] for row in split.rows}


@pytest.mark.parametrize("change", CHANGES)
def test_a_copy_stays_with_its_original_in_every_split(tmp_path, change):
    images = {f"{'ab'[n % 2]}/{n}-first.png": scene(n) for n in range(40)}
    images |= {f"{'ab'[n % 2]}/{n}-second.jpg": CHANGES[change](scene(n)) for n in range(40)}
    data = load_data(str(write_images(tmp_path / "set", images)))
    sides = [shots_in(data, each) for each in (*train_and_validation(data), data.test)]
    assert list(map(len, sides)) == [30, 2, 8] and "the 80 images make 40 groups" in data.remarks[0]


@pytest.mark.parametrize("side", [16, 96])
def test_a_long_burst_is_one_group_and_widens_the_interval(tmp_path, side):
    rng, shape = np.random.default_rng(0), (side, side, 3)
    frames = {
        f"{'ab'[n % 2]}/{100 * n + k}.png": scene(n, shape[:2]) + rng.normal(0, 1.5, shape)
        for n in range(10)
        for k in range(15)
    }
    data = load_data(str(write_images(tmp_path / "set", frames)))
    assert (data.groups, len(data.test), data.test.independent) == (10, 30, 2)
    low, high = lonas.retrain("lean:conv4", 1, "run", dataset="set", image_size=8).test_interval
    assert high - low > 60


def test_the_groups_of_large_jpegs_are_the_same_at_every_size(tmp_path):
    images = {f"{'ab'[n % 2]}/{n}.jpg": scene(n, (520, 600)) for n in range(4)}
    write_images(tmp_path / "set", images)
    assert (
        len({load_data("set", image_size=(side, side)).train.hashes.tobytes() for side in (8, 64, 100)}) == 1
    )


def test_a_large_set_is_searched_in_leaves(tmp_path, monkeypatch):
    monkeypatch.setattr(perceptual_hash, "SEARCHED_WHOLE", 16)
    monkeypatch.setattr(perceptual_hash, "LEAF", 16)
    images = np.stack(
        [CHANGES[name](scene(n, (32, 32))) for n in range(100) for name in ("mirrored", "brighter")]
    )
    np.savez("set.npz", images=images, labels=np.arange(200) // 100)
    assert load_data("set.npz").groups == 100


def test_bursts_on_a_plain_ground_are_groups(tmp_path):
    data = load_data(str(write_bursts(tmp_path / "set")))
    things = [{data.files[row][3:] for row in split.rows} for split in (data.train, data.test)]
    assert data.groups == 16 and not things[0] & things[1]
    assert Path(as_json("data", "set")["groups_sheet"]).read_bytes().startswith(b"\x89PNG")


def from_a_fixed_camera(root, count, seed):
    rng = np.random.default_rng(seed)
    for n in range(2 * count):
        frame = scene(0).rotate(0, Image.BILINEAR, translate=tuple(rng.uniform(-1, 1, 2)))
        if n % 2:
            frame.paste(scene(1000 * seed + n, (30, 30)), tuple(rng.integers(0, 42, 2).tolist()))
        write_images(root, {f"{['clear', 'blocked'][n % 2]}/{n}.png": frame + rng.normal(0, 2, (72, 96, 3))})


def test_a_class_that_always_looks_the_same_is_still_measured(tmp_path):
    from_a_fixed_camera(tmp_path / "set/train", 20, 1)
    assert load_data("set/train").test.labels.bincount().tolist() == [4, 4]
    from_a_fixed_camera(tmp_path / "set/test", 10, 2)
    data = load_data("set")
    assert data.test.labels.bincount().tolist() == [10, 10] and "fixed camera: clear" in data.notices[0]
    lonas.retrain("lean:conv4", 1, "run", dataset="set/train", image_size=8)
    assert lonas.evaluate("run", "set/test").images == 20


def test_a_class_whose_test_images_are_all_copies_gets_others(tmp_path):
    write_scenes(tmp_path / "set/train")
    write_images(tmp_path / "set/test", {"a/0.jpg": scene(0), "b/0.jpg": scene(99)})
    data = load_data("set")
    assert data.test.labels.bincount().tolist() == [2, 1] and len(data.train) == 18
    assert not torch.isin(data.test.groups, data.train.groups).any()


def test_roboflows_names_tell_what_the_pixels_cannot(tmp_path):
    images = {
        f"{'ab'[n % 2]}/{n}-shot_png.rf.{turn:032x}.jpg": scene(n).rotate(turn)
        for n in range(10)
        for turn in (0, 90, 40)
    }
    assert load_data(str(write_images(tmp_path / "set", images))).groups == 10


@pytest.mark.parametrize("mark", [0, 30])
def test_parts_on_one_fixture_stay_apart_even_if_the_classes_look_the_same(tmp_path, mark):
    rng, images = np.random.default_rng(0), {}
    for n in range(80):
        pixels, (top, left) = (
            scene(0, (32, 32)) + rng.normal(0, 2, (32, 32, 3)),
            2 + 3 * np.array(divmod(n // 2, 7)),
        )
        pixels[top : top + 3 + 4 * (n % 2), left : left + 7 - 4 * (n % 2)] += mark
        images[f"{'ab'[n % 2]}/{n}.png"] = pixels
    data = load_data(str(write_images(tmp_path / "set", images)))
    assert data.groups == 80 and len(data.test) == 16


def test_the_digits_have_no_copies():
    train = with_groups(load_data("digits").train)
    assert len(train.groups.unique()) == len(train)


@pytest.mark.parametrize("name", ["clothing-50", "signs-20"])
def test_real_photos_that_look_alike_stay_apart(name):
    if not (folder := ROOT.parent / "shared/photos" / name).exists():
        pytest.skip(f"needs ../shared/photos/{name}")
    data = load_data(str(folder))
    assert data.groups == len(data.files) and not data.notices


def test_a_class_of_one_shot_is_named_and_the_user_may_overrule(tmp_path):
    def shots(name, seed):
        return {f"{name}/{n}.png": ImageEnhance.Brightness(scene(seed)).enhance(1 + n / 50) for n in range(5)}

    write_images(write_scenes(tmp_path / "set"), shots("c", 99))
    assert "too few distinct images to hold any out, so no accuracy: c." in load_data("set").notices[0]
    write_images(tmp_path / "two", shots("c", 99) | shots("d", 98))
    assert "--no-near-copies" in refusal("data", "two")
    assert as_json("data", "two", "--no-near-copies")["splits"] == {"train": 8, "test": 2}


def test_copies_of_training_images_leave_the_users_own_test_and_validation_folders(tmp_path):
    write_scenes(tmp_path / "set/train")
    write_scenes(tmp_path / "set/test", 5, first=16, suffix=".jpg")
    write_scenes(tmp_path / "set/val", 2, suffix=".jpg")
    data = load_data("set")
    assert sorted(data.files[row][-6:-4] for row in data.test.rows) == [str(n) for n in range(20, 26)]
    assert "4 of 10 test images" in data.notices[0] and "over the other 6" in data.notices[0]
    assert data.validation is None and len(load_data("set", reading=reading_by(2)).test) == 10


def test_init_tests_only_on_images_that_no_earlier_model_trained_on(tmp_path):
    options = {"epochs": 1, "image_size": 16}
    lonas.retrain("lean:conv4", out="first", dataset=write_scenes(tmp_path / "set", 20), **options)
    first = load_data("set")
    trained = {first.files[row][:-4] for row in first.train.rows}
    (tmp_path / "set").rename("gone")
    for name, start, count in (("second", "first", 20), ("third", "second", 30)):
        result = lonas.retrain(
            init=start,
            out=name,
            dataset=write_scenes(tmp_path / f"{name}-set", count, suffix=".jpg"),
            **options,
        )
        memory = lonas.load_model(name).seen_images
        data = load_data(f"{name}-set", already_seen=memory.inherited)
        assert result.test_images == len(data.test) == 0.4 * count == lonas.evaluate(name).images
        assert not trained & {data.files[row][:-4] for row in data.test.rows}


@pytest.mark.parametrize("name", ["model.safetensors", "model.tflite"])
def test_a_grown_folder_is_measured_without_the_training_images(tmp_path, name):
    pytest.importorskip("ai_edge_litert")
    lonas.retrain("lean:conv4", 1, "run", dataset=write_scenes(tmp_path / "set"), image_size=16)
    lonas.export("run", "run/model.tflite")
    write_scenes(tmp_path / "set", 3, first=20)
    write_scenes(tmp_path / "set", suffix=".jpg")
    result = invoke("evaluate", f"run/{name}", "--dataset", "set")
    assert (
        "32 of 46 images: the model trained on them" in result.stderr and "on 14 test images" in result.stdout
    )
    assert as_json("export", "run", "--out", "again.tflite")["test_images"] <= 14


def test_a_model_of_built_in_data_knows_its_training_images(tmp_path):
    lonas.retrain("lean:conv4", 1, "run")
    train = load_data("digits").train
    images = train.images(torch.arange(30))[:, 0]
    write_images(tmp_path / "set", {f"{train.labels[n]}/{n}.png": images[n].numpy() for n in range(30)})
    assert "trained on every image" in refusal("evaluate", "run", "--dataset", "set")
    assert as_json("evaluate", "run", "--dataset", "digits")["images"] == 359


def test_evaluate_can_be_told_that_look_alikes_are_distinct(tmp_path):
    lonas.retrain("lean:conv4", 1, "run", dataset=write_scenes(tmp_path / "set"), image_size=8)
    write_scenes(tmp_path / "again", suffix=".jpg")
    command = "evaluate", "run", "--dataset", "again"
    assert (as_json(*command)["images"], as_json(*command, "--no-near-copies")["images"]) == (4, 20)
