"""From an image file to uint8 pixels. Training and prediction both come through here."""

import warnings
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from statistics import median_low

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from lonas.errors import LonasError
from lonas.progress import report_progress

Size = tuple[int, int]
Pixels = NDArray[np.uint8]

# No EPS: Pillow would run it through Ghostscript.
FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "TIFF", "GIF", "PPM", "AVIF")
MAX_PIXELS = 150_000_000
DEFAULT_SIDES = (8, 64)
SIZES_SAMPLED = 200
IMAGES_PER_TASK = 32
_TOO_LARGE = f"it is past the limit of {MAX_PIXELS:,} pixels"


def default_size(sizes: Sequence[Size]) -> Size:
    """The median size, shrunk to fit the largest default side."""
    smallest, largest = DEFAULT_SIDES
    height, width = median_low(sizes) if sizes else (largest, largest)
    scale = min(1, largest / max(height, width))
    return max(smallest, round(height * scale)), max(smallest, round(width * scale))


def default_size_of(files: Sequence[Path]) -> Size:
    sizes = []
    with warnings.catch_warnings(action="ignore"):
        for path in files[:: max(1, len(files) // SIZES_SAMPLED)]:
            try:
                with _open(path) as image:
                    turned = image.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8)
                    # A TIFF reports its size as already turned.
                    sizes.append(
                        image.size if turned and image.format != "TIFF" else (image.height, image.width)
                    )
            except Exception:  # Decoding reports it.
                continue
    return default_size(sizes)


def _open(path: Path) -> Image.Image:
    if not path.is_file():
        raise ValueError("it is a broken link, or not a regular file")
    Image.init()
    image = Image.open(path, formats=[name for name in FORMATS if name in Image.OPEN])
    if image.width * image.height > MAX_PIXELS:
        image.close()
        raise ValueError(_TOO_LARGE)
    return image


def _eight_bit(image: Image.Image) -> Image.Image:
    """Pillow's own conversion clips deep images to white."""
    values, top = np.asarray(image), 1 if image.mode == "F" else 65535
    if not 0 <= values.min() <= values.max() <= top:
        raise ValueError(f"its values lie outside 0 to {top}, so their scale is unknown")
    return Image.fromarray((values * np.float32(255 / top)).round().astype(np.uint8))


def as_pixels(image: Image.Image, size: Size, channels: int) -> Pixels:
    """Return (channels, height, width): on white if transparent, and resized whole, with no crop."""
    if image.mode.startswith(("I", "F")):
        image = _eight_bit(image)
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    image = image.convert("RGB" if channels == 3 else "L").resize(size[::-1], Image.Resampling.BILINEAR)
    return np.atleast_3d(np.asarray(image)).transpose(2, 0, 1)


def _decode(path: Path, size: Size, channels: int) -> Pixels | str:
    try:
        with _open(path) as image:
            image.draft(None, (4 * max(size),) * 2)  # A large JPEG decodes much faster at a reduced scale.
            ImageOps.exif_transpose(image, in_place=True)
            return as_pixels(image, size, channels)
    except UnidentifiedImageError:
        return "it is not in an image format that lonas reads"
    except Image.DecompressionBombError:
        return _TOO_LARGE
    except MemoryError:
        raise
    except Exception as error:  # Decoders raise many types for a damaged file.
        return str(error) or type(error).__name__


def decode_all(files: Sequence[Path], size: Size, channels: int, task: str) -> Iterator[Pixels | str]:
    """Yield each file's pixels, or why it has none. Only a few are in memory at a time."""
    threads = torch.get_num_threads()

    def decode_some(start: int) -> list[Pixels | str]:
        return [_decode(path, size, channels) for path in files[start : start + IMAGES_PER_TASK]]

    starts = deque(range(0, len(files), IMAGES_PER_TASK))
    running: deque[Future[list[Pixels | str]]] = deque()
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
    return LonasError(f"These images cannot be read. Mend them, or add --skip-damaged:{listed}")
