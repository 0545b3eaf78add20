"""An .npz of images and labels as a data set."""

import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor

from lonas.data.dataset import ImageData
from lonas.data.images import Size, as_pixels, default_size
from lonas.data.listing import SPLITS, printable
from lonas.data.own import from_rows
from lonas.errors import LonasError

Array = NDArray[Any]

MAX_BYTES = 8 * 2**30
_ROLES = dict.fromkeys(("images", "image", "x", "data"), "images")
_ROLES |= dict.fromkeys(("labels", "label", "y", "target", "targets"), "labels")


def resized(images: Array, size: Size) -> Tensor:
    """From uint8 (images, height, width, channels) to a data set's layout, as image files are resized."""
    channels = 1 if images.shape[3] < 3 else 3
    if images.shape[1:] == (*size, channels):
        return torch.from_numpy(np.ascontiguousarray(images.transpose(0, 3, 1, 2)))
    pixels = np.empty((len(images), channels, *size), np.uint8)
    for row, image in enumerate(images):
        pixels[row] = as_pixels(
            Image.fromarray(image[..., 0] if image.shape[2] == 1 else image), size, channels
        )
    return torch.from_numpy(pixels)


def _read(path: Path) -> dict[str, Array]:
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
                raise LonasError(f"{path} is past the 8 GiB limit for an .npz. Use a folder of images.")
        with np.load(path, allow_pickle=False) as arrays:
            return {name.lower(): np.asarray(arrays[name]) for name in arrays.files}
    except LonasError:
        raise
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError) as error:
        raise LonasError(f"{path} is not an .npz of plain number or text arrays: {error}.") from None


def _by_split(arrays: dict[str, Array], path: Path) -> dict[str, dict[str, Array]]:
    """Understand `images`, `train_images` and `x_train` alike."""
    splits: dict[str, dict[str, Array]] = {}
    for name, array in arrays.items():
        words = name.split("_")
        split = next((SPLITS[word] for word in words if word in SPLITS), "train")
        if role := _ROLES.get("_".join(word for word in words if word not in SPLITS)):
            if role in splits.setdefault(split, {}):
                raise LonasError(f"{path} has two arrays that could be the {split} {role}. Keep one.")
            splits[split][role] = array
    if "train" not in splits or any(len(pair) < 2 for pair in splits.values()):
        raise LonasError(f"{path} needs the arrays 'images' and 'labels', and has: {', '.join(arrays)}.")
    return splits


def _channels_last(images: Array, place: str) -> Array:
    if images.dtype.kind not in "buif" or not images.size:
        raise LonasError(f"The images of {place} are empty or not numbers.")
    if images.ndim == 3:
        return images[..., None]
    if images.ndim == 4 and images.shape[3] <= 4:
        return images
    if images.ndim == 4 and images.shape[1] <= 4:
        return images.transpose(0, 2, 3, 1)
    raise LonasError(f"The images of {place} have shape {images.shape}, not N×H×W, N×H×W×C or N×C×H×W.")


def _white_level(parts: list[Array], path: Path) -> int:
    low, high = np.min([part.min() for part in parts]), np.max([part.max() for part in parts])
    if low >= 0 and high <= 255:
        return 1 if high <= 1 else 255
    if all(part.dtype == np.uint16 for part in parts):
        return 65535
    raise LonasError(f"The images of {path} run from {low} to {high}. Save them as 0 to 255, or 0 to 1.")


def _labels(labels: Array, count: int, place: str) -> list[Any]:
    if labels.ndim == 2 and labels.shape[1] == 1:
        labels = labels[:, 0]
    elif labels.ndim == 2 and np.isin(labels, (0, 1)).all() and (labels.sum(1) == 1).all():
        labels = labels.argmax(1)
    if labels.shape != (count,):
        raise LonasError(f"{place} has {count} images, and labels of shape {labels.shape}. Give one to each.")
    if labels.dtype.kind in "SU":
        return [printable(label) for label in labels.tolist()]
    if labels.dtype.kind not in "buif" or not (np.isfinite(labels) & (labels == np.trunc(labels))).all():
        raise LonasError(f"The labels of {place} must be whole numbers or text.")
    return labels.astype(np.int64).tolist()


def _class_names(labels: set[Any], given: Array | None, path: Path) -> dict[Any, str]:
    if len(labels) < 2:
        raise LonasError(f"{path} has only one class. A classifier needs at least two classes.")
    if given is None or isinstance(min(labels), str):
        return {label: str(label) for label in sorted(labels)}
    names = [printable(name) for name in given.astype(str).ravel().tolist()]
    if min(labels) < 0 or max(labels) >= len(names) or len(set(names)) < len(names):
        raise LonasError(f"'classes' in {path} must hold a different name for each label, counting from 0.")
    return {label: names[label] for label in sorted(labels)}


def load_npz(path: Path, size: Size | None) -> ImageData:
    arrays = _read(path)
    images, labels = {}, {}
    for split, pair in _by_split(arrays, path).items():
        images[split] = _channels_last(pair["images"], f"{path} ({split})")
        labels[split] = _labels(pair["labels"], len(images[split]), f"{path} ({split})")
    names = _class_names(set(labels["train"]), arrays.get("classes"), path)
    for split in images:
        if strangers := set(labels[split]) - names.keys():
            raise LonasError(f"The class '{min(strangers)}' is in the {split} split of {path}, not in train.")
        if images[split].shape[3] != images["train"].shape[3]:
            raise LonasError(f"The {split} and train images of {path} have different numbers of channels.")
    size = size or default_size([images["train"].shape[1:3]])
    scale = np.float32(255 / _white_level(list(images.values()), path))
    pixels = [
        resized((chunk * scale).round().astype(np.uint8), size)
        for part in images.values()
        for chunk in np.array_split(part, min(len(part), 1 + part.size // 2**24))
    ]
    rows = [(names[label], split) for split in images for label in labels[split]]
    return from_rows(printable(path.name), torch.cat(pixels), list(names.values()), *zip(*rows, strict=True))
