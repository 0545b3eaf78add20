"""The sizes and shapes of a set's images, and how one image is brought to a network's."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from itertools import accumulate

from PIL import Image

from lonas.data.reading import Aspects, Shrinking

Size = tuple[int, int]
# (height, width, images).
Sizes = Sequence[tuple[int, int, int]]

DEFAULT_SIDES = (8, 64)
# 3:2 passes for 4:3, and a square does not.
TOLERATED_STRETCH = 1.2


def _median(sizes: Sizes, by: Callable[[int, int], float]) -> Size:
    ordered = sorted(sizes, key=lambda size: by(*size[:2]))
    counts = list(accumulate(count for *_, count in ordered))
    return ordered[bisect_left(counts, counts[-1] / 2)][:2]


def typical_size(sizes: Sizes) -> Size:
    """The median area among the images of about the median shape."""
    height, width = _median(sizes, lambda height, width: width / height)
    alike = [size for size in sizes if abs(size[1] / size[0] * height / width - 1) < 0.05]
    return _median(alike, lambda height, width: height * width)


def default_size(typical: Size | None) -> Size:
    smallest, largest = DEFAULT_SIDES
    height, width = typical or (largest, largest)
    scale = min(1, largest / max(height, width))
    return max(smallest, round(height * scale)), max(smallest, round(width * scale))


def aspects_of(sizes: Sizes) -> Aspects:
    aspects = [round(width / height, 3) or 0.001 for height, width, _ in sizes]
    return min(aspects), max(aspects)


def centre_crop(size: Size, aspects: Aspects | None) -> tuple[int, int, int, int]:
    """Left, top, right and bottom: the whole, or if its shape is far from those, the nearest shape."""
    height, width = size
    if not aspects or aspects[0] / TOLERATED_STRETCH <= width / height <= aspects[1] * TOLERATED_STRETCH:
        return 0, 0, width, height
    across = min(width, max(1, round(height * aspects[1])))
    down = min(height, max(1, round(width / aspects[0])))
    left, top = (width - across) // 2, (height - down) // 2
    return left, top, left + across, top + down


def cropped_to(image: Image.Image, aspects: Aspects | None) -> Image.Image:
    """The image itself, if it needs no crop."""
    box = centre_crop((image.height, image.width), aspects)
    return image if box == (0, 0, *image.size) else image.crop(box)


def shrunk(image: Image.Image, size: Size, shrinking: Shrinking) -> Image.Image:
    if shrinking == "bilinear":  # Unlike resize, a transform does not widen its filter.
        steps = image.width / size[1], 0, 0, 0, image.height / size[0], 0
        return image.transform(size[::-1], Image.Transform.AFFINE, steps, Image.Resampling.BILINEAR)
    return image.resize(size[::-1], Image.Resampling["NEAREST" if shrinking == "nearest" else "BILINEAR"])
