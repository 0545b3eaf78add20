"""From settings to the data and the space of a run."""

from typing import Any

from lonas.cells.nb201 import Space201
from lonas.data.dataset import ImageData
from lonas.data.names import canonical_name, data_folder
from lonas.data.sources import load_data
from lonas.evolution.spaces import BudgetedSpace
from lonas.space.layout import NetworkSpec
from lonas.space.reg import RegSpace
from lonas.store.config import checked
from lonas.store.settings import DataSettings, Settings


def changed(settings: Settings, **changes: Any) -> Settings:
    return checked(Settings, {**dict(settings), **changes})


def located(settings: Settings) -> Settings:
    """Name the data in a way that holds from any working directory."""
    return changed(
        settings,
        dataset=canonical_name(settings.dataset),
        data_dir=str(data_folder(settings.data_dir).absolute()),
    )


def data_of(settings: DataSettings) -> ImageData:
    return load_data(
        settings.dataset, settings.data_dir, settings.image_size, settings.flips, settings.skip_damaged
    )


def space_of(settings: Settings, spec: NetworkSpec) -> BudgetedSpace:
    if settings.space == "nasbench201":
        return Space201(settings.budget, spec.channels, spec.image_size, spec.num_classes)
    return RegSpace(settings, spec, settings.budget)
