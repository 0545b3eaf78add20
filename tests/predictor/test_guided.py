import copy
from functools import partial
from pathlib import Path

import pytest

from lonas.predictor import guided
from lonas.predictor.fit import fit
from lonas.predictor.guided import Strategy, TableSpace, search_table
from lonas.runtime.seeds import derive_seed
from lonas.spaces.nasbench201.cell import all_cells
from lonas.spaces.nasbench201.encoding import NB201
from tests.support import as_json, invoke, refusal

CELLS = list(map(str, all_cells()))
SPACE = TableSpace(NB201, CELLS, set(CELLS))


def accuracy(arch):
    return 10 * arch.count("nor_conv_3x3") + derive_seed(arch) % 1000 / 1000


@pytest.fixture(autouse=True)
def _short_fits(monkeypatch):
    monkeypatch.setattr(guided, "fit", partial(fit, epochs=30))


@pytest.mark.parametrize("method", ["npenas", "npenas-fixed", "evolution", "random"])
def test_each_score_costs_one_query_and_a_search_resumes(method):
    asked, saved, strategy = [], [], Strategy(method=method, queries=35)

    def query(arch):
        asked.append(arch)
        return accuracy(arch)

    end = search_table(SPACE, query, strategy, on_change=lambda state: saved.append(copy.deepcopy(state)))
    assert asked == [each.genome for each in end.history] and len(set(asked)) == 35
    assert search_table(SPACE, accuracy, strategy, state=saved[len(saved) // 2]) == end


def test_regularised_evolution_removes_the_oldest():
    history = search_table(SPACE, accuracy, Strategy(method="evolution", queries=40)).history
    assert [each.removed for each in history] == [*range(1, 31), *[None] * 10]


def test_the_predictor_guides_and_the_fixed_variant_stops_refitting(monkeypatch):
    sizes = []
    monkeypatch.setattr(guided, "fit", lambda *given: sizes.append(len(given[1])) or fit(*given, epochs=30))
    history = search_table(SPACE, accuracy, Strategy(method="npenas-fixed", queries=80)).history
    assert sizes == [10, 20, 30, 40, 50]
    assert max(accuracy(each.genome) for each in history) >= 60


def write_table(test_accuracy=accuracy):
    rows = "".join(f"{arch},{accuracy(arch)},{test_accuracy(arch)}\n" for arch in CELLS[::97])
    Path("t.csv").write_text(f"arch,c10_valid,c10_test\n{rows}")


def test_the_commands_from_pretraining_to_search():
    write_table()
    invoke("predictor", "pretrain", "t.csv", "--epochs", 3, "--out", "encoder")
    invoke("predictor", "fit", "t.csv", "--encoder", "encoder", "--out", "predictor")
    ranked = as_json("predictor", "rank", "predictor", "t.csv")
    assert accuracy(ranked[0]["arch"]) > 30 > 1 > accuracy(ranked[-1]["arch"])
    search = ["predictor", "search", "t.csv", "--encoder", "encoder", "--queries", 20]
    first = as_json(*search, "--out", "search.json")
    assert as_json(*search, "--out", "search.json") == first
    assert "other settings" in refusal(*search, "--out", "search.json", "--seed", 1)
    write_table(lambda arch: -accuracy(arch))
    second = as_json(*search)
    assert second["history"] == first["history"]
    assert second["best"]["c10_test"] == -first["best"]["c10_test"]
    assert "use --score c10_valid" in refusal(*search, "--score", "c10_test")
    assert "more than the 162" in refusal("predictor", "search", "t.csv", "--queries", 200)

    Path("reg.csv").write_text("genome,score\n8-4-2-1,1\n8-8-2-1,2\n")
    assert "pre-trained on nasbench201" in refusal(
        "predictor", "fit", "reg.csv", "--encoder", "encoder", "--out", "p"
    )
    assert "predicts nasbench201" in refusal("predictor", "rank", "predictor", "reg.csv")
    assert "not a lonas predictor" in refusal("predictor", "fit", "reg.csv", "--out", "encoder")
