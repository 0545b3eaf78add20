import random
import shutil

import numpy as np
import pytest
import torch

import lonas
from lonas.runs.run import read_checkpoint
from lonas.runtime.hardware import using_threads
from lonas.searching import scorer
from lonas.spaces.reg.space import RegSpace
from lonas.workers.process import ProcessWorker
from tests.support import GENOME, TINY, invoke, picture, state_of, write_classes


def test_a_seed_repeats_a_search_and_leaves_the_callers_generators_alone(unbroken):
    before = random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()
    result = lonas.search(**TINY)
    assert (random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()) == before
    assert result.folder.as_posix() == "results/runs/digits-seed0"
    assert state_of(result.folder) == state_of(unbroken)
    assert result.best == min(state_of(unbroken).finalists, key=lambda each: each.scores["ntk_condition"])
    assert lonas.search(**TINY, seed=1).history != result.history


def test_extending_keeps_the_history_and_adds_rounds_of_stage_three(run, unbroken):
    earlier = [each.genome for each in state_of(unbroken).history]
    history = lonas.resume(run, generations=10).history
    assert [each.genome for each in history[: len(earlier)]] == earlier
    assert len(history) == len(earlier) + 4 * 3
    assert read_checkpoint(run).settings.stage_ends == (2, 4)
    with pytest.raises(lonas.LonasError, match="already has 10"):
        lonas.resume(run, generations=8)


def test_the_paper_preset_scores_exactly_and_only_once():
    chosen = {name: value for name, value in TINY.items() if name not in ("finalists", "draws")}
    checkpoint = read_checkpoint(lonas.search(preset="paper", **chosen | {"generations": 0}).folder)
    settings = checkpoint.settings
    assert (settings.ntk, settings.draws, settings.limits["max_params"]) == ("exact", 10, None)
    assert checkpoint.network.downsample == "pool"
    assert not checkpoint.state.finalists and len(checkpoint.standings) == 6


def test_resume_notices_changed_data_and_follows_moved_data(tmp_path):
    photos = write_classes(tmp_path / "photos")
    run = lonas.search(photos, **TINY).folder
    moved = shutil.move(photos, tmp_path / "moved")
    assert len(lonas.resume(run, 7, dataset=moved).history) == 23
    picture((99, 99, 99), 0).save(moved / "red" / "0.png")
    with pytest.raises(lonas.LonasError, match="data has changed"):
        lonas.resume(run, 8)
    assert state_of(run).finished


def test_test_images_take_no_part(tmp_path):
    histories = []
    for seed in (1, 2):
        root = tmp_path / f"photos{seed}"
        write_classes(root / "train")
        write_classes(root / "test", seed=seed)
        histories.append(lonas.search(root, **TINY).history)
    assert histories[0] == histories[1]


@pytest.mark.parametrize(
    ("result", "reason"),
    [(float("inf"), "singular kernel"), (float("nan"), "ntk_condition is NaN"), (None, "out of memory")],
)
def test_a_failure_is_stored_with_its_reason_and_the_search_goes_on(monkeypatch, result, reason):
    real, calls = scorer.score_network, []

    def second_fails(*arguments, **options):
        calls.append(1)
        if len(calls) == 2 or (result is None and len(calls) == TINY["population"] + 1):
            return {"ntk_condition": result or torch.empty(2**60, dtype=torch.uint8)}
        return real(*arguments, **options)

    monkeypatch.setattr("lonas.searching.evaluators.SECONDS_BEFORE_RETRY", 0)
    monkeypatch.setattr(scorer, "score_network", second_fails)
    state = state_of(lonas.search(**TINY).folder)
    assert state.finished
    assert (state.history[1].scores, state.history[1].failure) == (None, reason)


def test_a_latency_limit_holds_and_each_genome_is_timed_once(monkeypatch):
    timed = []

    def by_blocks(genome, *_):
        timed.append(genome)
        return 2.0 + genome.count("_")

    monkeypatch.setattr("lonas.searching.search.measure_latency", by_blocks)
    run = lonas.search(**TINY, max_latency=3, max_params=9000).folder
    history = lonas.resume(run, 8).history
    assert all(each.genome.count("_") <= 1 and each.params <= 9000 for each in history)
    assert sorted(timed) == sorted(read_checkpoint(run).latencies)
    assert any(genome.count("_") == 2 for genome in timed)
    monkeypatch.setattr("lonas.searching.latency_limit.TIMINGS_PER_SAMPLE", 5)
    with pytest.raises(lonas.LonasError, match="the fastest took"):
        lonas.search(**TINY, max_latency=1, seed=1)


def test_a_screened_search_resumes_exactly_and_differs_from_the_plain_one(unbroken):
    settings = TINY | {"screen": 5, "stage_ends": (2, 4)}
    whole = lonas.search(out="whole", **settings).history
    lonas.search(out="parts", **settings | {"generations": 4})
    assert lonas.resume("parts", 6).history == whole
    assert len(whole) == len(state_of(unbroken).history) and whole != state_of(unbroken).history


def test_cells_are_searched_by_the_same_engine_but_not_retrained():
    changes = {"space": "nasbench201", "fitness": "blend", "generations": 1, "max_params": "500k"}
    result = lonas.search(**TINY | changes)
    assert result.best.genome.startswith("|") and "swap" in result.best.scores
    assert all(each.params <= 500_000 for each in result.history)
    with pytest.raises(lonas.LonasError, match="not retraining"):
        lonas.retrain(result.folder)


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_the_callers_mode_and_threads_make_no_difference(unbroken, mode):
    with using_threads(3), mode():
        run = lonas.search(**TINY).folder
        assert torch.get_num_threads() == 3
        with using_threads(1):
            assert lonas.retrain(run, 3, recipe="fast").test_accuracy > 80
        assert not torch.is_grad_enabled()
    assert state_of(run) == state_of(unbroken)


def test_no_more_workers_start_than_there_are_genomes(monkeypatch):
    started, real = [], ProcessWorker.start
    monkeypatch.setattr(ProcessWorker, "start", lambda own: started.append(own) or real(own))
    invoke("score", GENOME, "--workers", 8, "--draws", 1)
    assert len(started) == 1


def test_a_large_population_is_refused_after_few_samples(monkeypatch):
    samples, real = [], RegSpace.sample
    monkeypatch.setattr(RegSpace, "sample", lambda *given: samples.append(1) or real(*given))
    with pytest.raises(lonas.LonasError, match="This one should"):
        lonas.search(**TINY | {"population": 5000, "max_params": 100})
    assert len(samples) < 400
