"""The rows of a label file: a CSV, Hugging Face's metadata.jsonl, or Edge Impulse's info.labels."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from lonas.data.readers.tree import Folder
from lonas.data.reading import Reading
from lonas.errors import LonasError
from lonas.storage.csv_file import Row, read_csv, read_lines

_CSV_SUFFIXES = (".csv", ".tsv")
LABEL_SUFFIXES = (*_CSV_SUFFIXES, ".jsonl", ".labels")
_JSON_NAMES = ("metadata.jsonl", "info.labels")
ONE_LABEL = "lonas takes one label for each image"
BOXES = "lonas classifies whole images. Crop each box into a folder of its class, or export class labels"


def label_files_in(folders: Iterable[Folder], reading: Reading) -> list[Path]:
    files = (path for folder in dict.fromkeys(folders) for path in folder.other_files)
    # A competition's sample submission has the form of a label file, and made-up labels.
    return [
        each
        for each in files
        if (each.suffix.lower() in _CSV_SUFFIXES and "submission" not in each.name.lower())
        or (reading.vets_labels and each.name.lower() in _JSON_NAMES)
    ]


def _object(text: str, place: str) -> dict[str, Any]:
    try:
        value = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise LonasError(f"{place} is not valid JSON: {error}.") from None
    if not isinstance(value, dict):
        raise LonasError(f"{place} is not a JSON object.")
    return value


def _cell(value: Any) -> str:
    if isinstance(value, list):
        return "|".join(str(each) for each in value)
    return "" if value is None or isinstance(value, dict) else str(value)


def _of_json_lines(path: Path) -> list[Row]:
    lines = ((number, line) for number, line in enumerate(read_lines(path), 1) if line.strip())
    records = {number: _object(line, f"{path}, row {number}") for number, line in lines}
    titles = list(dict.fromkeys(title for record in records.values() for title in record))
    if "objects" in titles:
        raise LonasError(f"{path} has boxes for detecting objects, and {BOXES}.")
    if len(titles) * len(records) > 4 * sum(map(len, records.values())):
        raise LonasError(f"{path} is not a table: its rows have different keys.")
    return [
        (0, titles),
        *((row, [_cell(each.get(title)) for title in titles]) for row, each in records.items()),
    ]


def _of_edge_impulse(path: Path) -> list[Row]:
    files = _object("".join(read_lines(path)), str(path)).get("files")
    if not isinstance(files, list) or not all(isinstance(each, dict) for each in files):
        raise LonasError(f"{path} has no list of 'files', as Edge Impulse writes.")
    rows = [(0, ["path", "split", "label"])]
    for number, file in enumerate(files, 1):
        if file.get("boundingBoxes"):
            raise LonasError(f"{path} has boxes for detecting objects, and {BOXES}.")
        label = file.get("label")
        if isinstance(label, dict):
            if label.get("type") == "multi-label":
                raise LonasError(f"{path} gives {file.get('path')} several labels, and {ONE_LABEL}.")
            label = label.get("label")
        # The category "split" leaves the choice to the reader.
        split = "training" if file.get("category") in (None, "split") else file["category"]
        rows.append((number, list(map(_cell, (file.get("path"), split, label)))))
    return rows


def rows_of(path: Path) -> list[Row]:
    """All of one length."""
    readers = {".jsonl": _of_json_lines, ".labels": _of_edge_impulse}
    rows = reader(path) if (reader := readers.get(path.suffix.lower())) else read_csv(path).rows
    width = max((len(cells) for _, cells in rows), default=0)
    if width * len(rows) > 4 * sum(len(cell) + 1 for _, cells in rows for cell in cells):
        raise LonasError(f"{path} is not a table: a few of its rows have far more cells than the rest.")
    return [
        (row, [" ".join(cell.split()) for cell in cells] + [""] * (width - len(cells))) for row, cells in rows
    ]
