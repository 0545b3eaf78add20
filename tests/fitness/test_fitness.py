"""Signals, costs and the user's own functions as the fitness."""

import csv
import json
import math
import subprocess
import sys
import threading
from statistics import geometric_mean, stdev

import pytest
import torch

import lonas
from tests.support import (
    COLOURS,
    GENOME,
    TINY,
    as_json,
    invoke,
    refusal,
    state_of,
    stop_at,
    tiny_config,
    write_classes,
)

MODULE = """
def size(module, images):
    return -sum(each.numel() for each in module.parameters())

def broken(module, images):
    return {}["the key"]
"""
SCRIPT = """
import json, sys, lonas, torch
SCALE = 3
def noisy(module, images):
    return SCALE * module(images).std() + torch.rand(1)
lonas.search(out="run", fitness=noisy, **json.loads(sys.argv[1]))
"""


@pytest.fixture
def mine(tmp_path, monkeypatch):
    (tmp_path / "lab").mkdir()
    (tmp_path / "lab/Mine.py").write_text(MODULE)
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield "lab.Mine"
    for name in ("lab", "lab.Mine"):
        sys.modules.pop(name, None)


@pytest.mark.parametrize(
    ("fitness", "column"), [("NASWOT", "naswot"), ("macs", "macs"), ("random", "random")]
)
def test_a_signal_a_cost_or_chance(config, fitness, column):
    invoke("search", "--config", config, "--fitness", fitness, "--max-macs", "120k", "--out", "run")
    record = as_json("show", "run")
    assert [each["fitness"] for each in record["history"]] == [each[column] for each in record["history"]]
    assert record["best"][column] == max(each[column] for each in record["finalists"])
    assert len({each["fitness"] for each in record["history"]}) > 10
    invoke("report", "run")


def test_the_history_has_the_fitness_and_finalists_have_both_figures(run):
    record = as_json("show", run)
    rows = csv.DictReader(invoke("show", run, "--csv").stdout.splitlines())
    assert [float(row["fitness"]) for row in rows] == [-each["ntk_condition"] for each in record["history"]]
    best = record["best"]
    (earlier,) = (each["ntk_condition"] for each in record["history"] if each["genome"] == best["genome"])
    assert best["in_search"]["ntk_condition"] == earlier != best["ntk_condition"]
    invoke("report", run)
    for text in (invoke("show", run).stdout, (run / "report.html").read_text()):
        assert f"{best['ntk_condition']:.4g} ({earlier:.4g})" in text and "lucky" in text


def test_score_shows_the_spread():
    (record,) = as_json("score", GENOME, "--batch-size", 8)
    draws = record["draws"]["ntk_condition"]
    assert len(set(draws)) == 3 and record["ntk_condition"] == pytest.approx(geometric_mean(draws))
    assert f"± {stdev(draws):.2g}" in invoke("score", GENOME, "--batch-size", 8).stdout


def test_a_function_from_an_unguarded_script_gives_the_same_search_on_workers(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    subprocess.run([sys.executable, "script.py", json.dumps(TINY | {"workers": 2})], check=True)
    here = lonas.search(fitness=lambda module, images: 3 * module(images).std() + torch.rand(1), **TINY)
    assert state_of(tmp_path / "run") == state_of(here.folder)


def test_a_named_function_is_never_imported_from_a_file(tmp_path, config, mine):
    whole = lonas.search(out="whole", fitness=f"{mine}:size", **TINY)
    assert all(each.scores["custom"] == -each.params for each in whole.history)
    with pytest.raises(KeyboardInterrupt), stop_at("Search", 8):
        lonas.search(out="run", fitness=f"{mine}:size", **TINY)
    del sys.modules[mine]
    assert "--fitness" in invoke("show", "run").stdout
    invoke("report", "run")
    assert "Give it again" in refusal("resume", "run")
    assert "Give it again" in refusal("resume", "run", "--fitness", "ntk")
    named = tiny_config(tmp_path / "named.toml", fitness=f"{mine}:size")
    assert "runs no code that a file names" in refusal("search", "--config", named)
    assert mine not in sys.modules
    invoke("resume", "run", "--fitness", f"{mine}:size")
    assert state_of(tmp_path / "run") == state_of(whole.folder)


def test_a_search_cannot_change_to_a_function(run):
    with pytest.raises(lonas.LonasError, match="cannot change its fitness"):
        lonas.resume(run, 8, fitness=lambda module, images: 1)


def test_an_exception_on_workers_is_reported_once(config, mine, capfd):
    message = refusal("search", "--config", config, "--fitness", f"{mine}:broken", "--workers", 2)
    assert message.count("KeyError: 'the key'") == 1 and 'Mine.py", line 6, in broken' in message
    assert "failed on " in message and "+" in message and "Traceback" not in capfd.readouterr().err


def test_nan_fails_a_genome_and_the_function_may_spoil_what_it_gets():
    def vandal(module, images):
        assert images.any() and module.head.weight.any()
        images.zero_()
        module.head.weight.data.zero_()
        return math.nan if len(module.blocks) == 3 else 1.0

    first = lonas.search(fitness=vandal, **TINY).history[:6]
    assert {each.failure for each in first} == {None, "custom is NaN"}


@pytest.mark.parametrize(
    ("fitness", "cause"),
    [
        (lambda module, images: None, "must return one number"),
        (lambda module, images: module(images), "must return one number"),
        (lambda module: 1, "takes 1 positional argument"),
        ("nowhere:f", "No module named 'nowhere'"),
        ("math:pi", "not a function"),
        ("lab/mine.py:f", "no path and no .py"),
    ],
)
def test_bad_functions(fitness, cause):
    with pytest.raises(lonas.LonasError, match=cause):
        lonas.search(fitness=fitness, **TINY)


def test_a_function_that_cannot_travel():
    lock = threading.Lock()
    with pytest.raises(lonas.LonasError, match="cannot be sent to workers"):
        lonas.search(fitness=lambda module, images: lock.locked(), workers=2, **TINY)


@pytest.mark.parametrize("flags", [[], ["--score", "ntk_condition"]])
def test_a_predictor_knows_which_way_a_runs_columns_point(run, tmp_path, flags):
    (tmp_path / "run.csv").write_text(invoke("show", run, "--csv").stdout)
    conditions = {each.genome: each.scores["ntk_condition"] for each in state_of(run).history}

    def halves(*more):
        invoke("predictor", "fit", "run.csv", "--out", "p.safetensors", *more)
        ranked = [
            conditions[each["arch"]] for each in as_json("predictor", "rank", "p.safetensors", "run.csv")
        ]
        return geometric_mean(ranked[:10]), geometric_mean(ranked[10:])

    first, last = halves(*flags)
    assert first < last
    first, last = halves(*flags, "--higher-is-better" if flags else "--lower-is-better")
    assert first > last
    found = as_json(
        "predictor", "search", "run.csv", "--method", "random", "--queries", len(conditions), *flags
    )
    assert found["best"]["arch"] == min(conditions, key=conditions.get)


def test_a_third_argument_gets_the_labels_of_a_balanced_batch(tmp_path):
    write_classes(write_classes(tmp_path / "photos", 5), 60, {"red": COLOURS["red"]})

    def by_labels(module, images, labels):
        assert labels.bincount().tolist() == [3, 3, 3]
        # The classes are blue, green and red, and the channels red, green and blue.
        assert torch.equal(images[:, :, 3:-3, 3:-3].mean((2, 3)).argmax(1), 2 - labels)
        return 1

    assert lonas.search("photos", "a", fitness=by_labels, **TINY | {"batch_size": 9}).best.scores == {
        "custom": 1
    }
    assert lonas.search("photos", "b", fitness=lambda module, images, scale=7: scale, **TINY).best.scores == {
        "custom": 7
    }
