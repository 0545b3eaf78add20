"""A space that another package installs works in every command."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import lonas
from lonas.spaces import registry
from tests.support import GENOME, as_json, invoke, refusal, same_weights, state_of, stop_at

PYPROJECT = """
[project]
name = "stacks"
version = "1"
entry-points."lonas.spaces" = { stack = "stacks:Stacks", broken = "stacks:Missing" }
"""
SEARCH = {
    "space": "stack",
    "population": 5,
    "generations": 2,
    "stage_ends": [1, 1],
    "deepest": 3,
    "max_params": 9000,
}
SEARCH |= {
    "fitness": "blend",
    "batch_size": 8,
    "draws": 1,
    "finalists": 2,
    "final_draws": 1,
    "threads": 1,
    "device": "cpu",
}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    source, site = tmp_path_factory.mktemp("source"), tmp_path_factory.mktemp("site")
    shutil.copy(Path(__file__).with_name("stacks.py"), source)
    (source / "pyproject.toml").write_text(PYPROJECT)
    offline = ["--no-deps", "--no-build-isolation", "--no-index"]
    subprocess.run(
        [sys.executable, "-m", "pip", "install", "-q", *offline, "--target", site, source], check=True
    )
    return site


@pytest.fixture(autouse=True)
def _installed(site, monkeypatch):
    monkeypatch.syspath_prepend(site)
    yield
    registry._installed.cache_clear()


def test_from_search_to_report(tmp_path, site):
    (tmp_path / "s.toml").write_text(
        "".join(f"{name} = {json.dumps(value)}\n" for name, value in SEARCH.items())
    )
    invoke("search", "--config", "s.toml", "--workers", 2, "--out", "run")
    invoke("resume", "run", "--generations", 3, "--workers", 1)
    assert (
        state_of(tmp_path / "run").history == lonas.search(out="whole", **SEARCH | {"generations": 3}).history
    )
    record = as_json("show", "run")
    assert record["settings"]["deepest"] == 3 and "min_product" not in record["settings"]
    assert all(each["genome"].count("-") < 3 and each["params"] <= 9000 for each in record["history"])
    best = record["best"]["genome"]
    assert f"Trained {best}" in invoke("retrain", "run", "--recipe", "fast", "--epochs", 4).stdout
    assert as_json("evaluate", "run")["accuracy"] > 60
    pytest.importorskip("onnxruntime")
    assert lonas.export("run").stat().st_size > 4 * record["best"]["params"]
    script = """from lonas.cli.main import app; import sys
for command in ("show", "report"):
    app([command, "run"], standalone_mode=False)
assert "torch" not in sys.modules"""
    shown = subprocess.run(
        [sys.executable, "-c", f"import site; site.addsitedir({str(site)!r}); {script}"],
        capture_output=True,
        text=True,
    )
    assert shown.returncode == 0 and best in shown.stdout, shown.stderr
    assert (tmp_path / "run/report.html").read_text().count(">3×3<") == best.count("-") + 1


def test_a_tagged_genome_needs_no_flag():
    network = lonas.build_network("Stack:8-16", 10)
    assert as_json("show", "stack:8-16")["params"] == sum(each.numel() for each in network.parameters())
    assert [each["genome"] for each in as_json("score", "stack:8", GENOME, "--draws", 1)] == [
        "stack:8",
        GENOME,
    ]
    with pytest.raises(KeyboardInterrupt), stop_at("Train", 20):  # It has dropout.
        lonas.retrain("stack:8", 2, "stopped", preset="paper", device="cpu")
    assert same_weights(
        *(lonas.retrain("stack:8", 2, out, device="cpu").model_path for out in ("stopped", "whole"))
    )


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("search --space stack --min-product 8", "min_product is a rule of the reg space, and this is stack"),
        ("retrain stack:8 --downsample pool", "downsample is a rule of the reg space"),
        ("search --space stack --screen 4", "needs an encoding"),
        ("search --space stack --max-params 10", "This one does"),
        ("search --space stak", "Did you mean 'stack'"),
        ("search --space broken", "Cannot load the space broken"),
        ("show stack:8-x", "is not a stack"),
        ("show heap:8", "Unknown space 'heap'"),
        ("encode stack:8", "no encoding"),
    ],
)
def test_mistakes(command, cause):
    assert cause in refusal(*command.split())


def test_rules_stay_with_their_space():
    with pytest.raises(lonas.LonasError, match="deepest is a rule of the stack space"):
        lonas.search(deepest=2)
    with pytest.raises(lonas.LonasError, match="Did you mean 'deepest'"):
        lonas.search(space="stack", depest=2)


def test_a_run_of_a_space_that_is_gone_says_so(site):
    lonas.search(out="run", **SEARCH | {"generations": 1})
    sys.path.remove(str(site))
    registry._installed.cache_clear()
    message = refusal("show", "run")
    assert "Unknown space 'stack'" in message and "damaged" not in message
