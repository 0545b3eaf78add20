"""Classes and relatives in names and columns, and classes that are easily lost."""

import shutil
from pathlib import Path

import pytest

import lonas
from lonas.data.reading import Reading
from lonas.data.sources import load_data
from tests.support import COLOURS, as_json, refusal, scene, write_classes, write_images, write_scenes


def views(name_of, things=12):
    """Three unlike images of each thing, in two classes."""
    images = {
        f"{'ab'[thing % 2]}/{name_of(thing, view)}": scene(3 * thing + view, (24, 24))
        for thing in range(things)
        for view in range(3)
    }
    return str(write_images(Path("set"), images)), list(images)


def plainly_named(thing, view):
    return f"{3 * thing + view}.png"


@pytest.mark.parametrize(
    "endings",
    [
        ("", "_aug1", "_aug2"),
        ("", "_flipLR", "_90deg"),
        ("", " - Copy", " - Copy (2)"),
        ("_frame_0001", "_frame_0050", "_frame_0100"),
        ("_0", "_1", "_2"),
    ],
)
def test_versions_of_one_source_are_grouped_by_their_names(endings):
    folder, _ = views(lambda thing, view: f"IMG_{thing}{endings[view]}.png")
    data = load_data(folder)
    assert data.groups == 12 and "their names" in data.remarks[0]
    assert load_data(folder, reading=Reading(near_copies=False)).groups == 36


@pytest.mark.parametrize(
    "name",
    ["cat ({n}).png", "frame_{n}.png", "IMG_20240101_{n}.png", "{label}_{n}.png", "clip1_frame{n}.png"],
)
def test_plain_numbering_relates_nothing(name):
    folder, _ = views(lambda thing, view: name.format(n=3 * thing + view, label=thing % 2))
    assert load_data(folder).groups == 36


@pytest.mark.parametrize(("title", "by_default"), [("plant_id", 12), ("Patient ID", 12), ("pot", 36)])
def test_a_column_keeps_each_thing_on_one_side(title, by_default):
    folder, files = views(plainly_named)
    rows = [f"p{row // 3},{name},{name[0]}" for row, name in enumerate(files)]
    Path("set/metadata.csv").write_text("\n".join([f"{title},image_id,label", *rows]))
    assert as_json("data", folder)["groups"] == by_default
    data = load_data("set/metadata.csv", reading=Reading(group_column=title))
    train, test = (
        {int(Path(data.files[row]).stem) // 3 for row in each.rows} for each in (data.train, data.test)
    )
    assert data.groups == 12 and len(test) == 2 and not train & test
    assert "label" in refusal("data", folder, "--group-column", "plant")


def test_a_column_of_class_numbers_relates_nothing():
    folder, files = views(plainly_named)
    rows = [f"{name},{name[0]},{'ab'.index(name[0])}" for name in files]
    Path("set/labels.csv").write_text("\n".join(["file,label,class_id", *rows]))
    assert load_data(folder).groups == 36


def test_a_model_is_not_measured_on_new_views_of_things_that_it_trained_on():
    folder, _ = views(lambda thing, view: f"t{thing}v{view}.png")
    lonas.retrain("lean:conv4", 1, "run", dataset=folder, image_size=8, name_pattern=r"(?<group>t\d+)")
    write_images(Path("set"), {f"{'ab'[n % 2]}/t{n}v9.png": scene(100 + n, (24, 24)) for n in range(12)})
    assert lonas.evaluate("run").images == 8


def test_classes_in_the_names():
    images = {
        f"{'IMAGES' if n > 1 else 'Validation_Images'}/{kind}_{n}.png": scene(10 * at + n, (24, 24))
        for at, kind in enumerate(("daisy", "roses", "tulip"))
        for n in range(7)
    }
    write_images(Path("set"), images)
    assert "--name-pattern '(?P<label>[a-z]+)'" in refusal("data", "set")
    record = as_json("data", "set", "--name-pattern", "(?P<label>[a-z]+)")
    assert (
        record["counts"]["roses"] == {"train": 4, "validation": 2, "test": 1} and len(record["counts"]) == 3
    )
    assert "--name-pattern" in refusal("data", "set/IMAGES")


@pytest.mark.parametrize(
    ("pattern", "cause"),
    [("(?P<label>", "not a regular"), ("[a-z]+", "(?P<label>...)"), ("(?P<group>zzz)", "matches none")],
)
def test_a_bad_pattern_is_named(pattern, cause):
    assert cause in refusal("data", write_scenes(Path("set"), 2), "--name-pattern", pattern)


def test_a_class_that_is_still_zipped_is_named_but_not_the_archive_of_the_rest():
    write_classes(Path("set"))
    shutil.move(shutil.make_archive("download", "zip", "set"), "set")
    assert not load_data("set").notices
    shutil.make_archive("set/red", "zip", "set/red")
    shutil.rmtree("set/red")
    assert "red.zip" in refusal("data", "set")
    Path("set/red.zip").rename("set/red.7z")
    assert "red.7z" in refusal("data", "set")


def test_no_label_is_a_class_among_labels_and_elsewhere_on_request():
    names = dict(zip(("good_label", "torn_label", "no_label"), COLOURS.values(), strict=True))
    assert len(load_data(str(write_classes(Path("bottles"), classes=names))).classes) == 3
    write_classes(Path("set"), classes=dict(zip(("a", "b", "no_label"), COLOURS.values(), strict=True)))
    assert "--keep-all-classes" in load_data("set").notices[0]
    assert as_json("data", "set", "--keep-all-classes")["classes"] == ["a", "b", "no_label"]


def test_nan_is_a_class_on_request():
    write_images(Path("set/images"), {f"{n}.png": scene(n, (24, 24)) for n in range(15)})
    rows = [f"{n}.png,{('0', '1', 'NaN')[n % 3]}" for n in range(15)]
    Path("set/labels.csv").write_text("\n".join(["file,label", *rows]))
    assert (
        "NaN was taken to mean none. If it is a class, add --keep-all-classes" in load_data("set").notices[0]
    )
    lonas.retrain("lean:conv4", 1, "run", dataset="set", keep_all_classes=True)
    assert [each.name for each in lonas.evaluate("run").per_class] == ["0", "1", "NaN"]
