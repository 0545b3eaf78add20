"""A saved model's labels for image files."""

import logging
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from lonas.data.readers.images import Pixels, damage_notices, decode_all, notices_of
from lonas.data.readers.tree import read_tree
from lonas.errors import LonasError
from lonas.model.decision import decide
from lonas.model.evaluation import images_at_once, logits_in_batches
from lonas.runs.model_card import ModelCard

logger = logging.getLogger(__name__)


class Prediction(NamedTuple):
    file: str
    label: str
    probability: float
    top: dict[str, float]
    """The likeliest labels with their probabilities, likeliest first, bar a class that --recall favours."""
    known: bool | None
    """False if the image is of none of the classes. None if the model cannot say."""


def _files_of(source: Path) -> list[Path]:
    if not source.exists():
        raise LonasError(f"{source} does not exist.")
    files = read_tree(source).all_images() if source.is_dir() else [source]
    if not files:
        raise LonasError(f"{source} holds no images.")
    return files


def label_files(
    classifier: nn.Module,
    card: ModelCard,
    sources: Sequence[Path],
    top: int,
    device: torch.device,
    skip_damaged: bool,
) -> list[Prediction]:
    files = [path for source in sources for path in _files_of(source)]
    damaged: dict[Path, str] = {}
    notes: dict[str, list[int]] = {}

    def batches() -> Iterator[Tensor]:
        batch: list[Pixels] = []
        for row, image in enumerate(decode_all(files, card.network.image_size, card.reading, "Predict")):
            if isinstance(image, str):
                damaged[files[row]] = image
                continue
            for note in image.notes:
                notes.setdefault(note, []).append(row)
            assert image.pixels is not None
            batch.append(image.pixels)
            if len(batch) == images_at_once(card.network.image_size, device):
                yield torch.from_numpy(np.stack(batch))
                batch = []
        if batch:
            yield torch.from_numpy(np.stack(batch))

    answers: list[tuple[dict[str, float], bool | None]] = []
    for logits in logits_in_batches(classifier, batches(), device):
        labels, probabilities, known = decide(logits, top, card.thresholds)
        for row in range(len(logits)):
            names = [card.classes[label] for label in labels[row]]
            likeliest = dict(zip(names, probabilities[row].tolist(), strict=True))
            answers.append((likeliest, None if known is None else bool(known[row])))
    for notice in (*damage_notices(damaged, skip_damaged), *notices_of(notes, files)):
        logger.warning("%s", notice)
    readable = (path for path in files if path not in damaged)
    return [
        Prediction(str(path), *next(iter(likeliest.items())), likeliest, is_known)
        for path, (likeliest, is_known) in zip(readable, answers, strict=True)
    ]
