import lonas
from lonas.report.comparison import best_by_scorings
from lonas.runs.run import read_checkpoint
from tests.support import GENOME, TINY, as_json, invoke, refusal, write_scenes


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


def test_models_of_different_test_images_are_called_so_and_can_be_measured_on_the_same(tmp_path):
    lonas.retrain("lean:conv4", 1, "first", dataset=write_scenes(tmp_path / "set"), image_size=8)
    lonas.retrain("lean:conv4", 1, "twin", dataset="set", image_size=12, channels=1)
    assert "Warning" not in invoke("compare", "first", "twin").stderr
    write_scenes(tmp_path / "set", 10, first=20)
    lonas.retrain("lean:conv4", 1, "second", dataset="set", image_size=8)
    assert "different images" in invoke("compare", "first", "second").stderr
    write_scenes(tmp_path / "set", 3, first=40)
    rows = as_json("compare", "first", "twin", "second", "--dataset", "set")
    assert len({row["test_set"] for row in rows}) == 1 and 6 <= rows[0]["test_images"] <= 14
