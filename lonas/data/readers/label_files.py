"""Labels from a file beside the images."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path

from lonas.data.readers.finder import Finder, has_suffix
from lonas.data.readers.label_rows import BOXES, ONE_LABEL, rows_of
from lonas.data.readers.split_names import (
    EVALUATION,
    TEST,
    TRAIN,
    UNLABELLED,
    split_by_place,
    split_of,
    splits_by_place,
    without_a_label,
    words_of,
)
from lonas.data.readers.tree import Entry, Folder, printable
from lonas.data.reading import Reading
from lonas.errors import LonasError, a_few
from lonas.storage.csv_file import LINES_SAMPLED, Row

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
_BLANKS = {"NaN", "nan", "#N/A", "N/A"}
_MARKS = ("", "0", "1", "0.0", "1.0")
_IMAGE_NAME = re.compile(r"\.(jpe?g|png|bmp|tiff?|webp)\b", re.IGNORECASE)


class NoLabels(LonasError):
    pass


class _Sheet:
    def __init__(self, path: Path, find: Finder, reading: Reading) -> None:
        self.path, self.find, self._reading, rows = path, find, reading, rows_of(path)
        columns = range(len(rows[0][1]) if rows else 0)
        spread = rows[:LINES_SAMPLED] + rows[LINES_SAMPLED :: max(1, len(rows) // LINES_SAMPLED)]
        # Labels or row numbers may match numbered files by chance, so suffixes and then titles break ties.
        found = [{cells[at] for _, cells in spread if self.find(cells[at])} for at in columns]
        self.rows: list[Row] = []
        self.blanks = set() if reading.keep_all_classes else _BLANKS
        self.dropped: list[str] = []
        self.titles = [""] * len(columns)
        self._titles_as_typed = self.titles
        self._stray_name = next(
            (cell for _, cells in spread for cell in cells if _IMAGE_NAME.search(cell)), None
        )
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
            key=lambda at: (any(has_suffix(cell) for cell in found[at]), at in titled, len(found[at]), at),
        )
        first = next(at for at, (_, cells) in enumerate(rows) if self.find(cells[self.file_column]))
        while first and self._is_data(rows[first - 1][1], rows[first : first + LINES_SAMPLED]):
            first -= 1
        self.rows = [row for row in rows[first:] if not first or row[1] != rows[first - 1][1]]
        if first and sum(map(bool, rows[first - 1][1])) > 1:
            self.titles = [title.lower() for title in rows[first - 1][1]]
            self._titles_as_typed = rows[first - 1][1] if reading.vets_labels else self.titles

    def _is_data(self, cells: list[str], later: list[Row]) -> bool:
        """Tell a row whose image is missing from a header."""
        name = cells[self.file_column]
        repeats = any(
            cell and cell == other[at]
            for _, other in later
            for at, cell in enumerate(cells)
            if other != cells
        )
        return has_suffix(name) or name.isdecimal() or repeats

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
        labels = self._stated_labels(by_header)
        if labels is None or not self._reading.vets_labels:
            return labels and ["" if label in self.blanks else label for label in labels]
        if {"xmin", "ymin"} <= {re.sub(r"[\W_]", "", each) for each in self.titles} and not by_header:
            raise LonasError(f"{self.path} has boxes for detecting objects, and {BOXES}.")
        if tagged := _with_several_tags(dict.fromkeys(labels)):
            raise LonasError(
                f"{self.path} has several tags in a cell, like {' and '.join(map(repr, tagged[:2]))}, and "
                f"{ONE_LABEL}. If these are classes of their own, join their words with _."
            )
        unlabelled = self.blanks | without_a_label(set(labels), self._reading)
        self.dropped = sorted(unlabelled & set(labels))
        return ["" if label in unlabelled else label for label in labels]

    @property
    def _chosen_title(self) -> str:
        return " ".join((self._reading.label_column or "").lower().split())

    @property
    def lacks_chosen_column(self) -> bool:
        return bool(self._chosen_title and self.rows) and self._chosen_title not in self.titles

    def why_no_labels(self) -> str | None:
        if self.lacks_chosen_column:
            titles = a_few(filter(None, self._titles_as_typed), 20) or "none, as it has no header"
            return f"It has no column '{self._reading.label_column}'. Its titles are: {titles}."
        if self.rows or not (cell := self._stray_name):
            return None
        if not has_suffix(cell):
            return f"It has '{cell[:80]}'. Columns must be separated by commas, semicolons or tabs."
        return f"It names '{cell[-120:]}', and the nearest file name is '{self.find.nearest_name(cell)}'."

    def _stated_labels(self, by_header: bool) -> list[str] | None:
        of_groups = (
            [" ".join(self._reading.group_column.lower().split())] if self._reading.group_column else []
        )
        taken = (self.file_column, self.column_titled(_SPLIT_TITLES), self.column_titled(of_groups))
        others = [
            at
            for at in range(len(self.titles))
            if at not in taken and any(cells[at] for _, cells in self.rows)
        ]
        # A data frame's index has no title, or one like "id", and counts the rows.
        others = [at for at in others if not self._counts_rows(at)]
        column = (
            self.titles.index(self._chosen_title) if self._chosen_title else self.column_titled(_LABEL_TITLES)
        )
        if column is None and len(others) == 1 and not by_header:
            column = others[0]
        if column is not None:
            if self.titles.count(self.titles[column]) > 1 and self.titles[column]:
                raise LonasError(f"{self.path} has two columns called '{self.titles[column]}'. Keep one.")
            return [self._label(cells[column], number) for number, cells in self.rows]
        if not others:
            return None
        odd = [(row, cells[at]) for row, cells in self.rows for at in others if cells[at] not in _MARKS]
        if all(self.titles[at] for at in others) and 2 * len(odd) < len(self.rows):
            if odd:
                raise LonasError(
                    f"{self.path}, row {odd[0][0]} has '{odd[0][1][:40]}', where the other rows have 0 or 1."
                )
            if len({self._titles_as_typed[at] for at in others}) < len(others):
                raise LonasError(f"In {self.path}, the row above the first image must name each class once.")
            return [self._one_hot_label(row, others) for row in self.rows]
        names = a_few((self._titles_as_typed[at] or f"column {at + 1}" for at in others), 10)
        raise LonasError(
            f"In {self.path}, the labels could be in any of: {names}. Name one with --label-column, or "
            "give it the title 'label'."
        )

    def _counts_rows(self, column: int) -> bool:
        values = [cells[column] for _, cells in self.rows]
        return len(values) > 2 and all(map(str.isdecimal, values)) and len(set(values)) == len(values)

    def _label(self, cell: str, row: int) -> str:
        if whole := re.fullmatch(r"(-?\d+)[.,]0+", cell):
            return whole[1]
        if re.fullmatch(r"-?\d*[.,]\d+", cell):
            raise LonasError(f"{self.path}, row {row}: the label {cell} is a fraction. Labels name classes.")
        return printable(cell)

    def _one_hot_label(self, row: Row, columns: list[int]) -> str:
        marked = [self._titles_as_typed[at] for at in columns if row[1][at].startswith("1")]
        if len(marked) > 1:
            raise LonasError(
                f"{self.path}, row {row[0]} marks {len(marked)} classes. Give one label to each image."
            )
        return marked[0] if marked else ""


def _with_several_tags(labels: dict[str, None]) -> list[str]:
    """The labels that list others. A lone 'orange juice' beside 'orange' and 'juice' is a class."""
    lists = [each for each in labels if "|" in each or re.fullmatch(r"\[.+,.+\]", each)]
    for label in labels:
        parts = [each for each in re.split(r"\s*[,;]\s*" if re.search("[,;]", label) else " ", label) if each]
        if len(set(parts)) > 1 and all(each in labels for each in parts):
            lists.append(label)
    return lists if len(lists) > 1 or re.search("[|,;]", "".join(lists)) else []


def _names_files(title: str) -> bool:
    return bool(_FILE_WORDS & set(words_of(title)))


def _sheets(
    files: list[Path], top: Folder, places: dict[Path, str | None], reading: Reading
) -> Iterator[tuple[_Sheet, str | None]]:
    """Each with the split that its name or place gives."""

    @cache
    def finder_for(split: str | None) -> Finder:
        """Numbered files recur in each split, so a file looks first where its own name points."""
        return Finder([path for path, place in places.items() if split and place == split] or list(places))

    for file in files:
        split = split_of(file.stem) or split_by_place(file, top)
        yield _Sheet(file, finder_for(split), reading), split


def columns_of(files: list[Path], top: Folder, reading: Reading) -> dict[str, dict[Path, str]]:
    """From each title to each image's cell."""
    columns: dict[str, dict[Path, str]] = defaultdict(dict)
    for sheet, _ in _sheets(files, top, places := splits_by_place(top) if files else {}, reading):
        split_column = sheet.column_titled(_SPLIT_TITLES) if sheet.rows else None
        for _, cells in sheet.rows:
            stated = None if split_column is None else split_of(cells[split_column])
            found = sheet.find(cells[sheet.file_column])
            for path in [each for each in found if stated and places[each] == stated] or found[:1]:
                for at, (title, cell) in enumerate(zip(sheet.titles, cells, strict=True)):
                    if title and at != sheet.file_column:
                        columns[title][path] = "" if cell in _BLANKS else cell.casefold()
    return columns


def entries_by_label_files(
    files: list[Path], top: Folder, reading: Reading, notices: list[str], by_header: bool = False
) -> list[Entry]:
    """With `by_header`, only a column with a title such as 'label' counts."""
    places = splits_by_place(top)
    entries: dict[Path, Entry] = {}
    sheets: list[_Sheet] = []
    for sheet, split in _sheets(files, top, places, reading):
        sheets.append(sheet)
        file = sheet.path
        if sheet.lacks_chosen_column:
            notices.append(f"Ignoring {file}: it has no column '{reading.label_column}'.")
            continue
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
        causes = filter(None, (sheet.why_no_labels() for sheet in sheets))
        cause = next(causes, "A label file needs a column of file names, and one of labels.")
        raise NoLabels(
            f"{top.path} has no class folders, and {a_few(each.name for each in files)} gives no labels for "
            f"its images. {cause}"
        )
    if unlisted := [path for path in places if path not in entries]:
        dropped = a_few(dict.fromkeys(label for sheet in sheets for label in sheet.dropped))
        way = f" {dropped} was taken to mean none. If it is a class, add --keep-all-classes." * bool(dropped)
        notices.append(f"Leaving out images with no label: {len(unlisted)}, such as {unlisted[0]}.{way}")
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
