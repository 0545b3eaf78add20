"""The folders and files under a path, without clutter, in the same order on every system."""

import os
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from lonas.errors import LonasError

# HEIC is among them so that such photos are reported as unreadable, not passed over.
FIRST_SUFFIXES = {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".bmp", ".tif", ".tiff", ".gif", ".avif"}
FIRST_SUFFIXES |= {".ppm", ".pgm", ".pbm", ".pnm", ".heic", ".heif"}
SUFFIXES = FIRST_SUFFIXES | {".mpo", ".jif", ".jfi", ".pjpeg", ".pjp", ".apng", ".dib", ".hif"}
ARCHIVES = (".zip", ".tar", ".gz", ".tgz", ".bz2", ".xz", ".7z", ".rar")
CLUTTER = {"__macosx", "__pycache__", "@eadir", "$recycle.bin", "thumbs.db", "desktop.ini"}
MAX_DEPTH = 100


class Entry(NamedTuple):
    path: Path
    split: str
    label: str


def printable(name: str | bytes | Path, errors: str = "backslashreplace") -> str:
    """One spelling of each accent, which macOS and Linux store differently. An undecodable byte is \\xNN."""
    return unicodedata.normalize("NFC", os.fsencode(name).decode(errors=errors))


def children_of(folder: Path, errors: str = "backslashreplace") -> tuple[list[Path], list[Path]]:
    """Return (folders, files)."""
    with os.scandir(folder) as entries:
        kept = [each for each in entries if each.name[0] != "." and each.name.lower() not in CLUTTER]
    kept.sort(key=lambda each: printable(each.name, errors))
    folders: list[Path] = []
    files: list[Path] = []
    for each in kept:
        # Only a link needs a call to the system, which also answers for one that loops.
        is_folder = os.path.isdir(each) if each.is_symlink() else each.is_dir()  # noqa: PTH112
        (folders if is_folder else files).append(folder / each.name)
    return folders, files


@dataclass(frozen=True, eq=False)
class Folder:
    path: Path
    images: list[Path]
    other_files: list[Path]
    folders: list["Folder"]

    @cached_property
    def name(self) -> str:
        return printable(self.path.name)

    @cached_property
    def filled(self) -> list["Folder"]:
        """Its folders that have images, at any depth."""
        return [each for each in self.folders if each.images or each.filled]

    def walk(self) -> Iterator["Folder"]:
        yield self
        for folder in self.folders:
            yield from folder.walk()

    def all_images(self) -> list[Path]:
        return [path for folder in self.walk() for path in folder.images]


def read_tree(root: Path) -> Folder:
    """Links are followed, unless they lead back up or to a folder that the same branch has already."""

    def read(path: Path, seen: set[Path], depth: int) -> Folder:
        if depth > MAX_DEPTH:
            raise LonasError(f"{root} has folders nested deeper than the limit of {MAX_DEPTH}.")
        paths, files = children_of(path)
        folders = []
        for child in paths:
            if (real := child.resolve()) not in seen:
                # Two classes or splits may well link to one folder, so only deeper levels share their memory.
                own = {*seen} if depth < 2 else seen
                own.add(real)
                folders.append(read(child, own, depth + 1))
        images: list[Path] = []
        others: list[Path] = []
        for file in files:
            (images if file.suffix.lower() in SUFFIXES else others).append(file)
        return Folder(path, images, others, folders)

    return read(root, {root.resolve()}, 0)
