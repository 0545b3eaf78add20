"""The true values of images with more than eight bits. Pillow cuts colour ones to eight, or refuses them."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import ExifTags, Image, ImageFile, ImageOps

from lonas.data.readers.scale import Array

MAX_PIXELS = 150_000_000
TOO_LARGE = f"it is past the limit of {MAX_PIXELS:,} pixels"
BITS_PER_SAMPLE, SAMPLES_PER_PIXEL = 258, 277
MORE_PAGES = "Only the first page or frame is read of images that have several"
MORE_BANDS = "The last band is dropped, as it is not marked as transparency, in images that have two or four"
# How each EXIF orientation is undone: whether to swap the axes, then the steps along them.
_TURNS = {
    2: (0, 1, -1),
    3: (0, -1, -1),
    4: (0, -1, 1),
    5: (1, 1, 1),
    6: (1, 1, -1),
    7: (1, -1, -1),
    8: (1, -1, 1),
}


class Deep(NamedTuple):
    values: Array
    """(height, width, one band or three)."""
    opacity: Array | None = None
    """uint8."""
    notes: tuple[str, ...] = ()


def deep_values(image: ImageFile.ImageFile, path: Path) -> Deep | None:
    """None for an image of eight bits or fewer."""
    if image.mode[0] in "IF":
        return Deep(np.asarray(ImageOps.exif_transpose(image))[..., None])
    if image.format == "TIFF" and np.max(image.tag_v2.get(BITS_PER_SAMPLE, 1)) > 8:  # type: ignore[attr-defined]
        return read_tiff(path)
    if image.format == "PNG" and ";16" in str(image.tile[0].args):
        from imagecodecs import png_decode

        return _as_deep(png_decode(path.read_bytes()), True, image.getexif().get(ExifTags.Base.Orientation))
    if image.format == "PPM" and image.tile[0].codec_name == "ppm" and image.tile[0].args[-1] > 255:  # type: ignore[index,operator]
        values = np.fromfile(path, ">u2", 3 * image.width * image.height, offset=image.tile[0].offset)
        return Deep(values.reshape(image.height, image.width, 3).astype(np.uint16))
    return None


def read_tiff(path: Path) -> Deep:
    import tifffile

    with tifffile.TiffFile(path) as file:
        page = file.pages.first
        if page.samplesperpixel > 4:
            raise ValueError(
                f"it has {page.samplesperpixel} bands. Choose one or three of them, and save those"
            )
        if page.imagewidth * page.imagelength * page.imagedepth > MAX_PIXELS:
            raise ValueError(TOO_LARGE)
        if page.photometric not in (0, 1, 2) or page.dtype is None or page.dtype.kind not in "uif":
            raise ValueError(
                f"its samples are {page.dtype} in {getattr(page.photometric, 'name', '')} colour. Convert "
                "it to grey or RGB"
            )
        values = np.moveaxis(page.asarray(squeeze=False)[:, 0], 0, -1).reshape(
            page.imagelength, page.imagewidth, -1
        )
        deep = _as_deep(values, any(page.extrasamples), page.tags.valueof(ExifTags.Base.Orientation.value))
        return deep._replace(notes=deep.notes + (MORE_PAGES,) * (len(file.pages) > 1))


def _as_deep(values: Array, last_is_opacity: bool, orientation: int | None) -> Deep:
    swap, rows, columns = _TURNS.get(orientation or 1, (0, 1, 1))
    values = np.atleast_3d(values)
    values = (values.swapaxes(0, 1) if swap else values)[::rows, ::columns]
    if values.shape[2] % 2:
        return Deep(values)
    if not last_is_opacity:
        return Deep(values[..., :-1], notes=(MORE_BANDS,))
    opaque = 1 if values.dtype.kind == "f" else np.iinfo(values.dtype).max
    return Deep(values[..., :-1], (values[..., -1] * (255 / opaque)).clip(0, 255).round().astype(np.uint8))


def as_image(levels: Array, opacity: Array | None = None) -> Image.Image:
    """From uint8 (height, width, bands)."""
    bands = levels if opacity is None else np.dstack([levels, opacity])
    return Image.fromarray(bands[..., 0] if bands.shape[2] == 1 else bands)
