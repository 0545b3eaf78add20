"""From an image file to uint8 pixels. Training and prediction both come through here."""

import hashlib
import warnings
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageFile, ImageOps, UnidentifiedImageError
from PIL.TiffImagePlugin import TiffImageFile

from lonas.data.dedup.seen_images import KEY_BYTES
from lonas.data.dedup.similarity import thumbnail_of, thumbnail_of_values
from lonas.data.readers.deep import (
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
from lonas.data.readers.scale import (
    Array,
    misfits,
    range_in_words,
    sample_of,
    to_levels,
    usual_range,
    values_per_image,
)
from lonas.data.readers.shapes import Size, cropped_to, default_size, shrunk
from lonas.data.reading import Reading, Shrinking
from lonas.errors import FEW, LonasError
from lonas.runtime.progress import report_progress

Pixels = NDArray[np.uint8]

# No EPS: Pillow would run it through Ghostscript.
FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "DIB", "TIFF", "GIF", "PPM", "AVIF")
SIZES_SAMPLED = 200
IMAGES_PER_TASK = 32
# JPEGs are decoded at a reduced scale that keeps at least: so many times the wanted side; for a thumbnail,
# a side that no image size changes; and for rough shrinking, that of a camera's frame.
DRAFT_FACTOR, THUMBNAIL_DRAFT, FRAME_DRAFT = 4, 256, 480
CROPPED = "Only the centre is read of images whose shape is far from every training image's"
LFS_POINTER = "it is a Git LFS pointer, not the image. Run `git lfs pull`"
_TIFF_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")


class Decoded(NamedTuple):
    pixels: Pixels | None
    """None for a deep image, until the set's range is known."""
    key: bytes
    """The same for duplicates of an image, at whatever size they are read."""
    size: Size
    notes: tuple[str, ...] = ()
    sample: Array | None = None
    """Some of the values that have no range yet."""
    thumbnail: bytes = b""


def key_of(content: bytes) -> bytes:
    return hashlib.blake2b(content, digest_size=KEY_BYTES, person=b"test").digest()


def key_of_values(values: Array) -> bytes:
    """Of (height, width, bands)."""
    return key_of(values.transpose(2, 0, 1).tobytes())


def default_size_of(files: Sequence[Path], reading: Reading) -> Size:
    sizes: list[Size] = []
    with warnings.catch_warnings(action="ignore"):
        for path in files[:: max(1, len(files) // SIZES_SAMPLED)]:
            try:
                if (image := _open(path, reading)) is None:
                    sizes.append(read_tiff(path).values.shape[:2])
                    continue
                with image:
                    sizes.append(_upright_size(image))
            except Exception:  # Decoding reports it.
                continue
    return default_size(reading.typical_of(sizes) if sizes else None)


def _may_be_turned(image: Image.Image) -> bool:
    """Asking a small JPEG for the EXIF that it lacks takes a tenth of the time to decode it."""
    return image.format != "JPEG" or "exif" in image.info or "xmp" in image.info


def _upright_size(image: Image.Image) -> Size:
    turned = _may_be_turned(image) and image.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8)
    # A TIFF reports its size as already turned.
    return image.size if turned and image.format != "TIFF" else image.size[::-1]


def _draft_scale(size: Size, kept_side: int) -> int:
    """What Pillow's `draft` divides the sides by."""
    return next((scale for scale in (8, 4, 2) if min(size) // kept_side >= scale), 1)


@cache
def readable_formats() -> list[str]:
    Image.init()
    return [name for name in FORMATS if name in Image.OPEN]


def _open(path: Path, reading: Reading) -> ImageFile.ImageFile | None:
    """None for a TIFF that Pillow cannot read."""
    if not path.is_file():
        raise ValueError("it is a broken link, or not a regular file")
    try:
        image = Image.open(path, formats=readable_formats())
    except UnidentifiedImageError:
        with path.open("rb") as file:
            start = file.read(32)
        if start[:4] in _TIFF_STARTS and reading.reads_deep_values:
            return None
        if start[4:8] == b"ftyp" and start[8:10] in (b"he", b"mi", b"ms"):
            raise ValueError("it is HEIC, which lonas does not read. Convert it to JPEG") from None
        if start.startswith(b"version https://git-lfs"):
            raise ValueError(LFS_POINTER) from None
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


def as_pixels(image: Image.Image, size: Size, channels: int, shrinking: Shrinking = "averaging") -> Pixels:
    """Return (channels, height, width): on white if transparent, and resized whole, with no crop."""
    image = _flattened(image, channels)
    image = image if image.size == size[::-1] else shrunk(image, size, shrinking)
    return np.atleast_3d(np.asarray(image)).transpose(2, 0, 1)


@dataclass(frozen=True)
class _Decoder:
    size: Size
    reading: Reading
    sampled: int
    with_thumbnails: bool

    def __call__(self, path: Path) -> Decoded | str:
        try:
            if (image := _open(path, self.reading)) is None:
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
        thumbnail = b""
        notes: tuple[str, ...] = (MORE_PAGES,) if not is_jpeg and getattr(image, "is_animated", False) else ()
        if is_jpeg:
            # It decodes much faster at a reduced scale. Its pixels then depend on that, and its bytes do not.
            assert image.fp
            image.fp.seek(0)
            key = key_of(image.fp.read())
            size, kept = _upright_size(image), DRAFT_FACTOR * max(self.size)
            kept = kept if self.reading.shrinking == "averaging" else max(kept, FRAME_DRAFT)
            if self.with_thumbnails and _draft_scale(size, kept) != _draft_scale(size, THUMBNAIL_DRAFT):
                with Image.open(path, formats=["JPEG"]) as again:
                    again.draft(None, (THUMBNAIL_DRAFT,) * 2)
                    thumbnail = thumbnail_of(_flattened(ImageOps.exif_transpose(again), self._channels))
            image.draft(None, (kept, kept))
        elif self.reading.reads_deep_values and (deep := deep_values(image, path)):
            return self._deep(deep._replace(notes=tuple({*deep.notes, *notes})))
        elif isinstance(image, TiffImageFile) and (bands := image.tag_v2.get(SAMPLES_PER_PIXEL, 1)) > len(
            set(image.getbands()) - {"X"}
        ):
            if bands > 4 and self.reading.reads_deep_values:
                raise ValueError(f"it has {bands} bands. Choose one or three of them, and save those")
            notes += (MORE_BANDS,)
        if _may_be_turned(image):
            ImageOps.exif_transpose(image, in_place=True)
        flat = _flattened(scaled := self.reading.own_scale(image), self._channels)
        if self.reading.pixel_range and self.reading.pixel_range not in ((0, 1), (0, 255)):
            notes += (
                f"The range {range_in_words(self.reading.pixel_range)} does not apply to 8-bit images, "
                "which are read as they are",
            )
        if not key:
            keyed = _flattened(scaled, 3) if self.reading.keys_in_colour and self._channels != 3 else flat
            key = key_of_values(np.atleast_3d(np.asarray(keyed)))
        if self.with_thumbnails:
            thumbnail = thumbnail or thumbnail_of(flat)
        size = size if is_jpeg else flat.size[::-1]
        return self._with_pixels(Decoded(None, key, size, notes, thumbnail=thumbnail), flat)

    def _with_pixels(self, decoded: Decoded, image: Image.Image) -> Decoded:
        part = cropped_to(image, self.reading.aspects)
        pixels = as_pixels(part, self.size, self._channels, self.reading.shrinking)
        return decoded._replace(pixels=pixels, notes=decoded.notes + (CROPPED,) * (part is not image))

    def _deep(self, deep: Deep) -> Decoded:
        values, notes, pixel_range = deep.values, deep.notes, self.reading.pixel_range
        key, size = key_of_values(values), values.shape[:2]
        thumbnail = thumbnail_of_values(values) if self.with_thumbnails else b""
        if values.dtype == np.uint8:
            pixel_range = (0, 255)
        elif not pixel_range and self.reading.chooses_range:
            return Decoded(None, key, size, notes, sample_of(values, self.sampled), thumbnail)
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
        image = as_image(to_levels(values, pixel_range), deep.opacity)
        return self._with_pixels(Decoded(None, key, size, notes, thumbnail=thumbnail), image)

    @property
    def _channels(self) -> int:
        return self.reading.channels or 3


def decode_all(
    files: Sequence[Path], size: Size, reading: Reading, task: str, with_thumbnails: bool = False
) -> Iterator[Decoded | str]:
    """Yield each file's pixels, or why it has none. Only a few are in memory at a time."""
    threads = torch.get_num_threads()
    decode = _Decoder(size, reading, values_per_image(len(files)), with_thumbnails)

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


def damage_notices(causes: dict[Path, str], skip_damaged: bool) -> list[str]:
    """Refuse the damaged images, unless they are to be skipped."""
    lines = [f"{path}: {cause}." for path, cause in list(causes.items())[:FEW]]
    lines += [f"{len(causes) - FEW:,} more that cannot be read."] * (len(causes) > FEW)
    if skip_damaged or not causes:
        return [f"Skipping {line}" for line in lines]
    advice = "" if LFS_POINTER in causes.values() else " Add --skip-damaged to leave them out."
    raise LonasError("\n  ".join([f"Images that cannot be read: {len(causes):,}.{advice}", *lines]))


def notices_of(notes: dict[str, list[int]], files: Sequence[Path]) -> list[str]:
    """From each note's rows to one line that counts them."""
    return [f"{note}: {len(rows)}, such as {files[rows[0]]}." for note, rows in notes.items()]
