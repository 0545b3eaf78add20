"""A saved model's own data, and which images it has trained on."""

import logging
from pathlib import Path

import numpy as np

from lonas.data.dedup.seen_images import NO_HASHES, SeenImages
from lonas.data.names import BUILTIN, canonical_name, data_folder
from lonas.data.readers.builtin import needs_download
from lonas.data.readers.scale import Array
from lonas.data.reading import LABELLING
from lonas.data.splits import with_groups
from lonas.errors import LonasError
from lonas.loading import recognised
from lonas.model.initial import InitialModel
from lonas.runs.model_card import ModelCard
from lonas.settings.fields import DataSettings, Settings
from lonas.validation import validated

logger = logging.getLogger(__name__)

UNKNOWN_TRAINING = (
    "The model has no record of its training images, and they are no longer as they were. Any of them among "
    "the test images will flatter the accuracy."
)


def data_settings_of(
    card: ModelCard,
    dataset: str | Path | None = None,
    data_dir: str | Path | None = None,
    skip_damaged: bool | None = None,
) -> DataSettings:
    if not (dataset or card.dataset):
        raise LonasError("This file has no record beside it that names its data set. Give --dataset.")
    values = {
        "dataset": canonical_name(str(dataset or card.dataset)),
        "data_dir": data_dir or (card.data_dir if card.data_dir and Path(card.data_dir).is_dir() else None),
        "image_size": card.network.image_size,
        "augment": "none",  # Nothing trains on it, so there is nothing to decide.
        "skip_damaged": skip_damaged or card.skip_damaged,
        **card.model_dump(include=set(LABELLING)),
    }
    return validated(DataSettings, values)


def trained_on(card: ModelCard, seen_images: SeenImages) -> Array | None:
    """Hashes of its images. For built-in data and older models, they come from the data if it is there."""
    if len(seen_images.own):
        return np.concatenate(seen_images)
    if card.dataset not in BUILTIN and not (card.dataset and Path(card.dataset).exists()):
        return None
    settings = data_settings_of(card)
    if needs_download(settings.dataset, data_folder(settings.data_dir)):
        return None
    data = recognised(settings, card.reading, [card.data_fingerprint], seen_images.inherited)
    hashes = data and with_groups(data.train).hashes
    return None if hashes is None else np.concatenate([hashes, seen_images.inherited])


def suited_to(start: InitialModel | None, settings: Settings) -> tuple[Settings, Array]:
    """Return the settings with the channels of `--init`'s model, and the hashes of what it trained on."""
    if not start or settings.dataset in BUILTIN:
        return settings, NO_HASHES
    if (hashes := trained_on(start.card, start.seen_images)) is None:
        logger.warning(UNKNOWN_TRAINING)
    channels = settings.channels or start.card.network.channels
    return settings.model_copy(update={"channels": channels}), NO_HASHES if hashes is None else hashes
