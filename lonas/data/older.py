"""How lonas 0.1 to 0.3 read data. Their runs and models are still read so, and this never changes."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from statistics import median_low
from typing import TYPE_CHECKING, Any

import numpy as np
from PIL import Image

from lonas.data.readers.scale import Array, chunks_of
from lonas.data.readers.split_names import PLAIN_SPLITS as SPLITS
from lonas.data.readers.tree import FIRST_SUFFIXES, Entry, children_of, printable
from lonas.data.reading import Reading
from lonas.errors import LonasError

if TYPE_CHECKING:
    from lonas.data.dedup.near_duplicates import Duplicates

_children = partial(children_of, errors="replace")


class ThirdReading(Reading):
    rules = 3
    reads_names = keys_in_colour = False

    def duplicates_among(
        self, thumbnails: Array, keys: Array, labels: Sequence[str], names: Sequence[str] = ()
    ) -> "Duplicates":
        from lonas.data.dedup.older import find_duplicates

        return find_duplicates(thumbnails, keys, labels, names)


class SecondReading(ThirdReading):
    rules = 2
    finds_duplicates = suits_training = suits_boards = vets_labels = False

    def class_order(self, labels: Iterable[str]) -> list[str]:
        return sorted(set(labels))

    def typical_of(self, sizes: Sequence[tuple[int, int]]) -> tuple[int, int]:
        return median_low(sizes)


class FirstReading(SecondReading):
    rules = 1
    holds_out_by_keys = reads_deep_values = False
    undecodable = "replace"

    def own_layout(self, root: Path, notices: list[str]) -> list[Entry]:
        return _list_folder(root, notices)

    def own_scale(self, image: Image.Image) -> Image.Image:
        if image.mode[0] not in "IF":
            return image
        values, top = np.asarray(image), 1 if image.mode == "F" else 65535
        if not 0 <= values.min() <= values.max() <= top:
            raise ValueError(f"its values lie outside 0 to {top}, so their scale is unknown")
        return Image.fromarray((values * np.float32(255 / top)).round().astype(np.uint8))

    def own_levels(self, parts: list[Array], path: Path) -> Iterator[Array]:
        low, high = np.min([part.min() for part in parts]), np.max([part.max() for part in parts])
        if low >= 0 and high <= 255:
            white = 1 if high <= 1 else 255
        elif all(part.dtype == np.uint16 for part in parts):
            white = 65535
        else:
            raise LonasError(
                f"The images of {path} run from {low} to {high}. Save them as 0 to 255, or 0 to 1."
            )
        chunks = (chunk for part in parts for chunk in chunks_of(part))
        return ((chunk * np.float32(255 / white)).round().astype(np.uint8) for chunk in chunks)


def reading_by(rules: int, **fields: Any) -> Reading:
    """The one place where a stored number chooses a reader."""
    kinds = Reading, ThirdReading, SecondReading, FirstReading
    return next(kind for kind in kinds if kind.rules == rules)(**fields)


def _is_image(path: Path) -> bool:
    return path.suffix.lower() in FIRST_SUFFIXES


def _files_under(folder: Path, visited: set[Path]) -> Iterator[Path]:
    real = folder.resolve()
    if real in visited:  # A link that leads back.
        return
    visited.add(real)
    folders, files = _children(folder)
    yield from files
    for child in folders:
        yield from _files_under(child, visited)


def _split_folders(root: Path, notices: list[str]) -> dict[str, Path]:
    folders = _children(root)[0]
    # A folder of images alone is a class, even one called train.
    named = [each for each in folders if each.name.lower() in SPLITS]
    if (len(named) < 2 or named != folders) and not any(_children(each)[0] for each in named):
        return {"train": root}
    splits: dict[str, Path] = {}
    for folder in named:
        if (first := splits.setdefault(SPLITS[folder.name.lower()], folder)) != folder:
            raise LonasError(f"{first} and {folder} are the same split. Keep one of them.")
    if "train" not in splits:
        raise LonasError(f"{named[0]} looks like a split, but {root} has no train folder beside it.")
    others = [each for each in folders if each not in named]
    if others and len(splits) == 1:
        raise LonasError(
            f"{splits['train']} could be the training split, or a class beside {others[0].name}. Pass it "
            "as --dataset if it is the split, or rename it if it is a class."
        )
    for other in others:
        notices.append(f"Ignoring {other}, which is not train, val or test.")
    return splits


def _list_folder(root: Path, notices: list[str]) -> list[Entry]:
    entries: list[Entry] = []
    ignored: list[Path] = []
    splits = _split_folders(root, notices)
    for split, folder in splits.items():
        classes, loose = _children(folder)
        if broken := [path for path in loose if not path.suffix and not path.exists()]:
            raise LonasError(f"{broken[0]} is a broken link.")
        if images := [path for path in loose if _is_image(path)]:
            if not classes:
                raise LonasError(f"{folder} holds images but no class folders. Make a folder for each class.")
            notices.append(f"Ignoring images in no class folder: {len(images)}, such as {images[0]}.")
        for class_folder in classes:
            files = list(_files_under(class_folder, {root.resolve(), folder.resolve()}))
            found = [
                Entry(path, split, printable(class_folder.name, "replace"))
                for path in files
                if _is_image(path)
            ]
            if not found and split == "train":
                raise LonasError(f"The class folder {class_folder} has no images. Fill it, or remove it.")
            entries += found
            ignored += [path for path in files if not _is_image(path)]
    if ignored:
        notices.append(f"Ignoring files with no image suffix: {len(ignored)}, such as {ignored[0]}.")
    _check_classes(entries, splits)
    return entries


def _check_classes(entries: list[Entry], splits: dict[str, Path]) -> None:
    classes = sorted({entry.label for entry in entries if entry.split == "train"})
    if len(classes) < 2:
        found = f"only one class, '{classes[0]}'" if classes else "no class folders"
        raise LonasError(f"{splits['train']} has {found}. A classifier needs at least two classes.")
    for split, label in dict.fromkeys((entry.split, entry.label) for entry in entries):
        if label not in classes:
            raise LonasError(
                f"The class '{label}' is in {splits[split]} but not in {splits['train']}. Names must match, "
                "letter case included."
            )
