"""From settings to the data, and to the shape of its networks."""

import logging
import math
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace

from torch import Tensor

from lonas.data.dataset import ImageData
from lonas.data.reading import FIRST_RULES, RULES, Reading
from lonas.data.sources import load_data
from lonas.errors import LonasError
from lonas.spaces.rules import network_options
from lonas.spaces.spec import NetworkSpec
from lonas.store.settings import DataSettings, Settings

logger = logging.getLogger(__name__)

SHARPER = 2


def quietly_read(settings: DataSettings, reading: Reading) -> ImageData:
    return load_data(
        settings.dataset,
        settings.data_dir,
        settings.image_size,
        settings.flips,
        settings.skip_damaged,
        reading,
    )


def pixels_at(size: tuple[int, int], data: ImageData, settings: DataSettings) -> Tensor:
    """Read the data's pixels again at another size. Their rows are the same."""
    return quietly_read(settings.model_copy(update={"image_size": size}), Reading(data.rules)).train.pixels


def with_sharper_copy(data: ImageData, settings: DataSettings) -> ImageData:
    """A zoom into the resized images would train on blurrier ones than the model will meet."""
    height, width = (
        min(own, SHARPER * side) for own, side in zip(data.native_size, data.image_size, strict=True)
    )
    if height * width <= math.prod(data.image_size):
        return data
    return replace(data, train=replace(data.train, sharper=pixels_at((height, width), data, settings)))


def announced(data: ImageData) -> ImageData:
    for notice in data.notices:
        logger.warning("%s", notice)
    logger.info("%s", data.summary)
    return data


def data_of(settings: DataSettings, rules: int = RULES) -> ImageData:
    return announced(quietly_read(settings, Reading(rules)))


def recognised(settings: DataSettings, reading: Reading, fingerprints: Iterable[str]) -> ImageData | None:
    """Return the data if, read in that way, it has one of the fingerprints."""
    if known := set(fingerprints):
        with suppress(LonasError):
            if (data := quietly_read(settings, reading)).fingerprint in known:
                return data
    return None


def data_to_train_on(settings: DataSettings, earlier: dict[str, int]) -> ImageData:
    """`earlier` has the rules of each fingerprint that a folder's work was on. Such data keeps its rules."""
    first = [fingerprint for fingerprint, rules in earlier.items() if rules == FIRST_RULES]
    return announced(recognised(settings, Reading(FIRST_RULES), first) or quietly_read(settings, Reading()))


def network_spec(data: ImageData, settings: Settings) -> NetworkSpec:
    return NetworkSpec(data.channels, data.image_size, len(data.classes), **network_options(settings.rules))
