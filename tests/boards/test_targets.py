"""--target in search, show, export and fit."""

import re
from random import Random

import numpy as np
import pytest
from PIL import Image

import lonas
from lonas.evolution.spaces import sample_distinct
from lonas.model.file import read_model
from lonas.settings.fields import Settings
from lonas.spaces.spec import NetworkSpec
from tests.support import as_json, invoke, refusal, write_classes

SMALL = {"population": 5, "generations": 1}


@pytest.mark.parametrize(
    ("typed", "name"),
    [("Cortex M4", "cortex-m4"), ("m7", "cortex-m4"), ("ESP32S3", "esp32-s3"), ("Any", "any")],
)
def test_a_target_is_known_however_it_is_typed_and_means_a_board(typed, name):
    settings = Settings(target=typed, clock="168 MHz")
    assert (settings.target, settings.clock, settings.space, settings.format) == (name, 168, "lean", "tflite")


def test_refusals_give_a_value_that_works():
    assert "any, esp32-s3, cortex-m55, cortex-m4" in refusal("search", "--target", "cortex-m0")
    assert "no estimate" in refusal("search", "--target", "esp32-s3", "--max-latency", 50)
    small = ["--population", 5, "--generations", 0]
    for target, *limit in (["esp32-s3", "--max-ram", "1KiB"], ["cortex-m4", "--max-latency", 0.1]):
        message = " ".join(refusal("search", "--target", target, *limit, *small).split())
        flags = message.partition("This one does: ")[2].split()
        assert limit[0] in flags
        invoke("search", "--target", target, *flags, *small, "--out", target)


@pytest.mark.parametrize("target", [None, "cortex-m4"])
def test_a_winner_is_within_its_limits_once_exported(tmp_path, target, precision):
    pytest.importorskip("ai_edge_litert")
    colours = {"é" * 100: (200, 40, 40), "b" * 200: (40, 40, 200)}
    photos = write_classes(tmp_path / "photos", classes=colours)
    best = lonas.search(photos, "run", target=target, max_flash="20kB", max_ram="9kB", **SMALL).best
    lonas.retrain("run", 3, learning_rate=20)  # So that some scales of BN would change sign.
    record = as_json("export", "run", "--out", "a.tflite", "--int8")
    assert record["flash"] <= best.costs["flash"] <= 20_000 and record["ram"] == best.costs["ram"] <= 9_000
    assert record["ram"] == (record["arenas"][target] if target else max(record["arenas"].values()))
    other = as_json("export", "run", "--target", "esp32-s3")
    assert other["int8"] and other["ram"] == record["arenas"]["esp32-s3"]
    assert as_json("show", "run", "--target", "esp32-s3")["board"]["ram"] == other["ram"]
    assert "no estimate" in invoke("show", "run", "--target", "cortex-m55").stdout


def test_a_latency_on_the_board_follows_the_clock_and_times_nothing(monkeypatch):
    monkeypatch.setattr("lonas.searching.search.measure_latency", None)
    counts = []
    for clock in (40, 160):
        found = lonas.search(
            "digits", f"at-{clock}", target="cortex-m4", max_latency=20, clock=clock, **SMALL
        )
        assert all(each.costs["microseconds"] <= 20_000 for each in found.history)
        counts.append(as_json("show", found.folder, "--clock", clock)["board"]["instructions"])
        assert 0.6 <= counts[-1] / (20_000 * clock) <= 1
    assert "not cycles" in " ".join(invoke("show", found.best.genome, "--target", "m4").stdout.split())


def test_widths_suit_the_esp32():
    space = Settings(target="esp32-s3", max_flash="200kB").space_for(NetworkSpec(target="esp32-s3"))
    genomes = "_".join(sample_distinct(space, 10, Random(0)))
    widths = [int(each) for each in re.findall(r"[_:][a-z]+(\d+)", genomes)]
    assert max(widths) > 32 and all(
        width % (16 if width > 32 else 8 if width > 16 else 4) == 0 for width in widths
    )


def test_only_faint_images_keep_the_subtraction(tmp_path):
    for name, level in (("dark", 140), ("light", 150)):
        (folder := tmp_path / "faint" / name).mkdir(parents=True)
        for number in range(10):
            noise = np.random.default_rng([level, number]).integers(-9, 9, (12, 12))
            Image.fromarray(np.uint8(level + noise)).save(folder / f"{number}.png")
    for data, is_centred in ((tmp_path / "faint", True), ("digits", False)):
        card = read_model(lonas.retrain("lean:conv8", 1, dataset=data).model_path)[1]
        assert card.network.centred == any(card.mean) == is_centred
