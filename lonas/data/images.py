"""From an image file to uint8 pixels. Training and prediction both come through here."""

import hashlib
import warnings
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from statistics import median_low
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageFile, ImageOps, UnidentifiedImageError
from PIL.TiffImagePlugin import TiffImageFile

from lonas.data.deep import (
    MAX_PIXELS,
    MORE_BANDS,
    MORE_PAGES,
    SAMPLES_PER_PIXEL,
    TOO_LARGE,
    Deep,
    as_image,
    deep_values,
    read_tiff,
)
from lonas.data.reading import FIRST_RULES, RULES, Reading
from lonas.data.scale import (
    Array,
    misfits,
    range_in_words,
    sample_of,
    to_levels,
    usual_range,
    values_per_image,
)
from lonas.errors import LonasError
from lonas.progress import report_progress

Size = tuple[int, int]
Pixels = NDArray[np.uint8]

# No EPS: Pillow would run it through Ghostscript.
FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "DIB", "TIFF", "GIF", "PPM", "AVIF")
DEFAULT_SIDES = (8, 64)
SIZES_SAMPLED = 200
IMAGES_PER_TASK = 32
KEY_BYTES = 12
_TIFF_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")


class Decoded(NamedTuple):
    pixels: Pixels | None
    """None for a deep image, until the set's range is known."""
    key: bytes
    """The same for copies of an image, at whatever size they are read."""
    size: Size
    notes: tuple[str, ...] = ()
    sample: Array | None = None
    """Some of the values that have no range yet."""


def key_of(content: bytes) -> bytes:
    return hashlib.blake2b(content, digest_size=KEY_BYTES, person=b"test").digest()


def key_of_values(values: Array) -> bytes:
    """Of (height, width, bands)."""
    return key_of(values.transpose(2, 0, 1).tobytes())


def default_size(sizes: Sequence[Size]) -> Size:
    """The median size, shrunk to fit the largest default side."""
    smallest, largest = DEFAULT_SIDES
    height, width = median_low(sizes) if sizes else (largest, largest)
    scale = min(1, largest / max(height, width))
    return max(smallest, round(height * scale)), max(smallest, round(width * scale))


def default_size_of(files: Sequence[Path], rules: int = RULES) -> Size:
    sizes: list[Size] = []
    with warnings.catch_warnings(action="ignore"):
        for path in files[:: max(1, len(files) // SIZES_SAMPLED)]:
            try:
                if (image := _open(path, rules)) is None:
                    sizes.append(read_tiff(path).values.shape[:2])
                    continue
                with image:
                    turned = image.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8)
                    # A TIFF reports its size as already turned.
                    sizes.append(image.size if turned and image.format != "TIFF" else image.size[::-1])
            except Exception:  # Decoding reports it.
                continue
    return default_size(sizes)


def _open(path: Path, rules: int) -> ImageFile.ImageFile | None:
    """None for a TIFF that Pillow cannot read."""
    if not path.is_file():
        raise ValueError("it is a broken link, or not a regular file")
    Image.init()
    try:
        image = Image.open(path, formats=[name for name in FORMATS if name in Image.OPEN])
    except UnidentifiedImageError:
        with path.open("rb") as file:
            start = file.read(12)
        if start[:4] in _TIFF_STARTS and rules != FIRST_RULES:
            return None
        if start[4:8] == b"ftyp" and start[8:10] in (b"he", b"mi", b"ms"):
            raise ValueError("it is HEIC, which lonas does not read. Convert it to JPEG") from None
        raise ValueError("it is not in an image format that lonas reads") from None
    if image.width * image.height > MAX_PIXELS:
        image.close()
        raise ValueError(TOO_LARGE)
    return image


def _flattened(image: Image.Image, channels: int) -> Image.Image:
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    mode = "RGB" if channels == 3 else "L"
    return image if image.mode == mode else image.convert(mode)


def as_pixels(image: Image.Image, size: Size, channels: int) -> Pixels:
    """Return (channels, height, width): on white if transparent, and resized whole, with no crop."""
    image = _flattened(image, channels).resize(size[::-1], Image.Resampling.BILINEAR)
    return np.atleast_3d(np.asarray(image)).transpose(2, 0, 1)


def _by_the_first_scale(image: Image.Image) -> Image.Image:
    values, top = np.asarray(image), 1 if image.mode == "F" else 65535
    if not 0 <= values.min() <= values.max() <= top:
        raise ValueError(f"its values lie outside 0 to {top}, so their scale is unknown")
    return Image.fromarray((values * np.float32(255 / top)).round().astype(np.uint8))


@dataclass(frozen=True)
class _Decoder:
    size: Size
    reading: Reading
    sampled: int

    def __call__(self, path: Path) -> Decoded | str:
        try:
            if (image := _open(path, self.reading.rules)) is None:
                return self._deep(read_tiff(path))
            with image:
                return self._opened(image, path)
        except Image.DecompressionBombError:
            return TOO_LARGE
        except MemoryError:
            raise
        except Exception as error:  # Decoders raise many types for a damaged file.
            return str(error) or type(error).__name__

    def _opened(self, image: ImageFile.ImageFile, path: Path) -> Decoded:
        size, key, is_jpeg = image.size[::-1], None, image.format in ("JPEG", "MPO")
        notes: tuple[str, ...] = (MORE_PAGES,) if not is_jpeg and getattr(image, "is_animated", False) else ()
        if is_jpeg:
            # It decodes much faster at a reduced scale. Its pixels then depend on that, and its bytes do not.
            assert image.fp
            image.fp.seek(0)
            key = key_of(image.fp.read())
            image.draft(None, (4 * max(self.size),) * 2)
        elif self.reading.rules != FIRST_RULES and (deep := deep_values(image, path)):
            return self._deep(deep._replace(notes=tuple({*deep.notes, *notes})))
        elif isinstance(image, TiffImageFile) and (bands := image.tag_v2.get(SAMPLES_PER_PIXEL, 1)) > len(
            set(image.getbands()) - {"X"}
        ):
            if bands > 4 and self.reading.rules != FIRST_RULES:
                raise ValueError(f"it has {bands} bands. Choose one or three of them, and save those")
            notes += (MORE_BANDS,)
        ImageOps.exif_transpose(image, in_place=True)
        flat = _flattened(_by_the_first_scale(image) if image.mode[0] in "IF" else image, self._channels)
        if self.reading.pixel_range and self.reading.pixel_range not in ((0, 1), (0, 255)):
            notes += (
                f"The range {range_in_words(self.reading.pixel_range)} does not apply to 8-bit images, "
                "which are read as they are",
            )
        key = key or key_of_values(np.atleast_3d(np.asarray(flat)))
        return Decoded(as_pixels(flat, self.size, self._channels), key, size, notes)

    def _deep(self, deep: Deep) -> Decoded:
        values, notes, pixel_range = deep.values, deep.notes, self.reading.pixel_range
        key, size = key_of_values(values), values.shape[:2]
        if values.dtype == np.uint8:
            pixel_range = (0, 255)
        elif not pixel_range and self.reading.chooses_range:
            return Decoded(None, key, size, notes, sample_of(values, self.sampled))
        elif not pixel_range:
            pixel_range = usual_range(values)
            notes += (
                "The model knows only 8-bit images, so the range is taken to be "
                f"{range_in_words(pixel_range)} in deeper ones",
            )
        if misfits(values, pixel_range):
            notes += (f"The range {range_in_words(pixel_range)} leaves little contrast in some images",)
        if values.dtype.kind == "f" and np.isnan(values).any():
            notes += ("NaN is read as black, in images that have it",)
        return Decoded(
            as_pixels(as_image(to_levels(values, pixel_range), deep.opacity), self.size, self._channels),
            key,
            size,
            notes,
        )

    @property
    def _channels(self) -> int:
        return self.reading.channels or 3


def decode_all(files: Sequence[Path], size: Size, reading: Reading, task: str) -> Iterator[Decoded | str]:
    """Yield each file's pixels, or why it has none. Only a few are in memory at a time."""
    threads, decode = torch.get_num_threads(), _Decoder(size, reading, values_per_image(len(files)))

    def decode_some(start: int) -> list[Decoded | str]:
        return list(map(decode, files[start : start + IMAGES_PER_TASK]))

    starts = deque(range(0, len(files), IMAGES_PER_TASK))
    running: deque[Future[list[Decoded | str]]] = deque()
    done = 0
    with ThreadPoolExecutor(threads) as pool, warnings.catch_warnings(action="ignore"):
        while starts or running:
            while starts and len(running) < 2 * threads:
                running.append(pool.submit(decode_some, starts.popleft()))
            results = running.popleft().result()
            yield from results
            done += len(results)
            report_progress(task, done, len(files))


def damage_error(causes: dict[Path, str]) -> LonasError:
    listed = "".join(f"\n  {path}: {cause}" for path, cause in causes.items())
    return LonasError(f"These images cannot be read. Add --skip-damaged to leave them out:{listed}")


def notices_of(notes: dict[str, list[int]], files: Sequence[Path]) -> list[str]:
    """From each note's rows to one line that counts them."""
    return [f"{note}: {len(rows)}, such as {files[rows[0]]}." for note, rows in notes.items()]
