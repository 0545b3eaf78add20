"""The images, labels and class names in an .npz."""

import zipfile
import zlib
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from lonas.data.readers.scale import Array
from lonas.data.readers.split_names import PLAIN_SPLITS, TRAIN
from lonas.data.readers.tree import printable
from lonas.data.reading import Reading
from lonas.errors import LonasError

MAX_BYTES = 8 * 2**30
_ROLES = dict.fromkeys(("images", "image", "x", "data"), "images")
_ROLES |= dict.fromkeys(("labels", "label", "y", "target", "targets"), "labels")


class Arrays(NamedTuple):
    images: dict[str, Array]
    """(images, height, width, bands) for each split."""
    labels: dict[str, list[str]]
    classes: list[str]
    are_named: bool
    """The labels are text. Numbers give the classes' order themselves."""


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
        cause = str(error)
        if "allow_pickle" in cause:
            cause = (
                "it has Python objects. Save text as labels.astype(str), and images as one array of one size"
            )
        raise LonasError(f"{path} is not an .npz of plain number or text arrays: {cause}.") from None


def _by_split(arrays: dict[str, Array], path: Path, notices: list[str]) -> dict[str, dict[str, Array]]:
    """Understand `images`, `train_images` and `x_train` alike."""
    names: dict[str, dict[str, str]] = {}
    for name in arrays:
        words = name.split("_")
        split = next((PLAIN_SPLITS[word] for word in words if word in PLAIN_SPLITS), TRAIN)
        if role := _ROLES.get("_".join(word for word in words if word not in PLAIN_SPLITS)):
            if role in names.setdefault(split, {}):
                raise LonasError(f"{path} has two arrays that could be the {split} {role}. Keep one.")
            names[split][role] = name
    pairs = {split: pair for split, pair in names.items() if len(pair) == 2}
    if not pairs or (TRAIN in names and TRAIN not in pairs):
        raise LonasError(f"{path} needs the arrays 'images' and 'labels', and has: {', '.join(arrays)}.")
    if unused := sorted(
        arrays.keys() - {"classes", *(name for pair in pairs.values() for name in pair.values())}
    ):
        notices.append(
            f"Leaving out {', '.join(unused)} of {path}: a split is called train, val or test, and needs "
            "both images and labels."
        )
    return {split: {role: arrays[name] for role, name in pair.items()} for split, pair in pairs.items()}


def _channels_last(images: Array, place: str) -> Array:
    if images.dtype.kind not in "buif" or not images.size:
        raise LonasError(f"The images of {place} are empty or not numbers.")
    if images.ndim == 3:
        return images[..., None]
    if images.ndim == 4 and images.shape[3] <= 4:
        return images
    if images.ndim == 4 and images.shape[1] <= 4:
        return images.transpose(0, 2, 3, 1)
    raise LonasError(
        f"The images of {place} have shape {images.shape}, not N×H×W, N×H×W×C or N×C×H×W with up to four "
        "bands."
    )


def _labels(labels: Array, count: int, place: str, errors: str) -> list[Any]:
    if labels.ndim == 2 and labels.shape[1] == 1:
        labels = labels[:, 0]
    elif labels.ndim == 2 and len(labels) == count and np.isin(labels, (0, 1)).all():
        if (marks := labels.sum(1)).min() != 1 or marks.max() != 1:
            raise LonasError(
                f"The rows of labels in {place} mark up to {marks.max():g} classes, and as few as "
                f"{marks.min():g}. lonas needs one label for each image."
            )
        labels = labels.argmax(1)
    if labels.shape != (count,):
        raise LonasError(f"{place} has {count} images, and labels of shape {labels.shape}. Give one to each.")
    if labels.dtype.kind in "SU":
        return [printable(label, errors) for label in labels.tolist()]
    if labels.dtype.kind not in "buif" or not (np.isfinite(labels) & (labels == np.trunc(labels))).all():
        raise LonasError(f"The labels of {place} must be whole numbers or text.")
    return labels.astype(np.int64).tolist()


def _class_names(labels: set[Any], given: Array | None, path: Path) -> dict[Any, str]:
    if given is None or isinstance(min(labels), str):
        return {label: str(label) for label in sorted(labels)}
    names = [
        printable(name) for name in (given if given.dtype.kind == "S" else given.astype(str)).ravel().tolist()
    ]
    if min(labels) < 0 or max(labels) >= len(names) or len(set(names)) < len(names):
        raise LonasError(f"'classes' in {path} must hold a different name for each label, counting from 0.")
    return {label: names[label] for label in sorted(labels)}


def read_npz(path: Path, reading: Reading, notices: list[str]) -> Arrays:
    arrays, errors = _read(path), reading.undecodable
    images, labels = {}, {}
    for split, pair in _by_split(arrays, path, notices).items():
        images[split] = _channels_last(pair["images"], f"{path} ({split})")
        labels[split] = _labels(pair["labels"], len(images[split]), f"{path} ({split})", errors)
    main = TRAIN if TRAIN in images else next(iter(images))
    names = _class_names(set(labels[main]), arrays.get("classes"), path)
    for split in images:
        if strangers := set(labels[split]) - names.keys():
            raise LonasError(
                f"The class '{min(strangers)}' is in the {split} split of {path}, not in {main}."
            )
        if images[split].shape[3] != images[main].shape[3]:
            raise LonasError(f"The {split} and {main} images of {path} have different numbers of channels.")
    named = {split: [names[label] for label in labels[split]] for split in labels}
    return Arrays(images, named, list(names.values()), isinstance(labels[main][0], str))
