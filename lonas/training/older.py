"""What lets the trainings that earlier releases began, or finished, be found again."""

from dataclasses import replace
from pathlib import Path

import torch
from torch import nn

from lonas.data.dataset import ImageData
from lonas.data.older import FirstReading, SecondReading, ThirdReading, reading_by
from lonas.data.readers.scale import Array
from lonas.data.reading import RULES
from lonas.loading import announced, recognised
from lonas.model.evaluation import measured
from lonas.runs.summary import TrainingSummary
from lonas.runs.trainings import data_used_in, trainings_in
from lonas.settings.fields import DataSettings
from lonas.settings.recipe import TrainingSettings

# By how much other hardware's rounding may move an accuracy.
ROUNDING_POINTS = 0.2


def data_by_older_rules(settings: DataSettings, folder: Path, already_seen: Array) -> ImageData | None:
    """Data that the folder's work was on keeps the rules that read it then."""
    used = data_used_in(folder)
    for rules in range(1, RULES):
        fingerprints = (each for each in used if used[each] == rules)
        if data := recognised(settings, reading_by(rules), fingerprints, already_seen):
            return announced(data)
    return None


def default_recipe_of_its_day(data: ImageData, has_init: bool, is_timed: bool) -> str | None:
    """Work of an earlier release keeps the default that it had, so that the same command carries on."""
    if has_init:
        return "fast" if data.rules < RULES and not is_timed else None
    return "standard" if data.rules <= SecondReading.rules else None


def as_augmented_before(data: ImageData, settings: DataSettings) -> list[ImageData]:
    """The data as it is, and with each choice of flips and TrivialAugment that 0.3 could have made."""
    if data.rules != ThirdReading.rules or data.named_augmentations is not None:
        return [data]
    harms: list[dict[str, float]] = [{}, {"turn": 1, "colour": 1}]
    return [data] + [
        replace(data, flips=flips, harmful_augmentations=harmful)
        for flips in ((True, False) if settings.flips is None else (settings.flips,))
        for harmful in harms
    ]


def has_member_in(folder: Path, genome: str) -> bool:
    """On other data, 0.1 trained every member of a run in one folder."""
    is_first = FirstReading.rules in data_used_in(folder).values()
    return is_first and genome in (each.genome for each in trainings_in(folder))


def races_as_run_before(settings: TrainingSettings) -> list[TrainingSettings]:
    """Before 0.3 a hand design needed no lead in `retrain`'s race, and in 0.1 its heats took no flags."""
    return [settings, TrainingSettings(recipe="standard")]


def gives_the_accuracy(
    classifier: nn.Module, summary: TrainingSummary, data: ImageData, device: torch.device
) -> bool:
    """For the files of 0.1, which have no checksum."""
    again = measured(classifier, data.classes, data.test, device)
    return abs(again.accuracy - summary.test.accuracy) <= max(ROUNDING_POINTS, 101 / len(data.test))
