import shutil

import pytest
import torch

import lonas
from lonas.data.sources import load_data
from lonas.runs.job import _IMPLIED
from lonas.settings.recipe import Recipe
from lonas.training import successive_halving
from lonas.training.batches import epoch_batches
from lonas.training.muon import orthogonalised
from tests.support import (
    COLOURS,
    FIXTURES,
    GENOME,
    as_json,
    invoke,
    job_for,
    stop_at,
    tiny_config,
    write_classes,
)


@pytest.mark.parametrize("shape", [(8, 72), (72, 8), (1, 9)])
def test_orthogonalising_keeps_the_singular_vectors_and_evens_out_the_values(shape):
    matrix = torch.randn(shape, generator=torch.Generator().manual_seed(0)).double()
    left, _, right = torch.linalg.svd(matrix, full_matrices=False)
    skewed = left * torch.linspace(1, 0.1, min(shape)) @ right
    values = left.T @ orthogonalised(1e3 * skewed[None])[0] @ right.T
    assert torch.allclose(values, values.diag().diag(), atol=1e-9)
    assert values.diag().min() > 0.6 and values.max() < 1.3
    assert not orthogonalised(torch.zeros(1, *shape)).any()


def test_fast_learns_digits_in_three_epochs():
    assert lonas.retrain("4-8-1-0_4-8-2-1", 3, "model", recipe="fast").test_accuracy > 90


def test_balance_shows_each_class_equally_and_all_of_a_rare_one(tmp_path):
    for (name, colour), count in zip(COLOURS.items(), (3, 15, 54), strict=True):
        write_classes(tmp_path / "photos/train", count, {name: colour})
    write_classes(tmp_path / "photos/test", 1, seed=1)
    data = load_data("photos")

    def seen(**settings):
        batches = epoch_batches(data, job_for(data, **settings).recipe, 0, 0, torch.device("cpu"))
        return sum(targets.sum(0) for _, targets in batches).tolist()

    assert (seen(), seen(balance=True)) == ([3, 15, 54], [24, 24, 24])


def test_weight_decay_shrinks_the_weights():
    for decay in (0, 0.05):
        invoke(
            "retrain", GENOME, "--recipe", "standard", "--epochs", 1, "--weight-decay", decay, "--out", decay
        )
    free, decayed = (lonas.load_model(name).network.stem[0].weight.norm() for name in ("0", "0.05"))
    assert decayed < 0.9 * free


def test_one_file_serves_search_score_and_retrain(tmp_path):
    config = tiny_config(tmp_path / "all.toml", generations=0, recipe="quick", epochs=2, train_batch_size=700)
    invoke("search", "--config", config, "--out", "run")
    invoke("score", GENOME, "--config", config)
    assert "Train 4/4" in invoke("retrain", GENOME, "--config", config).stderr
    assert "Train 2/2" in invoke("retrain", "run", "--epochs", 1).stderr
    record = as_json("show", "run")
    assert (record["settings"]["batch_size"], record["training"]["recipe"]) == (8, "quick")


@pytest.mark.parametrize(("recipe", "of_heats"), [("fast", "fast"), ("strong", "quick")])
def test_heats_follow_the_flags(run, monkeypatch, recipe, of_heats):
    heats, real = [], successive_halving.Trainer

    def trainer(job, data, device, compiled, start):
        heats.append((job.recipe.name, job.recipe.batch_size, job.recipe.learning_rate, compiled))
        return real(job, data, device, compiled)

    monkeypatch.setattr(successive_halving, "Trainer", trainer)
    flags = ["--no-compile", "--batch-size", 400, "--learning-rate", 0.03]
    invoke("retrain", run, "--top", 2, "--epochs", 1, "--recipe", recipe, *flags)
    assert heats == [(of_heats, 400, 0.03, False)] * 2


def test_a_training_after_heats_that_took_no_flags_is_not_raced_again(run, tmp_path):
    unflagged = lonas.retrain(run, 2, "unflagged", top=2, recipe="standard")
    with pytest.raises(KeyboardInterrupt), stop_at("Train", 4):
        lonas.retrain(unflagged.genome, 2, run, batch_size=500, recipe="standard")
    shutil.copy(tmp_path / "unflagged/race.json", run)
    log = invoke(
        "retrain", run, "--top", 2, "--epochs", 2, "--batch-size", 500, "--recipe", "standard"
    ).stderr
    assert "Carrying on after" in log and "Rung" not in log


def test_a_changed_default_changes_the_identity():
    class Later(Recipe):
        weight_decay: float = 1e-4

    job = job_for(load_data("digits"))
    later = Later(**job.recipe.model_dump(exclude={"weight_decay"}))
    assert job.model_copy(update={"recipe": later}).identity != job.identity
    # Otherwise a new field would change every stored identity.
    assert set(Recipe.model_fields) == {"name", "epochs", *_IMPLIED["recipe"]}


def test_auto_is_the_default_except_for_the_paper_and_for_older_runs(tmp_path):
    def recipe_of(*arguments):
        invoke("retrain", *arguments, "--epochs", 1, "--out", (out := tmp_path / str(len(arguments))))
        return as_json("show", out)["training"]["recipe"]

    assert recipe_of(GENOME, "--seed", 1, "--no-compile") == "fast"
    assert recipe_of(GENOME, "--preset", "paper") == recipe_of(FIXTURES / "v1/finished") == "standard"
