"""Train a found genome."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from lonas.api.scorer import network_spec
from lonas.api.setup import data_of, located
from lonas.data.dataset import ImageData
from lonas.errors import LonasError, unknown
from lonas.evolution.summary import pareto_front
from lonas.files import sole_writer
from lonas.hardware import choose_device
from lonas.outcome import SUMMARY_FILE, TrainingSummary
from lonas.seeds import derive_seed
from lonas.space.genome import Genome
from lonas.space.layout import buildable_cost
from lonas.store.config import checked, gather
from lonas.store.run import (
    RUNS,
    Checkpoint,
    default_folder,
    names_a_genome,
    quoted,
    read_checkpoint,
    run_folder,
)
from lonas.store.settings import DataSettings, Settings
from lonas.training.evaluation import predicted_labels, tally
from lonas.training.loop import Trainer, TrainingJob
from lonas.training.mistakes import some_mistakes
from lonas.training.model_file import MODEL_FILE, ModelCard, read_model, save_model
from lonas.training.race import Heat, race
from lonas.training.recipe import Recipe, recipe_values

logger = logging.getLogger(__name__)

RETRAIN_SETTINGS = (*DataSettings.model_fields, "downsample", "seed", "device")


@dataclass(frozen=True)
class TrainingResult:
    """Accuracies are in percent, on the test images, after the last epoch."""

    model_path: Path
    genome: str
    epochs: int
    test_accuracy: float
    balanced_accuracy: float
    heats: list[Heat]


def retrain(
    source: str | Path | Genome,
    epochs: int | None = None,
    out: str | Path | None = None,
    *,
    recipe: str = "standard",
    top: int = 1,
    member: int | None = None,
    batch_size: int | None = None,
    learning_rate: float | None = None,
    compile: bool | None = None,
    preset: str | None = None,
    config: str | Path | None = None,
    **settings: Any,
) -> TrainingResult:
    """Train a genome, or a run's best, and save the model. The same call carries on after a stop.

    `top` races a run's fittest first, and `member` takes one of those that `show` lists. The other keywords
    are the data settings, `downsample`, `seed` and `device`; a run's own are the defaults.
    """
    for name in settings:
        if name not in RETRAIN_SETTINGS:
            raise unknown("setting for retrain", name, RETRAIN_SETTINGS)
    given = gather(preset, config, settings)
    checked(Settings, given)
    given = {name: value for name, value in given.items() if name in RETRAIN_SETTINGS}
    if isinstance(source, Genome) or names_a_genome(source):
        if top != 1 or member is not None:
            raise LonasError("--top and --member choose from a run, and this is a single genome.")
        genomes, chosen = [str(Genome.parse(str(source)))], located(checked(Settings, given))
        name = default_folder(chosen.dataset, chosen.seed).name
        folder = RUNS / f"{name}-genome-{derive_seed(genomes[0]) % 16**6:06x}"
    else:
        folder, checkpoint = run_folder(source), read_checkpoint(source)
        genomes, chosen = (
            _entrants(checkpoint, folder, top, member),
            _run_settings(checkpoint.settings, given),
        )
        if chosen.dataset != checkpoint.settings.dataset:
            folder /= default_folder(chosen.dataset, chosen.seed).name
        elif member is not None:
            folder /= f"member-{member}"
    device, data = choose_device(chosen.device), data_of(chosen)
    changes = {"epochs": epochs, "batch_size": batch_size, "learning_rate": learning_rate}
    values = recipe_values(recipe, data.epochs, len(data.train))
    schedule = checked(Recipe, values | {name: value for name, value in changes.items() if value is not None})
    spec = network_spec(data, chosen)
    shared = {"network": spec, "recipe": schedule, "seed": chosen.seed, "flips": data.flips}
    jobs = [TrainingJob(genome=genome, data_fingerprint=data.fingerprint, **shared) for genome in genomes]
    for genome in genomes:
        buildable_cost(Genome.parse(genome), spec)
    folder = Path(out or folder)
    with sole_writer(folder):
        job, heats = race(jobs, data, folder, device)
        test = (_finished(job, folder) or _train(job, data, chosen, folder, device, compile)).test
    return TrainingResult(
        folder / MODEL_FILE, job.genome, schedule.epochs, test.accuracy, test.balanced_accuracy, heats
    )


def _run_settings(searched: Settings, given: dict[str, Any]) -> Settings:
    """The run's settings under the given ones. Other data gets its own image size and flips."""
    inherited = {name: getattr(searched, name) for name in RETRAIN_SETTINGS if name != "device"}
    chosen = located(checked(Settings, inherited | given))
    if chosen.dataset == searched.dataset:
        return chosen
    return located(checked(Settings, inherited | {"image_size": None, "flips": None} | given))


def _entrants(checkpoint: Checkpoint, folder: Path, top: int, member: int | None) -> list[str]:
    settings = checkpoint.settings
    if settings.space != "reg":
        raise LonasError(
            f"{folder} searched {settings.space}, whose cells are for judging searches, not retraining."
        )
    if not checkpoint.state.finished:
        raise LonasError(
            f"The search in {folder} is not finished. Finish it with: lonas resume {quoted(folder)}"
        )
    ranked = checkpoint.standings
    if member is None:
        if not 1 <= top <= len(ranked):
            raise LonasError(f"--top {top} is out of range: the population has {len(ranked)} genomes.")
        return [candidate.genome for candidate in ranked[:top]]
    if top != 1:
        raise LonasError("Give --top or --member, not both.")
    listed = pareto_front(checkpoint.state, settings.ranking, settings.pareto) if settings.pareto else ranked
    if not 1 <= member <= len(listed):
        raise LonasError(f"--member {member} is out of range: the run has members 1 to {len(listed)}.")
    return [listed[member - 1].genome]


def _finished(job: TrainingJob, folder: Path) -> TrainingSummary | None:
    if (folder / SUMMARY_FILE).exists() and (folder / MODEL_FILE).exists():
        summary = TrainingSummary.read(folder / SUMMARY_FILE)
        return summary if summary.job == job.identity else None
    return None


def _train(
    job: TrainingJob,
    data: ImageData,
    settings: Settings,
    folder: Path,
    device: torch.device,
    compiled: bool | None,
) -> TrainingSummary:
    logger.info("Training %s on %s for %d epochs (%s).", job.genome, data.name, job.recipe.epochs, device)
    trainer = Trainer(job, data, device, compiled)
    network = trainer.train(folder)
    card = ModelCard(
        genome=job.genome,
        network=job.network,
        classes=data.classes,
        mean=data.mean,
        std=data.std,
        dataset=settings.dataset,
        data_dir=settings.data_dir,
        skip_damaged=settings.skip_damaged,
        data_fingerprint=data.fingerprint,
    )
    _set_aside_earlier_model(folder)
    save_model(folder / MODEL_FILE, network, card)
    # The accuracy is that of the file, as anyone who loads it will find.
    predicted = predicted_labels(read_model(folder)[0], data.test, device)
    summary = TrainingSummary(
        job=job.identity,
        genome=job.genome,
        dataset=data.name,
        recipe=job.recipe.name,
        curve=trainer.curve,
        test=tally(data.classes, data.test.labels, predicted),
        mistakes=some_mistakes(data, predicted),
    )
    summary.write(folder / SUMMARY_FILE)
    (folder / job.state_name).unlink()
    return summary


def _set_aside_earlier_model(folder: Path) -> None:
    if not (folder / MODEL_FILE).exists():
        return
    number = 1
    while (kept := folder / f"earlier-{number}").exists():
        number += 1
    kept.mkdir()
    for name in (SUMMARY_FILE, MODEL_FILE):
        if (folder / name).exists():
            (folder / name).rename(kept / name)
    logger.info("The earlier model is now in %s.", kept)
