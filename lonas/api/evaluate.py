"""A saved model's accuracy."""

import logging
from pathlib import Path

import torch

from lonas.api.loading import announced, quietly_read, recognised
from lonas.data.dataset import Split
from lonas.data.names import BUILTIN, canonical_name, data_folder
from lonas.data.sources import own_rows
from lonas.data.split_names import TEST, TRAIN, VALIDATION
from lonas.deploy.exported import read_model_or_export
from lonas.errors import LonasError
from lonas.hardware import choose_device
from lonas.store.settings import DataSettings
from lonas.training.evaluation import predicted_labels, tally
from lonas.training.model_card import ModelCard
from lonas.training.summary import Evaluation
from lonas.validation import validated

logger = logging.getLogger(__name__)

OTHER_DATA = "This is not the data that the model was trained on. Check that no test image trained it."


def evaluate(
    model: str | Path,
    dataset: str | Path | None = None,
    *,
    data_dir: str | Path | None = None,
    skip_damaged: bool | None = None,
    device: str = "auto",
) -> Evaluation:
    """Measure a saved model, or an exported file in its own runtime.

    Use the model's own test split, or of other data its test split, or all of it if it has none.
    """
    classifier, card = read_model_or_export(model)
    settings = data_settings_of(card, dataset, data_dir, skip_damaged)
    classes, split = _test_images(settings, card)
    if strangers := [name for name in classes if name not in card.classes]:
        raise LonasError(
            f"{settings.dataset} has classes that the model does not know: {', '.join(strangers[:10])}."
        )
    if (channels := split.pixels.shape[1]) != card.network.channels:
        raise LonasError(
            f"{settings.dataset} has {channels} channels, and the model {card.network.channels}."
        )
    truth = torch.tensor([card.classes.index(name) for name in classes])[split.labels]
    return tally(card.classes, truth, predicted_labels(classifier, split, choose_device(device)))


def data_settings_of(
    card: ModelCard, dataset: str | Path | None, data_dir: str | Path | None, skip_damaged: bool | None = None
) -> DataSettings:
    if not (dataset or card.dataset):
        raise LonasError("This file has no record beside it that names its data set. Give --dataset.")
    values = {
        "dataset": canonical_name(str(dataset or card.dataset)),
        "data_dir": data_dir or (card.data_dir if card.data_dir and Path(card.data_dir).is_dir() else None),
        "image_size": card.network.image_size,
        "skip_damaged": skip_damaged or card.skip_damaged,
    }
    return validated(DataSettings, values)


def _test_images(settings: DataSettings, card: ModelCard) -> tuple[list[str], Split]:
    if settings.dataset in (*BUILTIN, card.dataset):
        data = announced(quietly_read(settings, card.reading))
        if data.fingerprint != card.data_fingerprint:
            logger.warning(OTHER_DATA)
        return data.classes, data.test
    if moved := recognised(settings, card.reading, [card.data_fingerprint]):
        return announced(moved).classes, moved.test
    folder = data_folder(settings.data_dir)
    rows = own_rows(
        Path(settings.dataset), settings.image_size, folder, settings.skip_damaged, card.reading, card.classes
    )
    for notice in (*rows.notices, OTHER_DATA):
        logger.warning("%s", notice)
    for name in (TEST, TRAIN, VALIDATION):
        if split := rows.split(name):
            return rows.classes, split
    raise LonasError(f"{settings.dataset} has no readable image.")
