"""The example projects, and what an export says of a camera's frame."""

from pathlib import Path

import pytest

import lonas
from tests.support import as_json, invoke, refusal, scene, shorten_fits, write_classes, write_images

pytest.importorskip("ai_edge_litert")


@pytest.fixture
def run():
    """Of portrait photos."""
    write_images(Path("set"), {f"{'ab'[n % 2]}/{n}.png": scene(n, (40, 30)) for n in range(10)})
    lonas.retrain("lean:conv4", 1, "run", dataset="set", target="cortex-m4")
    return Path("run")


def test_one_source_serves_both_and_keeps_its_edits_while_its_header_follows_the_model(run):
    for kind in ("Arduino", "esp-idf"):
        record = as_json("export", run, "--out", "fw/My net.tflite", "--example", kind)
    sketch, main = Path("fw/my_net_arduino/my_net_arduino.ino"), Path("fw/my_net_esp_idf/main/main.cpp")
    assert (record["target"], record["examples"]) == ("esp32-s3", ["arduino", "esp-idf"])
    assert sketch.read_text() == main.read_text() and '#include "my_net.h"' in main.read_text()
    assert 'esp-nn: "==1.2.3"' in main.with_name("idf_component.yml").read_text()
    main.write_text("mine")
    before = Path("fw/My net.h").read_bytes()
    lonas.retrain("lean:conv8", 1, run, dataset="set")
    lonas.export(run, "fw/My net.tflite", target="esp32-s3")
    assert main.read_text() == "mine" and Path("fw/My net.h").read_bytes() != before
    assert all(
        each.with_name("my_net.h").read_bytes() == Path("fw/My net.h").read_bytes() for each in (sketch, main)
    )


@pytest.mark.parametrize(
    ("flags", "cause"),
    [("zephyr", "arduino"), ("arduino --target cortex-m4", "esp32-s3"), ("arduino --no-int8", "int8")],
)
def test_what_no_example_serves_is_refused(run, flags, cause):
    assert cause in refusal("export", run, "--example", *flags.split()) and not list(run.glob("model_*"))


def test_a_fit_writes_its_example(monkeypatch):
    shorten_fits(monkeypatch, 4)
    result = lonas.fit(write_classes(Path("set")), "run", max_flash="12kB", example="esp-idf")
    assert result.target == "esp32-s3" and Path("run/model_esp_idf/main/model.h").exists()


def test_the_summary_has_the_frames_cost_and_crop_and_only_the_named_targets_arena(run):
    said = invoke("export", run, "--target", "cortex-m4").stdout
    assert "Resizing a frame of 320×240" in said and "loses 44% of its width" in said
    assert "esp32-s3" not in said and "on esp32-s3" in invoke("export", run, "--target", "any").stdout
