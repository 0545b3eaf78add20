"""Finds the images that a label file's cell may mean."""

import re
from collections import defaultdict
from difflib import get_close_matches
from pathlib import Path

from lonas.data.readers.tree import SUFFIXES, printable

NAMES_COMPARED = 5_000


def has_suffix(cell: str) -> bool:
    return cell.lower().endswith(tuple(SUFFIXES))


def _key(stem: str) -> str:
    # A spreadsheet drops the leading zeros of a number, and may add decimals.
    return stem.partition(".")[0].lstrip("0") if re.fullmatch(r"\d+(\.0+)?", stem) else stem.casefold() or "/"


class Finder:
    """By the end of their path, with or without the suffix."""

    def __init__(self, images: list[Path]) -> None:
        self._images = images
        # From a stem and the folders above it, innermost first. A level is filled when a cell first needs it.
        self._by_ending: dict[tuple[str, ...], list[Path]] = defaultdict(list)
        self._opened: set[tuple[str, ...]] = set()
        self._answers: dict[tuple[tuple[str, ...], str], list[Path]] = {}
        for path in images:
            self._by_ending[_key(printable(path.stem)),].append(path)

    def __call__(self, cell: str) -> list[Path]:
        *folders, name = printable(cell).replace("\\", "/").split("/")
        ending: tuple[str, ...] = (_key(name.rpartition(".")[0] if has_suffix(name) else name),)
        if len(found := self._by_ending.get(ending, [])) < 2:
            return found
        for folder in reversed(folders):
            if ending not in self._opened:
                self._opened.add(ending)
                for path in (each for each in found if len(each.parts) > len(ending)):
                    self._by_ending[*ending, printable(path.parts[-1 - len(ending)])].append(path)
            if (*ending, folder) not in self._by_ending:
                break
            found = self._by_ending[ending := (*ending, folder)]
        if (ending, name) not in self._answers:
            exact = [path for path in found if name in (printable(path.name), printable(path.stem))]
            self._answers[ending, name] = exact or found
        return self._answers[ending, name]

    def nearest_name(self, cell: str) -> str | None:
        name, names = re.split(r"[/\\]", cell)[-1][-255:], [printable(path.name) for path in self._images]
        within = [each for each in names if name.endswith(each) or each.endswith(name)]
        return next(iter(get_close_matches(name, (within or names)[:NAMES_COMPARED], 1, 0)), None)
