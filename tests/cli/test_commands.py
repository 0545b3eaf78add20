import csv
import re
import subprocess
import sys

import pytest
import torch

from tests.support import GENOME, as_json, invoke, refusal, state_of


def test_search_ends_with_the_winner_and_the_next_command(config):
    output = invoke("search", "--config", config, "--dataset", "Digits").stdout
    best = as_json("show")["best"]
    assert f"Best genome: {best['genome']}\n{best['params']:,} parameters, {best['macs']:,} MACs" in output
    assert "(one-pass)" in output
    assert output.endswith("Next: lonas retrain results/runs/digits-seed0\n")
    assert invoke("resume").stdout == output


def test_search_never_overwrites(run, config):
    before = (run / "checkpoint.json").read_bytes()
    assert f"lonas resume {run}" in refusal("search", "--config", config, "--out", run)
    assert (run / "checkpoint.json").read_bytes() == before


def test_score_repeats_a_searchs_scores_and_ranks_them(run, config):
    known = state_of(run).history[:3]
    records = as_json("score", *(each.genome for each in known), "--config", config, "--latency")
    for record, each in zip(records, known, strict=True):
        assert (record["genome"], record["params"], record["macs"]) == (each.genome, each.params, each.macs)
        assert record["ntk_condition"] == each.scores["ntk_condition"]
        assert record["latency_ms"] > 0
    assert [each["rank"] for each in sorted(records, key=lambda each: each["ntk_condition"])] == [1, 2, 3]


def test_show_gives_the_history_as_json_and_csv(run):
    expected = [(each.genome, each.generation) for each in state_of(run).history]
    assert [(each["genome"], each["generation"]) for each in as_json("show", run)["history"]] == expected
    rows = csv.DictReader(invoke("show", run, "--csv").stdout.splitlines())
    assert [(row["genome"], int(row["generation"])) for row in rows] == expected


def test_show_describes_a_genome():
    assert [block["output"] for block in as_json("show", GENOME)["blocks"]] == [
        [16, 16, 16],
        [32, 16, 16],
        [32, 8, 8],
    ]
    assert "length 10" in invoke("show", GENOME).stdout


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("search --dataset cifar1O", "Did you mean 'cifar10'"),
        ("search --dataset ./nowhere", "does not exist"),
        ("search --fitness blnd", "Did you mean 'blend'"),
        ("search --preset papr", "Did you mean 'paper'"),
        ("search --population 3", "smaller than the tournament"),
        ("search --max-params lots", "not a whole count"),
        ("search --device tpu", "Unknown device"),
        ("search --config missing.toml", "Cannot read missing.toml"),
        ("search --ray nonsense", "HOST:PORT"),
        ("score 8-4-2-1_8-4", "unit 1, block 2"),
        ("show 8-4-2-1+8-x-1-1", "unit 2, block 1"),
        ("show 9999-9999-1-1", "limit"),
        ("resume", "no run"),
        ("resume nowhere", "not a run"),
        ("retrain run --top 7", "the population has 6"),
        ("retrain run --epochs 0", "epochs"),
        ("retrain run --recipe strnog", "Did you mean 'strong'"),
        ("evaluate run", "lonas retrain"),
        ("evaluate run/checkpoint.json", "not a safetensors file"),
    ],
)
def test_mistakes_exit_with_their_cause(run, tmp_path, command, cause):
    assert cause in refusal(*command.split())
    assert not list(tmp_path.glob("results/runs/*/checkpoint.json"))


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine with no GPU")
def test_cuda_without_a_gpu():
    assert "finds none" in refusal("search", "--device", "cuda")


@pytest.mark.parametrize("budget", ["--max-params 1k", "--max-macs 10", "--min-params 20k --max-params 2k"])
def test_an_impossible_budget_is_answered_with_one_that_works(config, budget):
    offered = re.search("This one does: (.*)", refusal("search", "--config", config, *budget.split()))[1]
    invoke("search", "--config", config, "--generations", 0, *offered.split())


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda text: text[: len(text) // 2], "truncated"),
        (lambda text: text.replace('"format_version":1', '"format_version":99'), "newer format"),
        (lambda text: text.replace('"params":', '"x":'), "damaged at 'state.history.0.params'"),
        (lambda text: "[]", "not a lonas search file"),
    ],
)
@pytest.mark.parametrize("command", ["show", "resume", "retrain", "report"])
def test_a_bad_checkpoint_is_named_and_left_alone(run, command, damage, cause):
    path = run / "checkpoint.json"
    path.write_text(damaged := damage(path.read_text()))
    assert cause in refusal(command, run)
    assert path.read_text() == damaged


@pytest.mark.parametrize("command", ["--help", "show run", "show run --json", f"encode {GENOME}"])
def test_light_commands_do_not_import_torch(run, command):
    arguments = [sys.executable, "-X", "importtime", "-m", "lonas", *command.split()]
    imports = subprocess.run(arguments, capture_output=True, text=True, check=True).stderr
    assert "lonas.cli.main" in imports and not re.search(r"\| +torch\b", imports)


def test_version():
    assert invoke("--version").stdout == "lonas 0.3.0\n"


def test_a_budget_below_the_rules_names_min_product():
    assert "--min-product" in refusal("search", "--max-params", "20k", "--population", 5)


def test_show_describes_a_cell():
    cell = "|none~0|+|none~0|none~1|+|skip_connect~0|none~1|none~2|"
    assert as_json("show", cell)["blocks"][3] == {"from": 0, "to": 3, "operation": "skip_connect"}


def test_onnx_runtime_is_told_to_stay_quiet_before_it_loads(monkeypatch):
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY")
    script = "import lonas, os, sys; assert os.environ['ORT_DISABLE_TELEMETRY'] == '1'\n"
    script += "assert 'onnxruntime' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], check=True)
