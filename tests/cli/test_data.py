import numpy as np
from PIL import Image

import lonas
from tests.support import COLOURS, GENOME, as_json, invoke, refusal, write_classes, write_scenes


def test_data_shows_what_would_be_read(tmp_path, config):
    write_classes(tmp_path / "set/train_set", 5)
    write_classes(tmp_path / "set/val_set", 1, seed=1)
    Image.new("RGB", (40, 30), "red").save(tmp_path / "set/val_set/red/blank.png")
    record = as_json("data", "set", "--image-size", 8)
    assert record["splits"] == {"train": 12, "validation": 4, "test": 3}
    assert record["counts"]["red"] == {"train": 4, "validation": 2, "test": 1}
    assert (record["sizes"]["largest"], record["image_size"], record["value_range"]) == (
        [30, 40],
        [8, 8],
        [0, 255],
    )
    (warning,) = record["warnings"]
    sheet = np.asarray(Image.open(record["contact_sheet"]).convert("RGB")).astype(int)
    assert all((np.abs(sheet - colour).max(2) < 30).mean() > 0.03 for colour in COLOURS.values())
    short = "set: 3 classes (blue, green, red); 12 train, 4 validation, 3 test (held out)"
    for command in (
        ["data"],
        ["search", "--config", config, "--generations", 0, "--dataset"],
        ["retrain", GENOME, "--epochs", 1, "--dataset"],
    ):
        output = invoke(*command, "set").output
        assert output.count(short) == output.count(warning) == 1
    assert "inside the data set" in refusal("data", "set", "--out", "set/train_set/red/0.png")


def test_an_oblong_size_says_which_side_is_which(tmp_path):
    said = invoke("data", "--dataset", write_scenes(tmp_path / "set", 3)).stdout
    assert "read as 48×64 (height×width)" in said and "largest 72×96 (height×width)" in said


def test_advice_names_only_flags_that_the_command_takes(tmp_path, monkeypatch):
    def diverge(*arguments, **options):
        raise lonas.LonasError("Training diverged in epoch 1. Try a lower --learning-rate.")

    monkeypatch.setattr("lonas.fitting.run.run_fit", diverge)
    monkeypatch.setattr("lonas.training.retrain.retrain", diverge)
    assert refusal("fit") == "Error: Training diverged in epoch 1.\n"
    assert "--learning-rate" in refusal("retrain", GENOME)
