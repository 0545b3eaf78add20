"""The labelled images that never train, so that they can set a model's temperature and thresholds."""

import unicodedata
from contextlib import suppress
from dataclasses import replace

import torch
from torch import Tensor

from lonas.data.dataset import ImageData, Split
from lonas.data.splits import hold_out, hold_out_groups, seen_in
from lonas.errors import LonasError, unknown, visible
from lonas.model.thresholds import images_needed
from lonas.settings.recipe import parse_recall

SHARE, FEWEST_IMAGES, MOST_IMAGES = 0.08, 20, 250
# Of a small set, or one of many classes that each give an image.
LARGEST_SHARE = 0.125
# Of the class that --recall names, where that is more than its target needs.
RECALL_SHARE = 0.2


def held_out_of(data: ImageData, split: Split, share: float) -> Split:
    """Empty if no class has two distinct images."""
    with suppress(LonasError):
        if split.groups is None:
            return hold_out(split, share, "calibration")[1]
        return hold_out_groups(split, share, "calibration", data.already_seen)[1]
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


def _distinct(split: Split) -> Tensor:
    return split.rows if split.groups is None else split.groups


def _supports(split: Split, label: int, target: float) -> bool:
    return len(_distinct(split)[split.labels == label].unique()) >= images_needed(target)


def _for_recall(data: ImageData, label: int, target: float) -> Split:
    """Enough of that class's images to support the target. At least as many must be left to train."""
    own, needed = data.train.subset(data.train.labels == label), images_needed(target)
    groups = _distinct(own)[~seen_in(own, data.already_seen)].unique()
    if (most := min(len(groups), len(_distinct(own).unique()) // 2)) < needed:
        lower = f", or ask for {100 * most // (most + 1)}%" * bool(most)
        fresh = " that --init's model has not trained on" * bool(len(data.already_seen))
        raise LonasError(
            f"A recall of {target:g}% needs {2 * needed} distinct training images of "
            f"{visible(data.classes[label])}: {needed} to train, and {needed}{fresh} to set the threshold. "
            f"There are {len(groups)}. Add more{lower}."
        )
    count = max(needed, min(MOST_IMAGES, round(RECALL_SHARE * len(groups))))
    chosen = groups[torch.randperm(len(groups), generator=torch.Generator().manual_seed(0))[:count]]
    return data.train.subset(torch.isin(_distinct(data.train), chosen))


def with_images_held_out(data: ImageData, recall: str | None) -> ImageData:
    """Validation images serve, if there are any. Otherwise some training images stop training."""
    train, target = data.train, recall_of(data, recall)
    if (validation := data.validation) and (not target or _supports(validation, *target)):
        return replace(data, held_out=validation)
    held = held_out_of(data, train, min(MOST_IMAGES, max(FEWEST_IMAGES, SHARE * len(train))) / len(train))
    if len(held) > (most := min(MOST_IMAGES, max(1, int(LARGEST_SHARE * len(train))))):
        held = held.subset(torch.linspace(0, len(held) - 1, most).long())
    rows = held.rows
    if target:
        rows = torch.cat([rows[held.labels != target[0]], _for_recall(data, *target).rows])
    is_held = torch.isin(_distinct(train), _distinct(train)[torch.isin(train.rows, rows)])
    return replace(data, train=train.subset(~is_held), held_out=train.subset(is_held))


def require_recall(data: ImageData, recall: str | None) -> None:
    """Refuse, before any time is spent, a recall that the images cannot support."""
    if recall:
        with_images_held_out(data, recall)
