"""One training, from its job to the model and the summary in its folder."""

import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

from lonas.data.augment.transforms import normalise
from lonas.data.dataset import ImageData
from lonas.data.dedup.seen_images import NO_HASHES, SeenImages
from lonas.data.reading import LABELLING
from lonas.errors import LonasError
from lonas.loading import examples_of
from lonas.model.assessment import assessed
from lonas.model.decision import fold_temperature
from lonas.model.file import Classifier, read_model, save_model
from lonas.model.thresholds import fitted_thresholds, hashes_of, held_out_logits
from lonas.network.channels import equalise_ranges
from lonas.network.rounding import round_weights
from lonas.runs.assessment import Mistake
from lonas.runs.job import STATE_FILES, TrainingJob, TrainingState
from lonas.runs.model_card import MODEL_FILE, ModelCard
from lonas.runs.run import place_for_earlier
from lonas.runs.summary import SUMMARY_FILE, Rung, TeacherCheck, TrainingSummary
from lonas.runs.thresholds import Thresholds
from lonas.storage.tensor_files import read_header, stated_checksum
from lonas.training.calibration import fitted_temperature
from lonas.training.held_out import recall_of
from lonas.training.loop import Pace, Trainer
from lonas.training.older import gives_the_accuracy
from lonas.training.task import Task

logger = logging.getLogger(__name__)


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
    task: Task,
    job: TrainingJob,
    rungs: Sequence[Rung] = (),
    check: TeacherCheck | None = None,
    pace: Pace | None = None,
    doubts: Sequence[Mistake] = (),
) -> TrainingSummary:
    """Return the stored summary if this job has been trained already."""
    data, settings, folder, device, start = task.data, task.settings, task.folder, task.device, task.start
    if summary := task.finished_summary(job):
        require_its_model(summary, data, folder, device)
        return summary
    if not start:
        _require_the_same_donor(job, folder)
    logger.info("Training %s on %s for %d epochs (%s).", job.genome, data.name, job.recipe.epochs, device)
    calibrates = data.reading.suits_boards and data.held_out is None
    trainer = Trainer(job, data, device, task.training.compile, start=start, calibrates=calibrates)
    network, mean = trainer.train(folder, pace=pace), job.network.taken_off(data.mean)
    origin = task.weights(job.genome).origin
    equalises = origin.is_pretrained or bool(task.weight_steps)
    pixels = examples_of(data, job.seed, True).pixels if equalises else data.train.images(torch.arange(2))
    some = normalise(torch.as_tensor(pixels, device=device), mean, data.std)
    if equalises:
        equalise_ranges(network, some)
    if task.weight_steps:  # Most of rounding's error is a shift of each channel, which BN takes up.
        round_weights(network, data.std, task.weight_steps)
        trainer.measure_statistics(network, job.recipe.epochs)
    temperature = next((each.temperature for each in trainer.curve if each.temperature), None)
    held_out, logits = data.held_out or data.train.subset(torch.arange(0)), None
    if held_out:
        classifier = Classifier(network, data.classes, data.image_size, mean, data.std)
        logits = held_out_logits(classifier, held_out, job.recipe.camera, device)
        temperature = fitted_temperature(logits, held_out.labels)
    if temperature and not fold_temperature(network, temperature, some[:2]):
        temperature = None
    thresholds = Thresholds(known=0 if job.recipe.outliers else None)
    if logits is not None:
        recall, rejects = recall_of(data, job.recall), bool(job.recipe.outliers)
        thresholds = fitted_thresholds(logits / (temperature or 1), held_out.labels, rejects, recall)
    card = ModelCard(
        genome=job.genome,
        network=job.network,
        classes=data.classes,
        mean=mean,
        std=data.std,
        dataset=settings.dataset,
        data_dir=settings.data_dir,
        skip_damaged=settings.skip_damaged,
        data_fingerprint=data.fingerprint,
        data_rules=data.rules,
        pixel_range=data.pixel_range,
        aspects=data.aspects,
        origin=origin,
        augmentations=job.augmentations,
        thresholds=thresholds,
        held_out=hashes_of(held_out) if held_out else [],
        **{name: getattr(settings, name) for name in LABELLING},
    )
    _set_aside_earlier_model(folder)
    # Built-in data can be read again, and would be most of a small model's file.
    own = data.train.hashes if data.read_again else None
    if own is not None and held_out.hashes is not None and held_out is not data.validation:
        own = np.concatenate([own, held_out.hashes])  # They set the thresholds, so they cannot test them.
    save_model(
        folder / MODEL_FILE, network, card, SeenImages(NO_HASHES if own is None else own, data.already_seen)
    )
    # The accuracy is that of the file, as anyone who loads it will find.
    summary = TrainingSummary(
        **dict(assessed(read_model(folder)[0], data, device, temperature, only_as_stored=task.is_fit)),
        job=job.identity,
        genome=job.genome,
        dataset=data.name,
        recipe=job.recipe.name,
        curve=trainer.curve,
        heats=list(rungs),
        teacher=check,
        augmentations=job.augmentations,
        harmful_augmentations=data.harmful_augmentations,
        held_out=len(held_out),
        doubtful_labels=list(doubts),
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
