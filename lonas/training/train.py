"""One training, from its job to the model and the summary in its folder."""

import logging
from dataclasses import replace
from pathlib import Path

import torch

from lonas.data.augment import normalise
from lonas.data.colours import colour_tells
from lonas.data.dataset import ImageData
from lonas.data.reading import LABELLING
from lonas.data.traces import NO_TRACES, Memory
from lonas.errors import LonasError
from lonas.loading import examples_of, network_spec
from lonas.model.assessment import assessed
from lonas.model.file import read_model, save_model
from lonas.model.start import Start
from lonas.network.channels import equalise_ranges
from lonas.progress import rough_duration
from lonas.runs.job import STATE_FILES, TrainingJob, TrainingState
from lonas.runs.model_card import MODEL_FILE, ModelCard
from lonas.runs.run import place_for_earlier
from lonas.runs.summary import SUMMARY_FILE, Heat, TeacherCheck, TrainingSummary
from lonas.settings.fields import DataSettings, Settings
from lonas.settings.recipe import (
    AUTO,
    FEWEST_AUGMENTED_EPOCHS_BY_COLOUR,
    INHERITED,
    MOST_IMITATING_PARAMS,
    Recipe,
    TrainingSettings,
    automatic_recipe,
    for_fine_tuning,
    recipe_for,
)
from lonas.spaces.registry import space_of
from lonas.tensor_files import read_header, stated_checksum
from lonas.training.calibration import divide_logits
from lonas.training.estimate import full_size_epochs, seconds_per_image
from lonas.training.loop import Pace, Trainer, weights_of
from lonas.training.older import gives_the_accuracy

logger = logging.getLogger(__name__)

LONG_SECONDS = 3600


def _for_a_part(recipe: Recipe, params: int, data: ImageData) -> Recipe:
    is_long = recipe.epochs >= FEWEST_AUGMENTED_EPOCHS_BY_COLOUR
    augments = recipe.trivial_augment and (is_long or not colour_tells(data))
    return recipe.model_copy(
        update={"trivial_augment": augments, "imitates_donor": params <= MOST_IMITATING_PARAMS}
    )


def job_for(
    genome: str, data: ImageData, settings: Settings, training: TrainingSettings, start: Start | None = None
) -> TrainingJob:
    spec = start.adapted(network_spec(data, settings)) if start else network_spec(data, settings)
    params = (space := space_of(genome, spec)).cost(genome)["params"]
    origin = (start or space.weights(genome)).origin
    if not origin.donor:  # It races against those that have one.
        spec = replace(spec, donor=None)
    if training.recipe == AUTO:
        epochs = training.epochs or data.epochs
        name = automatic_recipe(epochs, data.image_size, data.native_size, params / len(data.train))
        training = training.model_copy(
            update={"recipe": INHERITED if origin.donor else name, "epochs": epochs}
        )
    recipe = recipe_for(training, data.epochs, len(data.train))
    if is_inherited := recipe.name == INHERITED and bool(origin.donor):
        recipe = _for_a_part(recipe, params, data)
    if origin.digest and not training.learning_rate:
        recipe = for_fine_tuning(recipe, params if is_inherited or origin.kind == "donor" else 0)
    return TrainingJob(
        genome=genome,
        network=spec,
        recipe=recipe,
        seed=settings.seed,
        flips=data.flips,
        data_fingerprint=data.fingerprint,
        init=origin.digest,
    )


def foretell_long_training(jobs: list[TrainingJob], data: ImageData, device: torch.device) -> None:
    """Before anything is compiled or raced, say how long a long training is, and how long `fast` would be."""
    recipe, fast = jobs[0].recipe, recipe_for(TrainingSettings(recipe="fast"), data.epochs, len(data.train))
    # A race costs about one more training.
    per_epoch = min(2, len(jobs)) * len(data.train) * seconds_per_image(jobs[0], device)
    seconds, by_fast = (per_epoch * full_size_epochs(each, data.image_size) for each in (recipe, fast))
    if seconds > LONG_SECONDS:
        notice = f"This will take about {rough_duration(seconds)}."
        if by_fast < seconds / 2:
            notice += (
                f" --recipe fast, with its {fast.epochs} epochs, would take about {rough_duration(by_fast)}."
            )
        logger.info(notice)


def finished_summary(job: TrainingJob, folder: Path) -> TrainingSummary | None:
    if (folder / SUMMARY_FILE).exists() and (folder / MODEL_FILE).exists():
        summary = TrainingSummary.read(folder / SUMMARY_FILE)
        return summary if summary.job == job.identity else None
    return None


def require_its_model(summary: TrainingSummary, data: ImageData, folder: Path, device: torch.device) -> None:
    """A finished training's accuracy stands only for the model that it was measured on."""
    classifier, card = read_model(folder)
    is_same = stated_checksum(folder / MODEL_FILE, ModelCard) == summary.model_checksum
    is_same = is_same and (card.genome, card.data_fingerprint) == (summary.genome, data.fingerprint)
    if is_same and summary.model_checksum is None:
        is_same = gives_the_accuracy(classifier, summary, data, device)
    if not is_same:
        raise LonasError(
            f"{folder / MODEL_FILE} is not the model that this training saved: it was replaced or damaged. "
            "Restore that one, or move this one away to train again."
        )


def _require_the_same_donor(job: TrainingJob, folder: Path) -> None:
    """The donor's digest is a part of the job, so with a changed one the training would silently restart."""
    for path in folder.glob(STATE_FILES) if job.init else ():
        begun = read_header(path, TrainingState).job
        is_same_but_for_it = begun.model_copy(update={"init": job.init}).identity == job.identity
        if is_same_but_for_it and begun.network.donor == job.network.donor and begun.init != job.init:
            raise LonasError(
                f"The donor {job.network.donor} has changed since this training began. Restore it, or "
                f"delete {path} to start again."
            )


def train_and_save(
    job: TrainingJob,
    data: ImageData,
    settings: DataSettings,
    folder: Path,
    device: torch.device,
    compiled: bool | None,
    heats: list[Heat],
    check: TeacherCheck | None = None,
    start: Start | None = None,
    pace: Pace | None = None,
) -> TrainingSummary:
    """Unless that is done already."""
    if summary := finished_summary(job, folder):
        require_its_model(summary, data, folder, device)
        return summary
    if not start:
        _require_the_same_donor(job, folder)
    logger.info("Training %s on %s for %d epochs (%s).", job.genome, data.name, job.recipe.epochs, device)
    trainer = Trainer(job, data, device, compiled, start=start, calibrates=data.reading.suits_boards)
    network = trainer.train(folder, pace=pace)
    temperature = next((each.temperature for each in trainer.curve if each.temperature), None)
    has_donor = bool(job.network.donor)
    pixels = examples_of(data, job.seed, True).pixels if has_donor else data.train.images(torch.arange(2))
    some = normalise(torch.as_tensor(pixels, device=device), job.network.taken_off(data.mean), data.std)
    if has_donor:
        equalise_ranges(network, some)
    if temperature and not divide_logits(network, temperature, some[:2]):
        temperature = None
    card = ModelCard(
        genome=job.genome,
        network=job.network,
        classes=data.classes,
        mean=job.network.taken_off(data.mean),
        std=data.std,
        dataset=settings.dataset,
        data_dir=settings.data_dir,
        skip_damaged=settings.skip_damaged,
        data_fingerprint=data.fingerprint,
        data_rules=data.rules,
        pixel_range=data.pixel_range,
        aspects=data.aspects,
        origin=weights_of(job, start).origin,
        **{name: getattr(settings, name) for name in LABELLING},
    )
    _set_aside_earlier_model(folder)
    # Built-in data can be read again, and would be most of a small model's file.
    own = data.train.traces if data.read_again else None
    save_model(folder / MODEL_FILE, network, card, Memory(NO_TRACES if own is None else own, data.inherited))
    # The accuracy is that of the file, as anyone who loads it will find.
    summary = TrainingSummary(
        **dict(assessed(read_model(folder)[0], data, device, temperature)),
        job=job.identity,
        genome=job.genome,
        dataset=data.name,
        recipe=job.recipe.name,
        curve=trainer.curve,
        heats=heats,
        teacher=check,
        model_checksum=stated_checksum(folder / MODEL_FILE, ModelCard),
    )
    summary.write(folder / SUMMARY_FILE)
    (folder / job.state_name).unlink()
    return summary


def _set_aside_earlier_model(folder: Path) -> None:
    if not (folder / MODEL_FILE).exists():
        return
    (kept := place_for_earlier(folder)).mkdir()
    for name in (SUMMARY_FILE, MODEL_FILE):
        if (folder / name).exists():
            (folder / name).rename(kept / name)
    logger.info("The earlier model is now in %s.", kept)
