"""Labels from a CSV beside the images, as spreadsheets save it."""

import csv
import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from lonas.csv_text import read_csv_text
from lonas.data.split_names import EVALUATION, TEST, TRAIN, UNLABELLED, split_of, words_of
from lonas.data.tree import SUFFIXES, Entry, Folder, printable
from lonas.errors import LonasError

LABEL_SUFFIXES = (".csv", ".tsv")
LINES_SAMPLED = 200
# In order of preference.
_LABEL_TITLES = (
    "label",
    "labels",
    "class",
    "classes",
    "category",
    "target",
    "diagnosis",
    "species",
    "breed",
    "y",
)
_SPLIT_TITLES = ("split", "set", "subset", "partition", "usage", "dataset")
_FILE_WORDS = {"file", "filename", "filepath", "path", "image", "img", "photo", "picture"}
Row = tuple[int, list[str]]


class NoLabels(LonasError):
    pass


def label_files_in(folders: Iterable[Folder]) -> list[Path]:
    files = (path for folder in dict.fromkeys(folders) for path in folder.other_files)
    # A competition's sample submission has the form of a label file, and made-up labels.
    return [
        each
        for each in files
        if each.suffix.lower() in LABEL_SUFFIXES and "submission" not in each.name.lower()
    ]


class _Finder:
    """Finds the images that a cell may mean: by the end of their path, with or without the suffix."""

    def __init__(self, images: list[Path]) -> None:
        self._by_stem: dict[str, list[Path]] = defaultdict(list)
        for path in images:
            self._by_stem[self._key(printable(path.stem))].append(path)

    @staticmethod
    def _key(stem: str) -> str:
        # A spreadsheet drops the leading zeros of a number, and may add decimals.
        return (
            stem.partition(".")[0].lstrip("0")
            if re.fullmatch(r"\d+(\.0+)?", stem)
            else stem.casefold() or "/"
        )

    def __call__(self, cell: str) -> list[Path]:
        *folders, name = printable(cell).replace("\\", "/").split("/")
        stem, dot, suffix = name.rpartition(".")
        found = self._by_stem.get(self._key(stem if f"{dot}{suffix}".lower() in SUFFIXES else name), [])

        def likeness(path: Path) -> tuple[int, bool]:
            pairs = zip(reversed(folders), map(printable, reversed(path.parts[:-1])), strict=False)
            same = [*(ours == theirs for ours, theirs in pairs), False].index(False)
            return same, name in (printable(path.name), printable(path.stem))

        if len(found) < 2:
            return found
        scores = list(map(likeness, found))
        best = max(scores)
        return [path for path, score in zip(found, scores, strict=True) if score == best]


def _rows_of(path: Path) -> list[Row]:
    lines = read_csv_text(path).readlines()

    def split_rows(separator: str) -> int:
        return sum(separator in line for line in lines[:LINES_SAMPLED])

    reader = csv.reader(lines, delimiter=max("\t;|,", key=split_rows), skipinitialspace=True)
    try:
        rows = [(reader.line_num, [" ".join(cell.split()) for cell in cells]) for cells in reader]
    except csv.Error as error:
        raise LonasError(f"{path}, row {reader.line_num}: {error}.") from None
    width = max((len(cells) for _, cells in rows), default=0)
    if width * len(rows) > 4 * sum(map(len, lines)):
        raise LonasError(f"{path} is not a table: a few of its rows have far more cells than the rest.")
    return [(number, cells + [""] * (width - len(cells))) for number, cells in rows if any(cells)]


class _Sheet:
    def __init__(self, path: Path, images: list[Path]) -> None:
        self.path, self.find, rows = path, _Finder(images), _rows_of(path)
        columns = range(len(rows[0][1]) if rows else 0)
        spread = rows[:LINES_SAMPLED] + rows[LINES_SAMPLED :: max(1, len(rows) // LINES_SAMPLED)]
        # Labels or row numbers may match numbered files by chance, so suffixes and then titles break ties.
        found = [{cells[at] for _, cells in spread if self.find(cells[at])} for at in columns]
        self.rows: list[Row] = []
        self.titles = [""] * len(columns)
        if not any(found):
            return
        titled = {
            at
            for _, cells in rows[:10]
            for at in columns
            if not self.find(cells[at]) and _names_files(cells[at])
        }
        self.file_column = max(
            (at for at in columns if found[at]),
            key=lambda at: (any(_has_suffix(cell) for cell in found[at]), at in titled, len(found[at]), at),
        )
        first = next(at for at, (_, cells) in enumerate(rows) if self.find(cells[self.file_column]))
        while first and self._is_data(rows[first - 1][1], rows[first:]):
            first -= 1
        self.rows = [row for row in rows[first:] if not first or row[1] != rows[first - 1][1]]
        if first and sum(map(bool, rows[first - 1][1])) > 1:
            self.titles = [title.lower() for title in rows[first - 1][1]]

    def _is_data(self, cells: list[str], later: list[Row]) -> bool:
        """Tell a row whose image is missing from a header."""
        name = cells[self.file_column]
        repeats = any(
            cell and cell == other[at]
            for _, other in later[:LINES_SAMPLED]
            for at, cell in enumerate(cells)
            if other != cells
        )
        return _has_suffix(name) or name.isdecimal() or repeats

    def column_titled(self, titles: Iterable[str]) -> int | None:
        plain = [re.sub(r"[\W_]*(name|id)$", "", title) or title for title in self.titles]
        options = (
            at
            for names in (self.titles, plain)
            for title in titles
            for at, each in enumerate(names)
            if each == title
        )
        return next((at for at in options if at != self.file_column), None)

    def labels(self, by_header: bool) -> list[str] | None:
        """Return each row's label, or None if it has no labels."""
        taken = (self.file_column, self.column_titled(_SPLIT_TITLES))
        others = [
            at
            for at in range(len(self.titles))
            if at not in taken and any(cells[at] for _, cells in self.rows)
        ]
        # A data frame's index has no title, or one like "id", and counts the rows.
        others = [at for at in others if not self._counts_rows(at)]
        column = self.column_titled(_LABEL_TITLES)
        if column is None and len(others) == 1 and not by_header:
            column = others[0]
        if column is not None:
            if self.titles.count(self.titles[column]) > 1 and self.titles[column]:
                raise LonasError(f"{self.path} has two columns called '{self.titles[column]}'. Keep one.")
            return [self._label(cells[column], number) for number, cells in self.rows]
        if not others:
            return None
        if all(
            self.titles[at] and cells[at] in ("0", "1", "0.0", "1.0")
            for at in others
            for _, cells in self.rows
        ):
            return [self._one_hot_label(row, others) for row in self.rows]
        names = ", ".join(self.titles[at] or f"column {at + 1}" for at in others[:10])
        raise LonasError(
            f"In {self.path}, the labels could be in any of: {names}. Give their column the title 'label'."
        )

    def _counts_rows(self, column: int) -> bool:
        values = [cells[column] for _, cells in self.rows]
        return len(values) > 2 and all(map(str.isdecimal, values)) and len(set(values)) == len(values)

    def _label(self, cell: str, row: int) -> str:
        if whole := re.fullmatch(r"(-?\d+)[.,]0+", cell):
            return whole[1]
        if re.fullmatch(r"-?\d*[.,]\d+", cell):
            raise LonasError(f"{self.path}, row {row}: the label {cell} is a fraction. Labels name classes.")
        return "" if cell in ("NaN", "nan", "#N/A", "N/A") else printable(cell)

    def _one_hot_label(self, row: Row, columns: list[int]) -> str:
        marked = [self.titles[at] for at in columns if row[1][at].startswith("1")]
        if len(marked) > 1:
            raise LonasError(
                f"{self.path}, row {row[0]} marks {len(marked)} classes. Give one label to each image."
            )
        return marked[0] if marked else ""


def _has_suffix(cell: str) -> bool:
    return cell.lower().endswith(tuple(SUFFIXES))


def _names_files(title: str) -> bool:
    return bool(_FILE_WORDS & set(words_of(title)))


def _split_by_place(path: Path, top: Folder) -> str | None:
    """The innermost folder that names a split decides."""
    parts = path.parent.relative_to(top.path).parts if path.is_relative_to(top.path) else ()
    return next(filter(None, map(split_of, reversed(parts))), None)


def entries_by_label_files(
    files: list[Path], top: Folder, notices: list[str], by_header: bool = False
) -> list[Entry]:
    """With `by_header`, only a column with a title such as 'label' counts."""
    places = {
        path: split
        for folder in top.walk()
        for split in [_split_by_place(folder.path / "_", top)]
        for path in folder.images
    }
    entries: dict[Path, Entry] = {}
    for file in files:
        split = split_of(file.stem) or _split_by_place(file, top)
        # Numbered files recur in each split, so a file looks first where its own name points.
        near = [path for path, place in places.items() if place == split]
        sheet = _Sheet(file, near if split and near else list(places))
        if not sheet.rows or (labels := sheet.labels(by_header)) is None:
            notices.append(
                f"Ignoring {file}: it has no {'labels' if sheet.rows else 'names of images here'}."
            )
            continue
        for row, entry in _entries_of(sheet, labels, split, places, notices):
            if (earlier := entries.setdefault(entry.path, entry)) != entry:
                what = (
                    f"labels '{earlier.label}' and '{entry.label}'"
                    if earlier.label != entry.label
                    else f"splits {earlier.split} and {entry.split}"
                )
                raise LonasError(f"{file}, row {row}: {entry.path.name} has both the {what}. Keep one.")
    if not entries:
        raise NoLabels(
            f"{top.path} has no class folders, and {', '.join(each.name for each in files)} gives no labels "
            "for its "
            "images. A label file needs a column of file names, and one of labels."
        )
    if unlisted := [path for path in places if path not in entries]:
        notices.append(f"Leaving out images with no label: {len(unlisted)}, such as {unlisted[0]}.")
    return [entries[path] for path in places if path in entries]


def _entries_of(
    sheet: _Sheet, labels: list[str], split: str | None, places: dict[Path, str | None], notices: list[str]
) -> Iterable[tuple[int, Entry]]:
    split_column, missing = sheet.column_titled(_SPLIT_TITLES), []
    if split_column is not None and not any(split_of(cells[split_column]) for _, cells in sheet.rows):
        split_column = None
    for (row, cells), label in zip(sheet.rows, labels, strict=True):
        name, stated = cells[sheet.file_column], split
        if split_column is not None and not (stated := split_of(cells[split_column])) and label:
            raise LonasError(f"{sheet.path}, row {row}: '{cells[split_column]}' is not train, val or test.")
        found = sheet.find(name)
        found = [path for path in found if stated and places[path] == stated] or found
        if len(found) > 1:
            raise LonasError(
                f"{sheet.path}, row {row}: '{name}' could be {found[0]} or {found[1]}. Add its folder."
            )
        if not found:
            missing.append(f"row {row}, '{name}'")
        elif label and (chosen := stated or places[found[0]] or TRAIN) != UNLABELLED:
            yield row, Entry(found[0], TEST if chosen == EVALUATION else chosen, label)
    if missing:
        notices.append(f"Rows of {sheet.path} that name no image here: {len(missing)}, such as {missing[0]}.")
