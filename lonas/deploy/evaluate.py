"""A saved model's accuracy."""

import logging
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from lonas.data.dataset import ImageData, Split
from lonas.data.dedup.seen_images import NO_HASHES, SeenImages, exact_only
from lonas.data.names import BUILTIN, data_folder
from lonas.data.older import ThirdReading
from lonas.data.readers.scale import Array
from lonas.data.readers.split_names import TEST, TRAIN, VALIDATION
from lonas.data.reading import LABELLING, Reading
from lonas.data.sources import own_rows
from lonas.data.splits import seen_in
from lonas.deploy.exported import read_model_or_export
from lonas.errors import LonasError, a_few
from lonas.loading import announced, quietly_read, reading_for, recognised
from lonas.model.evaluation import measured
from lonas.model.training_data import UNKNOWN_TRAINING, data_settings_of, trained_on
from lonas.runs.evaluation import Evaluation
from lonas.runs.model_card import ModelCard
from lonas.runtime.hardware import choose_device
from lonas.settings.fields import DataSettings
from lonas.validation import validated, without_none

logger = logging.getLogger(__name__)


def evaluate(
    model: str | Path,
    dataset: str | Path | None = None,
    *,
    data_dir: str | Path | None = None,
    skip_damaged: bool | None = None,
    label_column: str | None = None,
    name_pattern: str | None = None,
    keep_all_classes: bool | None = None,
    near_copies: bool | None = None,
    group_column: str | None = None,
    device: str = "auto",
) -> Evaluation:
    """Measure a saved model, or an exported file in its own runtime.

    Use the model's own test split, or of other data its test split, or all of it if it has none. Images that
    the model trained on are left out, and so are classes that it does not know.
    """
    labelling = without_none(label_column=label_column, name_pattern=name_pattern, group_column=group_column)
    labelling |= without_none(keep_all_classes=keep_all_classes, near_copies=near_copies)
    classifier, card = read_model_or_export(model)
    settings = data_settings_of(card, dataset, data_dir, skip_damaged)
    asks_for_its_own = all(getattr(settings, name) == value for name, value in labelling.items())
    own = _own_data(Path(model), settings, card, classifier.seen_images) if asks_for_its_own else None
    if own:
        classes, split = announced(own).classes, own.test
    else:
        classes, split = _unseen_images(settings, labelling, card, trained_on(card, classifier.seen_images))
    return _on_known_classes(classifier, card, classes, split, card.classes, choose_device(device))


def evaluate_together(
    models: Sequence[Path],
    dataset: str | Path,
    *,
    data_dir: str | None = None,
    skip_damaged: bool | None = None,
    device: str = "auto",
    **labelling: Any,
) -> list[Evaluation]:
    """On the same images: those of the classes that all of them know, and that none of them trained on."""
    loaded = [read_model_or_export(each) for each in models]
    hashes = [trained_on(card, classifier.seen_images) for classifier, card in loaded]
    if any(each is None for each in hashes):
        logger.warning(UNKNOWN_TRAINING)
    seen = np.concatenate([NO_HASHES, *(each for each in hashes if each is not None)])
    shared = [
        name
        for _, card in loaded[:1]
        for name in card.classes
        if all(name in each[1].classes for each in loaded)
    ]
    results = []
    for classifier, card in loaded:
        settings = data_settings_of(card, dataset, data_dir, skip_damaged)
        # One model's rules and settings choose the images, and each sees them at its own size.
        chooser = loaded[0][1].model_copy(
            update=card.model_dump(include={"pixel_range", "aspects"}) | {"network": card.network}
        )
        settings = settings.model_copy(update=chooser.model_dump(include=set(LABELLING)))
        classes, split = _unseen_images(settings, labelling, chooser, seen)
        results.append(_on_known_classes(classifier, card, classes, split, shared, choose_device(device)))
    return results


def _on_known_classes(
    classifier: nn.Module,
    card: ModelCard,
    classes: list[str],
    split: Split,
    known: list[str],
    device: torch.device,
) -> Evaluation:
    numbers = {name: card.classes.index(name) for name in known}
    truth = torch.tensor([numbers.get(name, -1) for name in classes])[split.labels]
    if (unknown := truth < 0).any():
        names = a_few([classes[label] for label in split.labels[unknown].unique().tolist()], 10)
        if unknown.all():
            raise LonasError(f"These images are all of classes that the model does not know: {names}.")
        logger.warning(
            "Leaving out %d images of classes that the model does not know: %s.", unknown.sum(), names
        )
    return measured(classifier, card.classes, replace(split, labels=truth).subset(~unknown), device)


def unseen(split: Split, seen: Array | None, whole: Split | None = None) -> Split:
    """Leave out the images that a model trained on, with their relatives in the `whole` data, and say so."""
    if seen is None:
        logger.warning(UNKNOWN_TRAINING)
        return split
    whole = whole or split
    if (stale := torch.isin(split.rows, whole.rows[seen_in(whole, seen)])).any():
        logger.warning(
            "Leaving out %s of %s images: the model trained on them, or on their duplicates.",
            f"{int(stale.sum()):,}",
            f"{len(split):,}",
        )
    return split.subset(~stale)


def _own_data(
    model: Path, settings: DataSettings, card: ModelCard, seen_images: SeenImages
) -> ImageData | None:
    folder = model if model.is_dir() else model.parent
    return recognised(settings, card.reading, [card.data_fingerprint], seen_images.inherited, folder)


def _unseen_images(
    settings: DataSettings, labelling: dict[str, Any], card: ModelCard, seen: Array | None
) -> tuple[list[str], Split]:
    is_own_place = settings.dataset == card.dataset
    # How the model's own folder is labelled says nothing of another.
    forgotten = {} if is_own_place else dict.fromkeys(("label_column", "name_pattern", "group_column"))
    settings = validated(DataSettings, settings.model_dump() | forgotten | labelling)
    if settings.dataset in BUILTIN or (seen is None and is_own_place):
        # With no record of what trained the model, its hold-out is the best guess.
        data = announced(quietly_read(settings, card.reading))
        return data.classes, data.test if settings.dataset in BUILTIN else unseen(data.test, seen)
    # A model of 0.3 takes the same pixels as today's, and only its split needed the older rules.
    reading = Reading(**asdict(card.reading)) if card.data_rules == ThirdReading.rules else card.reading
    rows = own_rows(
        Path(settings.dataset),
        settings.image_size,
        data_folder(settings.data_dir),
        settings.skip_damaged,
        reading_for(settings, reading),
        known_classes=card.classes,
    )
    for notice in rows.notices:
        logger.warning("%s", notice)
    if not (split := next(filter(None, map(rows.split, (TEST, TRAIN, VALIDATION))), None)):
        raise LonasError(f"{settings.dataset} has no readable image.")
    if seen is not None and not settings.near_copies:
        seen = exact_only(seen)
    others = rows.subset([row for row, each in enumerate(rows.splits) if each])
    if not (fresh := unseen(split, seen, others)):
        raise LonasError(f"The model trained on every image of {settings.dataset}, so none can measure it.")
    return rows.classes, fresh
