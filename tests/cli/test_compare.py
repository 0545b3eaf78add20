import lonas
from lonas.report.comparison import best_by_scorings
from lonas.runs.run import read_checkpoint
from tests.support import GENOME, TINY, as_json, invoke, refusal


def test_one_table_and_one_plot(run, tmp_path):
    trained = lonas.retrain(run, 1)
    other = lonas.search(out="_a $b^$", **TINY, fitness="macs", max_macs="120k")
    lone = lonas.retrain(GENOME, 1, "lone")
    rows = as_json("compare", run, other.folder, "lone", "--out", "plot.svg")
    assert [(row["fitness"], row["genome"], row["test_accuracy"]) for row in rows] == [
        ("ntk", trained.genome, trained.test_accuracy),
        ("macs", other.best.genome, None),
        (None, GENOME, lone.test_accuracy),
    ]
    assert (rows[1]["budget"]["max_macs"], rows[1]["macs"]) == (120_000, other.best.macs)
    assert "_a $b^$" in (tmp_path / "plot.svg").read_text()
    assert "--max-params 2M --max-macs 120k" in invoke("compare", run, other.folder).stdout
    assert (tmp_path / "results/runs/compare.png").read_bytes().startswith(b"\x89PNG")
    assert ".png" in refusal("compare", run, "--out", run / "checkpoint.json")


def test_the_plot_is_of_the_best_so_far(unbroken):
    checkpoint = read_checkpoint(unbroken)
    conditions = [each.scores["ntk_condition"] for each in checkpoint.state.history]
    assert best_by_scorings([checkpoint]) == [[-min(conditions[: n + 1]) for n in range(len(conditions))]]
