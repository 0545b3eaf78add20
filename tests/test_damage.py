"""Stored files that were damaged, replaced or moved."""

import os
import shutil

import pytest

import lonas
from lonas.data.sources import load_data
from tests.support import (
    FIXTURES,
    GENOME,
    TINY,
    as_json,
    invoke,
    refusal,
    same_weights,
    stop_at,
    write_classes,
)


def zero_the_middle(path, count=4000):
    content = bytearray(path.read_bytes())
    start = max(0, len(content) - 2 * count)
    content[start : start + count] = bytes(len(content[start : start + count]))
    path.write_bytes(content)


def test_a_damaged_or_foreign_model_is_never_a_success(tmp_path):
    command, model = (
        ["retrain", GENOME, "--epochs", 1, "--out", "model"],
        tmp_path / "model/model.safetensors",
    )
    invoke(*command)
    whole = model.read_bytes()
    zero_the_middle(model)
    for each in (command, ["evaluate", "model"]):
        assert "does not match its checksum" in refusal(*each)
    model.write_bytes(whole.replace(b'\\"0\\",\\"1\\"', b'\\"1\\",\\"0\\"'))
    assert "checksum" in refusal("evaluate", "model")
    shutil.copy(lonas.retrain(GENOME, 1, "other", seed=1).model_path, model)
    assert "not the model that this training saved" in refusal(*command)
    model.write_bytes(whole)
    assert "Test accuracy" in invoke(*command).stdout


def test_a_replaced_model_of_the_first_release_is_noticed_too(tmp_path):
    old = shutil.copytree(FIXTURES / "v1/finished", tmp_path / "old")
    shutil.copy(FIXTURES / "v1/own-images/run/model.safetensors", old)
    assert "not the model" in refusal("retrain", old, "--epochs", 2, "--top", 2)


def test_a_damaged_training_state_is_refused(tmp_path):
    with pytest.raises(KeyboardInterrupt), stop_at("Train", 40):
        lonas.retrain(GENOME, 2, "model")
    zero_the_middle(next(tmp_path.glob("model/training-*")))
    assert "Delete it to start" in refusal("retrain", GENOME, "--epochs", 2, "--out", "model")


@pytest.mark.parametrize("name", ["race.json", "training.json"])
def test_a_damaged_record_has_a_way_on(run, name):
    command = ["retrain", run, "--epochs", 1, "--top", 2, "--batch-size", 400, "--device", "cpu"]
    first = invoke(*command).stdout
    zero_the_middle(run / name, 20)
    assert "Delete" in refusal(*command)
    (run / name).unlink()
    assert invoke(*command).stdout == first


@pytest.mark.parametrize("name", ["pixels.u8", "facts.npz", "index.json"])
def test_a_damaged_cache_is_rebuilt(tmp_path, name):
    photos = str(write_classes(tmp_path / "photos"))
    clean = load_data(photos).fingerprint
    zero_the_middle(next(tmp_path.glob(f"data/*/*/{name}")), 300)
    assert load_data(photos).fingerprint == clean


def test_a_data_folder_that_cannot_be_written_stops_nothing(tmp_path):
    photos = str(write_classes(tmp_path / "photos"))
    (tmp_path / "blocked").touch()  # Permissions would not stop root.
    data = load_data(photos, "blocked")
    assert data.fingerprint == load_data(photos).fingerprint and "Cannot write to blocked" in data.notices[0]


def test_moved_images_are_the_same_data_set(tmp_path):
    run = lonas.search(
        write_classes(tmp_path / "photos"), image_size=8, flips=False, **TINY | {"generations": 0}
    ).folder
    before = lonas.retrain(run, 1, "before", device="cpu")
    shutil.move("photos", "moved")
    assert lonas.retrain(run, 1, dataset="moved", device="cpu").model_path.parent == run
    assert same_weights(run, "before")
    result = invoke("evaluate", "before", "--dataset", "moved")
    assert (
        f"{before.test_accuracy:.2f}% on 6 test images" in result.stdout
        and "not the data" not in result.stderr
    )


def test_a_path_that_is_not_utf8_is_named(tmp_path):
    photos = write_classes(tmp_path / os.fsdecode(b"caf\xe9"))
    for command in (
        ["search", "--dataset"],
        ["data"],
        ["retrain", GENOME, "--dataset"],
        ["search", "--data-dir"],
    ):
        assert "caf\\xe9 is not valid UTF-8" in refusal(*command, photos)


def test_control_characters_never_reach_the_terminal(tmp_path):
    photos = write_classes(
        tmp_path / "photos", 5, {"a\x1b[2J\nb": (50, 50, 50), "c\x07\x9b": (200, 200, 200)}
    )
    commands = [["data", photos], ["retrain", GENOME, "--dataset", photos, "--epochs", 1, "--out", "m"]]
    for command in (*commands, ["evaluate", "m"], ["predict", "m", photos]):
        output = invoke(*command).output
        assert "a\\x1b[2J\\nb" in output and not set("\x1b\x07\x9b") & set(output)
    assert as_json("data", photos)["classes"][0] == "a\x1b[2J\nb"
