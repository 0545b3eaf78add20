"""One scale from deep pixels to 256 levels, for a whole data set."""

from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lonas.data.reading import PixelRange

Array = NDArray[Any]

VALUES_SAMPLED = VALUES_AT_ONCE = 2**22
STRAY_SHARE = 0.01
USUAL_WHITES = (1, 255, 1023, 4095, 16383, 65535)
# A range that fills this much of a usual one is taken to be that one.
NEARLY_FULL = 0.75


def chunks_of(images: Array) -> list[Array]:
    return np.array_split(images, min(len(images), 1 + images.size // VALUES_AT_ONCE))


def values_per_image(images: int) -> int:
    return max(32, VALUES_SAMPLED // max(1, images))


@lru_cache(maxsize=16)
def _positions(size: int, count: int) -> NDArray[np.int64]:
    return np.random.default_rng(0).integers(size, size=count)


def sample_of(values: Array, count: int) -> Array:
    flat = values.ravel()
    return (flat if flat.size <= count else flat[_positions(flat.size, count)]).astype(np.float64)


def real_range(sample: Array) -> PixelRange | None:
    """The lowest and highest value, without those that lie far outside the rest. None if none is finite."""
    values = sample[np.isfinite(sample)]
    if not values.size:
        return None
    low, high = np.quantile(values, (STRAY_SHARE, 1 - STRAY_SHARE))
    if low == high and (rest := values[values != low]).size:  # Sparse marks on a plain ground.
        low, high = np.quantile(np.append(rest, np.full(rest.size, low)), (STRAY_SHARE, 1 - STRAY_SHARE))
    values = values[(values >= 2 * low - high) & (values <= 2 * high - low)]
    low, high = float(values.min()), float(values.max())
    for white in USUAL_WHITES:
        if low >= 0 and high <= white and high - low >= NEARLY_FULL * white:
            return 0.0, float(white)
    return (low, high) if low < high else (low, low + 1)


def usual_range(values: Array) -> PixelRange:
    """For a model that was trained on 8-bit images, and so has no range of its own."""
    low, high = np.nanmin(values), np.nanmax(values)
    for white in (65535,) if values.dtype == np.uint16 else (1, 255, 65535):
        if low >= 0 and high <= white:
            return 0.0, float(white)
    raise ValueError(f"its values run from {low:g} to {high:g}, and the model was trained on 8-bit images")


def to_levels(values: Array, pixel_range: PixelRange) -> NDArray[np.uint8]:
    """Values outside the range are clipped, and NaN is black."""
    low, high = pixel_range
    levels = (values.astype(np.float64) - low) * (255 / (high - low))
    return np.nan_to_num(levels.clip(0, 255)).round().astype(np.uint8)


def misfits(values: Array, pixel_range: PixelRange) -> bool:
    """Whether the range leaves little of these values: most are clipped, or all fall on a few levels."""
    sample, (low, high) = sample_of(values, 4096), pixel_range
    sample = sample[np.isfinite(sample)]
    return bool(sample.size) and bool(
        np.mean((sample < low) | (sample > high)) > 0.5 or 0 < np.ptp(sample) < (high - low) / 12
    )


def range_in_words(pixel_range: PixelRange) -> str:
    return "{:g} to {:g}".format(*pixel_range)
