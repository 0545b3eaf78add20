"""A saved model's labels for image files."""

import logging
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from lonas.data.images import Pixels, damage_error, decode_all
from lonas.data.listing import images_under
from lonas.errors import LonasError
from lonas.training.evaluation import images_at_once, probabilities
from lonas.training.model_file import read_model

logger = logging.getLogger(__name__)


class Prediction(NamedTuple):
    file: str
    label: str
    probability: float
    top: dict[str, float]
    """The likeliest labels with their probabilities, likeliest first."""


def _files_of(source: Path) -> list[Path]:
    if not source.exists():
        raise LonasError(f"{source} does not exist.")
    files = images_under(source) if source.is_dir() else [source]
    if not files:
        raise LonasError(f"{source} holds no images.")
    return files


def label_files(
    model: Path, sources: Sequence[Path], top: int, device: torch.device, skip_damaged: bool
) -> list[Prediction]:
    classifier, card = read_model(model)
    files = [path for source in sources for path in _files_of(source)]
    damaged: dict[Path, str] = {}

    def batches() -> Iterator[Tensor]:
        batch: list[Pixels] = []
        decoded = decode_all(files, card.network.image_size, card.network.channels, "Predict")
        for path, pixels in zip(files, decoded, strict=True):
            if isinstance(pixels, str):
                damaged[path] = pixels
                continue
            batch.append(pixels)
            if len(batch) == images_at_once(card.network.image_size, device):
                yield torch.from_numpy(np.stack(batch))
                batch = []
        if batch:
            yield torch.from_numpy(np.stack(batch))

    likeliest = [
        {card.classes[label]: probability for probability, label in zip(values, labels, strict=True)}
        for batch in probabilities(classifier, batches(), device)
        for values, labels in zip(
            *(part[:, :top].tolist() for part in batch.sort(descending=True, stable=True)), strict=True
        )
    ]
    if damaged and not skip_damaged:
        raise damage_error(damaged)
    for path, cause in damaged.items():
        logger.warning("Skipping %s: %s.", path, cause)
    readable = (path for path in files if path not in damaged)
    return [
        Prediction(str(path), *next(iter(labels.items())), labels)
        for path, labels in zip(readable, likeliest, strict=True)
    ]
