"""A saved model's accuracy."""

import logging
from pathlib import Path

import torch

from lonas.api.loading import data_of
from lonas.data.names import canonical_name
from lonas.errors import LonasError
from lonas.hardware import choose_device
from lonas.store.settings import DataSettings
from lonas.training.evaluation import predicted_labels, tally
from lonas.training.model_file import read_model
from lonas.training.summary import Evaluation

logger = logging.getLogger(__name__)


def evaluate(
    model: str | Path,
    dataset: str | Path | None = None,
    *,
    data_dir: str | Path | None = None,
    skip_damaged: bool | None = None,
    device: str = "auto",
) -> Evaluation:
    """Measure a saved model.

    Use the model's own test split, or of other data its test split, or all of it if it has none.
    """
    classifier, card = read_model(model)
    settings = DataSettings(
        dataset=str(dataset or card.dataset),
        data_dir=str(data_dir)
        if data_dir
        else (card.data_dir if card.data_dir and Path(card.data_dir).is_dir() else None),
        image_size=card.network.image_size,
        skip_damaged=skip_damaged or card.skip_damaged,
    )
    data = data_of(settings)
    if strangers := [name for name in data.classes if name not in card.classes]:
        raise LonasError(
            f"{data.name} has classes that the model does not know: {', '.join(strangers[:10])}."
        )
    if data.channels != card.network.channels:
        raise LonasError(f"{data.name} has {data.channels} channels, and the model {card.network.channels}.")
    split = data.test
    if data.fingerprint != card.data_fingerprint:
        if data.unsplit and canonical_name(settings.dataset) != card.dataset:
            split = data.unsplit
        logger.warning(
            "This is not the data that the model was trained on. Check that no test image trained it."
        )
    truth = torch.tensor([card.classes.index(name) for name in data.classes])[split.labels]
    return tally(card.classes, truth, predicted_labels(classifier, split, choose_device(device)))
