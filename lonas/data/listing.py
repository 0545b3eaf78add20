"""Which files of a folder are images, and the class and split of each."""

import logging
import os
import unicodedata
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from lonas.errors import LonasError

logger = logging.getLogger(__name__)

# HEIC is among them so that such photos are reported as unreadable, not passed over.
SUFFIXES = {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".bmp", ".tif", ".tiff", ".gif", ".avif"}
SUFFIXES |= {".ppm", ".pgm", ".pbm", ".pnm", ".heic", ".heif"}
CLUTTER = {"__macosx", "__pycache__", "@eadir", "$recycle.bin", "thumbs.db", "desktop.ini"}
SPLITS = {"train": "train", "training": "train", "test": "test", "testing": "test"}
SPLITS |= dict.fromkeys(("val", "valid", "validation"), "validation")


class Entry(NamedTuple):
    path: Path
    split: str
    label: str


def printable(name: str | Path) -> str:
    """One spelling of each accent, which macOS and Linux store differently, and no undecodable byte."""
    return unicodedata.normalize("NFC", os.fsencode(name).decode(errors="replace"))


def _children(folder: Path) -> tuple[list[Path], list[Path]]:
    """Return (folders, files), without clutter, in the same order on every system."""
    with os.scandir(folder) as entries:
        kept = [each for each in entries if each.name[0] != "." and each.name.lower() not in CLUTTER]
    kept.sort(key=lambda each: printable(each.name))
    folders: list[Path] = []
    files: list[Path] = []
    for each in kept:
        (folders if os.path.isdir(each) else files).append(folder / each.name)  # noqa: PTH112
    return folders, files


def _is_image(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES


def _files_under(folder: Path, visited: set[Path]) -> Iterator[Path]:
    real = folder.resolve()
    if real in visited:  # A link that leads back.
        return
    visited.add(real)
    folders, files = _children(folder)
    yield from files
    for child in folders:
        yield from _files_under(child, visited)


def images_under(folder: Path) -> list[Path]:
    return [path for path in _files_under(folder, set()) if _is_image(path)]


def _split_folders(root: Path) -> dict[str, Path]:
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
        logger.warning("Ignoring %s, which is not train, val or test.", other)
    return splits


def list_folder(root: Path) -> list[Entry]:
    entries: list[Entry] = []
    ignored: list[Path] = []
    splits = _split_folders(root)
    for split, folder in splits.items():
        classes, loose = _children(folder)
        if broken := [path for path in loose if not path.suffix and not path.exists()]:
            raise LonasError(f"{broken[0]} is a broken link.")
        if images := [path for path in loose if _is_image(path)]:
            if not classes:
                raise LonasError(f"{folder} holds images but no class folders. Make a folder for each class.")
            logger.warning("Ignoring images in no class folder: %d, such as %s.", len(images), images[0])
        for class_folder in classes:
            files = list(_files_under(class_folder, {root.resolve(), folder.resolve()}))
            found = [Entry(path, split, printable(class_folder.name)) for path in files if _is_image(path)]
            if not found and split == "train":
                raise LonasError(f"The class folder {class_folder} has no images. Fill it, or remove it.")
            entries += found
            ignored += [path for path in files if not _is_image(path)]
    if ignored:
        logger.info("Ignoring files with no image suffix: %d, such as %s.", len(ignored), ignored[0])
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
