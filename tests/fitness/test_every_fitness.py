"""What holds of every fitness. A new one is tested here without being named."""

import json
import math
import pickle
import sys

import pytest

import lonas
from lonas.data.sources import load_data
from lonas.fitness import kinds, registry
from lonas.fitness.base import Aim
from lonas.fitness.own import own_fitness
from lonas.scoring.catalogue import K_N, RIDGE, SIGNALS
from lonas.searching import scorer
from lonas.settings.fields import Settings
from tests.support import as_json, invoke, state_of, stop_at

SMALL = {
    "space": "lean",
    "max_flash": "12kB",
    "max_ram": "12kB",
    "target": "cortex-m4",
    "max_latency": 20,
    "population": 5,
    "generations": 1,
    "screen": 1,
}
SMALL |= {"batch_size": 10, "draws": 1, "finalists": 2, "final_draws": 1, "threads": 1, "device": "cpu"}
NEW_FITNESS = """
from lonas.evolution.ranking import Ranking
from lonas.fitness.base import Fitness

class Labels(Fitness):
    def labelled_batch(self, batch_size, classes):
        return 3 * classes

    def score(self, trial):
        return {"fewest": float(trial.labels.bincount().min())}

def fitnesses():
    return [Labels("by-labels", Ranking(("fewest",)))]
"""


def loss(module, images, labels):
    return module(images).log_softmax(1).gather(1, labels[:, None]).mean()


@pytest.fixture(params=[*registry.known_fitnesses(), loss], ids=lambda each: getattr(each, "__name__", each))
def argument(request):
    return request.param


def test_it_scores_alike_after_travelling_and_being_stored(argument, monkeypatch):
    fitness = (own_fitness(argument) or registry.fitness_named(argument)).aimed(Aim(images=1e5))
    again = (own_fitness(argument) or registry.fitness_named(argument)).restored(
        json.loads(json.dumps(fitness.state))
    )
    again = pickle.loads(pickle.dumps(again.for_workers())).on_a_worker()
    if not {*SIGNALS, RIDGE} & set(fitness.scores):
        monkeypatch.delattr(scorer, "score_network")
    jobs = (
        scorer.ScoringJob.create(Settings(**SMALL), load_data("digits"), each) for each in (fitness, again)
    )
    first, second = (
        scorer.Scorer(job, scorer.choose_device("cpu"))(scorer.Scoring("lean:conv8_res8", range(2)))
        for job in jobs
    )
    assert (
        first == second
        and set(first[0]) == set(fitness.scores)
        and all(map(math.isfinite, first[0].values()))
    )
    assert (K_N in fitness.scores) == (argument in ("ntk", "blend"))


def test_its_search_resumes_exactly_and_is_shown(argument):
    whole = lonas.search(out="whole", fitness=argument, **SMALL)
    with stop_at("Search", 3), pytest.raises(KeyboardInterrupt):
        lonas.search(out="broken", fitness=argument, **SMALL)
    lonas.resume("broken", fitness=argument)
    assert state_of("broken") == state_of("whole") and whole.best.genome in invoke("show", "whole").stdout
    record = as_json("show", "whole")
    assert record["best"]["fitness"] == max(each["fitness"] for each in record["finalists"])


def test_a_new_fitness_is_one_file(tmp_path, monkeypatch):
    (tmp_path / "by_labels.py").write_text(NEW_FITNESS)
    monkeypatch.setattr(kinds, "__path__", [*kinds.__path__, str(tmp_path)])
    monkeypatch.setattr(registry, "_declarations", registry._declarations.__wrapped__)
    try:
        assert lonas.search(out="run", fitness="By_Labels", **SMALL).best.scores == {"fewest": 3}
        assert "fewest" in invoke("show", "run", "--csv").stdout and "Saved" in invoke("report", "run").stdout
    finally:
        del sys.modules[f"{kinds.__name__}.by_labels"]
