"""A new cost or signal is one declaration."""

import csv
import json
import subprocess
import sys

SCRIPT = """
from lonas.costs.kinds import COSTS, Cost
from lonas.scoring.catalogue import SIGNALS, Need, Signal

COSTS["depth"] = Cost("depth", "blocks", "blocks", lambda space, genome: len(space.describe(genome).blocks))
SIGNALS["trace"] = Signal("trace", Need.KERNEL, lambda s: s.kernel.trace().item(), higher_is_better=False)

import contextlib, sys
from lonas.cli.main import app

flags = "--max-depth 3 --pareto-cost depth --fitness trace --out run".split()
commands = {"text": ["search", "--config", sys.argv[1], *flags], "report": ["report", "run"]}
for name, command in (commands | {kind: ["show", "run", f"--{kind}"] for kind in ("json", "csv")}).items():
    with open(name, "w") as file, contextlib.redirect_stdout(file):
        assert not app(command, standalone_mode=False)
"""


def test_they_are_then_a_limit_a_pareto_cost_a_fitness_and_columns(tmp_path, config):
    subprocess.run([sys.executable, "-c", SCRIPT, config], check=True)
    record = json.loads((tmp_path / "json").read_text())
    for each in record["history"]:
        assert each["depth"] == 2 + each["genome"].count("_") <= 3 and each["fitness"] == -each["trace"]
    assert record["front"][0]["depth"] == 2
    assert {"depth", "trace"} <= set(next(csv.reader((tmp_path / "csv").read_text().splitlines())))
    assert all(
        word in (tmp_path / name).read_text()
        for word in ("depth", "trace")
        for name in ("text", "run/report.html")
    )
