"""A run keeps its split, whatever later becomes of the code that made it."""

import json
from pathlib import Path

import numpy as np
import pytest

import lonas
from lonas.data.sources import load_data
from tests.support import TINY, invoke, refusal, scene, stop_at, write_bursts, write_images, write_scenes


def change_the_readers(monkeypatch):
    monkeypatch.setattr("lonas.data.readers.rows.TEST_SHARE", 0.5)
    monkeypatch.setattr("lonas.data.dedup.near_duplicates.MOST_PLAIN_MISMATCH", 0)
    monkeypatch.setattr("lonas.data.reading.Reading.class_order", lambda _, labels: sorted(set(labels))[::-1])


@pytest.mark.parametrize("as_arrays", [False, True])
def test_a_run_outlives_a_change_to_the_readers(monkeypatch, as_arrays):
    source = write_bursts(Path("set"))
    if as_arrays:
        images = np.stack([scene(n, (16, 16)) for n in range(30)])
        np.savez(source := Path("set.npz"), images=images, labels=np.arange(30) % 2)
    before = load_data(str(source), image_size=(12, 12))
    with stop_at("Search", 3), pytest.raises(KeyboardInterrupt):
        lonas.search(source, "run", image_size=12, **TINY)
    change_the_readers(monkeypatch)
    moved = source.rename(f"moved{source.suffix}")
    assert load_data(str(moved), image_size=(12, 12)).fingerprint != before.fingerprint
    lonas.resume("run", dataset=moved)
    assert lonas.retrain("run", 1).test_images == lonas.evaluate("run").images == len(before.test)
    after = load_data(str(moved), image_size=(12, 12), stored_in=Path("run"))
    assert after.fingerprint == before.fingerprint and after.train.groups.equal(before.train.groups)


def test_the_manifest_lists_each_file_and_is_not_used_for_other_images():
    write_images(Path("set"), {f"{'ab'[n % 2]}/{n}.bmp": scene(n) for n in range(20)})
    lonas.retrain("lean:conv4", 1, "run", dataset="set", image_size=8)
    stored = json.loads((path := next(Path("run").glob("split-*.json"))).read_text())
    tested, trained = (
        next(name for name, side in zip(stored["files"], stored["sides"], strict=True) if side == each)
        for each in ("test", "train")
    )
    assert len(stored["files"]) == len(stored["groups"]) == 20 and stored["sides"].count("test") == 4
    path.write_text(json.dumps(stored | {"files": ["../elsewhere.bmp", *stored["files"][1:]]}))
    with pytest.raises(lonas.LonasError, match="lacks"):
        load_data("set", stored_in=Path("run"))
    path.write_text(json.dumps(stored))
    Path("set", tested).write_bytes(Path("set", trained).read_bytes())
    data = load_data("set", stored_in=Path("run"))
    assert not set(data.test.groups.tolist()) & set(data.train.groups.tolist()) and data.groups == 19


def test_an_untouched_grey_folder_gives_the_models_own_test_images():
    write_images(Path("set"), {f"{'ab'[n % 2]}/{n}.png": scene(n).convert("L") for n in range(30)})
    trained = lonas.retrain("lean:conv4", 1, "run", dataset="set", image_size=8, validation=0.2)
    alone = Path("run/model.safetensors").rename("alone.safetensors")
    result = invoke("evaluate", alone)
    assert (
        f"{trained.test_accuracy:.2f}% on 6 test images" in result.stdout and "Warning" not in result.stderr
    )


def test_a_folder_that_has_gained_a_class_is_scored_on_the_others():
    lonas.retrain("lean:conv4", 1, "run", dataset=write_scenes(Path("set")), image_size=8)
    write_images(Path("set"), {f"c/{n}.png": scene(100 + n) for n in range(3)})
    result = invoke("evaluate", "run")
    assert "3 images of classes that the model does not know: c" in result.stderr
    assert "on 4 test images" in result.stdout
    write_images(Path("other"), {f"{'cd'[n % 2]}/{n}.png": scene(100 + n) for n in range(4)})
    assert "does not know: c, d" in refusal("evaluate", "run", "--dataset", "other")
