"""From settings to the data, and to the shape of its networks."""

import logging
from collections.abc import Iterable
from contextlib import suppress

from lonas.data.dataset import ImageData
from lonas.data.reading import FIRST_RULES, RULES, Reading
from lonas.data.sources import load_data
from lonas.errors import LonasError
from lonas.spaces.rules import network_options
from lonas.spaces.spec import NetworkSpec
from lonas.store.settings import DataSettings, Settings

logger = logging.getLogger(__name__)


def quietly_read(settings: DataSettings, reading: Reading) -> ImageData:
    return load_data(
        settings.dataset,
        settings.data_dir,
        settings.image_size,
        settings.flips,
        settings.skip_damaged,
        reading,
    )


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
