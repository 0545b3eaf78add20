"""A saved model's accuracy."""

import logging
from dataclasses import replace
from pathlib import Path

import torch

from lonas.data.dataset import Split
from lonas.data.names import BUILTIN, data_folder
from lonas.data.scale import Array
from lonas.data.sources import own_rows
from lonas.data.split_names import TEST, TRAIN, VALIDATION
from lonas.data.splits import seen_in
from lonas.data.traces import Memory
from lonas.deploy.exported import read_model_or_export
from lonas.errors import LonasError, a_few
from lonas.hardware import choose_device
from lonas.loading import announced, quietly_read, reading_for, recognised
from lonas.model.evaluation import measured
from lonas.model.remembering import UNKNOWN_TRAINING, data_settings_of, trained_on
from lonas.runs.model_card import ModelCard
from lonas.runs.summary import Evaluation
from lonas.settings.fields import DataSettings

logger = logging.getLogger(__name__)


def evaluate(
    model: str | Path,
    dataset: str | Path | None = None,
    *,
    data_dir: str | Path | None = None,
    skip_damaged: bool | None = None,
    label_column: str | None = None,
    device: str = "auto",
) -> Evaluation:
    """Measure a saved model, or an exported file in its own runtime.

    Use the model's own test split, or of other data its test split, or all of it if it has none. Images that
    the model trained on are left out.
    """
    classifier, card = read_model_or_export(model)
    settings = data_settings_of(card, dataset, data_dir, skip_damaged)
    classes, split = _test_images(settings, card, classifier.memory, label_column)
    if strangers := [name for name in classes if name not in card.classes]:
        raise LonasError(
            f"{settings.dataset} has classes that the model does not know: {a_few(strangers, 10)}."
        )
    truth = torch.tensor([card.classes.index(name) for name in classes])[split.labels]
    return measured(classifier, card.classes, replace(split, labels=truth), choose_device(device))


def unseen(split: Split, seen: Array | None) -> Split:
    """Leave out the images that a model trained on, and say so."""
    if seen is None:
        logger.warning(UNKNOWN_TRAINING)
        return split
    if (stale := seen_in(split, seen)).any():
        logger.warning(
            "Leaving out %s of %s images: the model trained on them, or on their copies.",
            f"{int(stale.sum()):,}",
            f"{len(split):,}",
        )
    return split.subset(~stale)


def _test_images(
    settings: DataSettings, card: ModelCard, memory: Memory, label_column: str | None
) -> tuple[list[str], Split]:
    if settings.dataset in BUILTIN:
        data = announced(quietly_read(settings, card.reading))
        return data.classes, data.test
    if not label_column and (
        own := recognised(settings, card.reading, [card.data_fingerprint], memory.inherited)
    ):
        return announced(own).classes, own.test
    seen, is_own_place = trained_on(card, memory), settings.dataset == card.dataset
    if label_column or not is_own_place:
        settings = settings.model_copy(update={"label_column": label_column})
    if seen is None and is_own_place:  # Most of it trained the model, so its hold-out is the best guess.
        data = announced(quietly_read(settings, card.reading))
        return data.classes, unseen(data.test, seen)
    path, folder, reading = (
        Path(settings.dataset),
        data_folder(settings.data_dir),
        reading_for(settings, card.reading),
    )
    rows = own_rows(
        path, settings.image_size, folder, settings.skip_damaged, reading, known_classes=card.classes
    )
    for notice in rows.notices:
        logger.warning("%s", notice)
    logger.info("This is not the data that the model was trained on, or it has changed since.")
    if not (split := next(filter(None, map(rows.split, (TEST, TRAIN, VALIDATION))), None)):
        raise LonasError(f"{settings.dataset} has no readable image.")
    if not (fresh := unseen(split, seen)):
        raise LonasError(f"The model trained on every image of {settings.dataset}, so none can measure it.")
    return rows.classes, fresh
