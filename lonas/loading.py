"""From settings to the data, and to the shape of its networks."""

import json
import logging
import math
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import torch
from torch.nn import functional

from lonas.data.batches import labelled_sample
from lonas.data.dataset import ImageData
from lonas.data.dedup.seen_images import NO_HASHES
from lonas.data.older import reading_by
from lonas.data.readers.scale import Array
from lonas.data.reading import LABELLING, RULES, Reading
from lonas.data.sources import load_data
from lonas.errors import LonasError
from lonas.network.origin import LONGEST_NOTE
from lonas.network.weights import Examples
from lonas.runs.thresholds import LONGEST_THRESHOLDS
from lonas.settings.fields import DataSettings, Settings
from lonas.spaces.rules import network_options
from lonas.spaces.spec import NetworkSpec

logger = logging.getLogger(__name__)

SHARPER = 2
# A donor's every feature map is kept for these images, which takes about 70 bytes for each pixel.
FEWEST_EXAMPLES, MOST_EXAMPLES, EXAMPLES_PIXELS = 16, 256, 3_000_000
SCORING_EXAMPLES, SCORING_SIDE = 64, 64
# In standard deviations below the mean. Beside a darker border, faint images would lose their contrast.
DARKEST_BORDER = 4
THRESHOLDS_BYTES = len(',"thresholds":' + LONGEST_THRESHOLDS.model_dump_json())


def reading_for(settings: DataSettings, reading: Reading) -> Reading:
    labelling = {name: getattr(settings, name) for name in LABELLING}
    return replace(reading, channels=reading.channels or settings.channels, **labelling)


def quietly_read(
    settings: DataSettings, reading: Reading, already_seen: Array = NO_HASHES, stored_in: Path | None = None
) -> ImageData:
    return load_data(
        settings.dataset,
        settings.data_dir,
        settings.image_size,
        settings.flips,
        settings.skip_damaged,
        reading_for(settings, reading),
        already_seen,
        stored_in,
        settings.augment,
    )


def with_other_resolutions(data: ImageData, zooms: bool) -> ImageData:
    """Add a sharper copy to zoom into, and a roughly shrunk one, where the source has the detail for them.

    A zoom into the resized images would train on blurrier ones than the model will meet.
    """
    size, train = data.image_size, data.train
    height, width = (min(own, SHARPER * side) for own, side in zip(data.native_size, size, strict=True))
    if zooms and data.read_again and height * width > math.prod(size):
        train = replace(train, sharper=data.pixels_at(size := (height, width)))
    if data.tolerates_rough_shrinking:
        is_whole = all(each[:2] == size for each in data.sizes)
        train = replace(train, rough=train.sharpest.pixels if is_whole else data.pixels_at(size, "nearest"))
    return replace(data, train=train)


def announced(data: ImageData) -> ImageData:
    for notice in data.notices:
        logger.warning("%s", notice)
    for line in (data.summary, *data.remarks):
        logger.info("%s", line)
    return data


def data_of(
    settings: DataSettings, rules: int = RULES, already_seen: Array = NO_HASHES, stored_in: Path | None = None
) -> ImageData:
    return announced(quietly_read(settings, reading_by(rules), already_seen, stored_in))


def recognised(
    settings: DataSettings,
    reading: Reading,
    fingerprints: Iterable[str],
    already_seen: Array = NO_HASHES,
    stored_in: Path | None = None,
) -> ImageData | None:
    """Return the data if, read in that way, it has one of the fingerprints."""
    known, readings = set(fingerprints), [reading]
    if (
        reading.channels == 1 and not reading.keys_in_colour
    ):  # A grey set was split before it was known to be.
        readings.append(replace(reading, channels=None))
    for each in readings if known else ():
        with suppress(LonasError):
            if (data := quietly_read(settings, each, already_seen, stored_in)).fingerprint in known:
                return data
    return None


def examples_of(data: ImageData, seed: int, with_images: bool) -> Examples:
    if not with_images:
        return Examples(data.classes, data.mean, data.std)
    count = max(FEWEST_EXAMPLES, min(MOST_EXAMPLES, EXAMPLES_PIXELS // math.prod(data.image_size)))
    positions = labelled_sample(data.train, count, seed)
    pixels, labels = data.train.images(positions).cpu().numpy(), data.train.labels[positions].numpy()
    return Examples(data.classes, data.mean, data.std, pixels, labels)


def examples_for_scoring(data: ImageData, seed: int, with_images: bool) -> Examples:
    """Few and small, since each genome is pruned on them. A head fitted to their labels would flatter it."""
    examples = examples_of(data, seed, with_images)._replace(labels=None)
    if examples.pixels is None:
        return examples
    pixels, scale = (
        torch.tensor(examples.pixels[:SCORING_EXAMPLES]),
        min(1, SCORING_SIDE / max(data.image_size)),
    )
    size = max(1, round(scale * data.image_size[0])), max(1, round(scale * data.image_size[1]))
    return examples._replace(
        pixels=functional.adaptive_avg_pool2d(pixels.float(), size).round().byte().numpy()
    )


def network_spec(data: ImageData, settings: Settings) -> NetworkSpec:
    like_tflite = settings.space_type.can_be_like_tflite and data.reading.suits_boards
    darkness = max(mean / std for mean, std in zip(data.mean, data.std, strict=True))
    options = network_options(settings.rules)
    names = json.dumps(data.classes, ensure_ascii=False, separators=(",", ":"))
    return NetworkSpec(
        data.channels,
        data.image_size,
        len(data.classes),
        like_tflite=like_tflite,
        centred=not like_tflite or darkness > DARKEST_BORDER,
        label_bytes=len(names.encode()) + LONGEST_NOTE * ("donor" in options) + THRESHOLDS_BYTES,
        **settings.board,
        **options,
    )
