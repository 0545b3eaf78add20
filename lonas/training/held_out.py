"""The labelled images that never train, so that they can set a model's temperature and thresholds."""

import unicodedata
from contextlib import suppress
from dataclasses import replace

import torch
from torch import Tensor

from lonas.data.dataset import ImageData, Split
from lonas.data.dedup.seen_images import NO_HASHES
from lonas.data.readers.scale import Array
from lonas.data.splits import hold_out, hold_out_groups, seen_in
from lonas.errors import LonasError, unknown, visible
from lonas.model.initial import InitialModel
from lonas.model.thresholds import hashes_of, images_needed
from lonas.settings.recipe import parse_recall

SHARE, FEWEST_IMAGES, MOST_IMAGES = 0.08, 20, 250
# No class gives more than about this share, so one with under eight images gives none.
LARGEST_SHARE = 0.125
# Of the class that --recall names, where that is more than its target needs.
RECALL_SHARE = 0.2


def held_out_of(split: Split, share: float, seen: Array = NO_HASHES) -> Split:
    """Empty if no class has two distinct images."""
    with suppress(LonasError):
        if split.groups is None:
            return hold_out(split, share, "calibration")[1]
        return hold_out_groups(split, share, "calibration", seen)[1]
    return split.subset(torch.arange(0))


def recall_of(data: ImageData, setting: str | None) -> tuple[int, float] | None:
    """The class and the target of `--recall`."""
    if setting is None:
        return None
    name, target = parse_recall(setting)
    folded = [unicodedata.normalize("NFC", each).casefold() for each in (name, *data.classes)]
    if name not in data.classes and folded[1:].count(folded[0]) != 1:
        raise unknown("class for --recall", name, data.classes)
    return data.classes.index(name) if name in data.classes else folded[1:].index(folded[0]), target


def _groups(split: Split) -> Tensor:
    return split.rows if split.groups is None else split.groups


def _groups_of_class(split: Split, label: int) -> Tensor:
    return _groups(split)[split.labels == label].unique()


def _usual_groups(fresh: Split, already: int) -> Tensor:
    """Enough of `fresh` to make up the hold-out, which has so many images already."""
    spare = fresh.subset(LARGEST_SHARE * fresh.labels.bincount()[fresh.labels] >= 1)
    wanted = min(MOST_IMAGES, max(FEWEST_IMAGES - already, SHARE * len(fresh)))
    groups = _groups(spare and held_out_of(spare, min(LARGEST_SHARE, wanted / len(spare))))
    # Each class gives an image, and there may be very many classes.
    return groups[:: max(1, len(groups) // MOST_IMAGES)]


def _groups_for_recall(data: ImageData, fresh: Split, carried: Split, label: int, target: float) -> Tensor:
    """Enough of that class's images to support the target. Half of the fresh ones must be left to train."""
    own, already, needed = (
        _groups_of_class(fresh, label),
        len(_groups_of_class(carried, label)),
        images_needed(target),
    )
    if (most := already + len(own) // 2) < needed:
        lower = f", or ask for {100 * most // (most + 1)}%" * bool(most)
        new = " that are new to --init's model" * bool(len(data.already_seen))
        raise LonasError(
            f"A recall of {target:g}% needs {2 * (needed - already)} distinct training images of "
            f"{visible(data.classes[label])}{new}: half to train, and half to set the threshold. "
            f"There are {len(own)}. Add more{lower}."
        )
    count = max(needed - already, min(MOST_IMAGES, round(RECALL_SHARE * len(own))))
    return own[torch.randperm(len(own), generator=torch.Generator().manual_seed(0))[:count]]


def with_images_held_out(data: ImageData, recall: str | None, start: InitialModel | None) -> ImageData:
    """Validation images serve, if there are enough. Otherwise some training images stop training.

    Those that an earlier model held out stay so, and most of those that are new to it train.
    """
    train, validation, target = data.train, data.validation, recall_of(data, recall)
    if validation and (
        not target or len(_groups_of_class(validation, target[0])) >= images_needed(target[1])
    ):
        return replace(data, held_out=validation)
    earlier = set(start.card.held_out if start else ())
    is_carried = torch.tensor(
        [each in earlier for each in hashes_of(train)] if earlier else [False] * len(train)
    )
    carried, fresh = train.subset(is_carried), train.subset(~is_carried & ~seen_in(train, data.already_seen))
    groups = _usual_groups(fresh, len(carried))
    if target:
        groups = groups[~torch.isin(groups, _groups_of_class(fresh, target[0]))]
        groups = torch.cat([groups, _groups_for_recall(data, fresh, carried, *target)])
    is_held = torch.isin(_groups(train), torch.cat([groups, _groups(carried)]))
    return replace(data, train=train.subset(~is_held), held_out=train.subset(is_held))


def require_recall(data: ImageData, recall: str | None, start: InitialModel | None) -> None:
    """Refuse, before any time is spent, a recall that the images cannot support."""
    if recall:
        with_images_held_out(data, recall, start)
