"""Data sets as labelling tools, hubs and repositories leave them."""

import json

import numpy as np
import pytest

from lonas.data.older import reading_by
from lonas.data.readers.finder import Finder
from lonas.data.sources import load_data
from tests.support import as_json, refusal, scene, write_images

NAMES = [f"img{n}.png" for n in range(12)]
LABELS = ["Ant", "Bee"] * 6


@pytest.fixture
def flat(tmp_path):
    return write_images(
        tmp_path / "set", {f"images/{name}": scene(n, (12, 12)) for n, name in enumerate(NAMES)}
    )


def folders(root, *names):
    return write_images(
        root, {f"{name}/{n}.jpg": scene([at, n], (12, 12)) for at, name in enumerate(names) for n in range(5)}
    )


def lines(header, line, labels=LABELS):
    return header + "".join(
        line.format(name=name, label=label) for name, label in zip(NAMES, labels, strict=True)
    )


def counts(*arguments):
    return {name: sum(each.values()) for name, each in as_json("data", *arguments)["counts"].items()}


def test_edge_impulse(tmp_path):
    everything = []
    for split, numbers in (("training", range(9)), ("testing", range(9, 12))):
        write_images(tmp_path / "set" / split, {NAMES[n]: scene(n, (12, 12)) for n in numbers})
        labels = {n: {"type": "label", "label": LABELS[n]} if n else {"type": "unlabeled"} for n in numbers}
        files = [
            {"path": NAMES[n], "category": split, "label": labels[n], "boundingBoxes": []} for n in numbers
        ]
        (tmp_path / "set" / split / "info.labels").write_text(json.dumps({"version": 1, "files": files}))
        everything += [each | {"path": f"{split}/{each['path']}"} for each in files]
    assert as_json("data", "set")["splits"] == {"train": 8, "test": 3}
    (tmp_path / "set/info.labels").write_text(json.dumps({"version": 1, "files": everything}))
    assert counts("set") == counts("set/info.labels") == {"Ant": 5, "Bee": 6}


def test_hugging_face_and_a_chosen_column(flat):
    (flat / "metadata.jsonl").write_text(
        lines("\ufeff", '{{"file_name": "images/{name}", "label": 7, "Kind": ["{label}"]}}\r\n\n')
    )
    assert "only one class" in refusal("data", "set")
    assert counts("set", "--label-column", "kind") == {"Ant": 6, "Bee": 6}
    assert "Its titles are: file_name, label, Kind" in refusal("data", "set", "--label-column", "sort")
    assert "has none" in refusal("data", folders(flat.parent / "plain", "a", "b"), "--label-column", "kind")


def test_columns_keep_their_case_and_no_label_is_no_class(flat):
    (flat / "a.csv").write_text(
        lines("filename,Good,Bad,Unlabeled\n", "{name},{label}\n", ["1,0,0", "0,1,0", "0,0,1"] * 4)
    )
    assert counts("set") == {"Bad": 4, "Good": 4}
    assert load_data("set", reading=reading_by(2)).classes == ["bad", "good", "unlabeled"]
    assert [*counts(folders(flat.parent / "cvat", "a", "No Label", "unknown"))] == ["a", "unknown"]


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        (
            "a.csv",
            lines("file,tags\n", "{name},{label}\n", ["a", "b", "a b", "b a"] * 3),
            "like 'a b' and 'b a'",
        ),
        (
            "a.csv",
            lines("file,tags\n", "{name},{label}\n", ["a", "b", "a|c"] * 4),
            "one label for each image",
        ),
        (
            "a.csv",
            lines("file,label\n", "/upload/0f3a-{name},{label}\n"),
            "0f3a-img0.png', and the nearest file name is 'img0.png'",
        ),
        ("a.csv", lines("", "{name} {label}\n"), "commas, semicolons or tabs"),
        ("a.txt", lines("", "{name} {label}\n"), "a.txt seems to list the images"),
        ("a.csv", lines("filename,class,xmin,ymin\n", "{name},{label},1,1\n"), "has boxes"),
        (
            "a.csv",
            lines("file,x,y2\n", "{name},{label}\n", ["1,", ",1"] * 5 + ["1,0", "?,0"]),
            "row 13 has '?'",
        ),
        ("a.csv", lines("file,a,b\n-,-,-\n", "{name},{label}\n", ["1,0", "0,1"] * 6), "name each class once"),
        ("img3.txt", "0 0.5 0.5 0.1 0.1\n", "has boxes"),
        ("metadata.jsonl", lines("", '{{"file_name": "{name}", "objects": {{}}}}\n'), "has boxes"),
        ("metadata.jsonl", '{"file_name": "img0.png"}\n{"file_', "row 2 is not valid JSON"),
        ("info.labels", '{"files": 3}', "no list of 'files'"),
    ],
)
def test_what_cannot_be_read_is_refused_with_its_cause(flat, name, text, cause):
    (flat / name).write_text(text)
    assert cause in refusal("data", "set")


def test_one_class_may_be_named_after_two_others(flat):
    (flat / "a.csv").write_text(
        lines("file,label\n", "{name},{label}\n", ["orange", "juice", "orange juice"] * 4)
    )
    assert len(counts("set")) == 3


@pytest.mark.parametrize("pattern", ["{}.png", "{}_mask.png", "{}-GT.jpg"])
def test_masks_are_left_out_and_other_namesakes_stay(tmp_path, pattern):
    root, mask = folders(tmp_path / "set", "a", "b"), 255 * (np.indices((16, 16)).max(0) < 8)
    write_images(
        root, {f"{name}/{pattern.format(n)}": mask for name in "ab" for n in range(4)} | {"a/4.png": scene(9)}
    )
    assert counts("set") == {"a": 6, "b": 5} and "masks of the photos: 8" in load_data("set").notices[0]
    write_images(folders(tmp_path / "other", "photos"), {f"masks/{n}.png": mask for n in range(5)})
    assert "holds masks" in refusal("data", "other")


def test_a_data_set_beside_its_examples_is_no_class(tmp_path):
    assert "seems to hold the classes (a, b)" in refusal(
        "data", folders(tmp_path / "set", "Data/a", "Data/b", "docs")
    )


def test_an_error_lists_a_few_files_and_counts_the_rest(tmp_path):
    for path in folders(tmp_path / "set", "a", "b", "c").glob("*/*"):
        path.write_text("version https://git-lfs.github.com/spec/v1\n")
    said = refusal("data", "set")
    assert said.count("git lfs pull") == 5 and "10 more" in said and "--skip-damaged" not in said
    assert "The folder photos does not exist" in refusal("data", "photos")


def test_clips_that_share_labels_are_not_the_classes(tmp_path):
    root = folders(tmp_path / "set", *(f"clip{n}" for n in range(4)))
    (root / "a.csv").write_text(
        "file,label\n" + "".join(f"clip{c}/{n}.jpg,{LABELS[c]}\n" for c in range(4) for n in range(5))
    )
    assert counts("set") == {"Ant": 10, "Bee": 10}


def test_repeated_names_cost_a_few_looks_each(tmp_path, monkeypatch):
    looks, paths = [], [tmp_path / f"{clip}/frames/{n}.png" for clip in range(500) for n in range(2)]
    monkeypatch.setattr("lonas.data.readers.finder.printable", lambda name: looks.append(name) or name)
    find = Finder(paths)
    assert [find("/".join(path.parts[-3:])) for path in paths] == [[path] for path in paths]
    assert len(looks) < 8 * len(paths) and len(find("elsewhere/frames/0.png")) == 500
