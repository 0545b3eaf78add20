"""The rows of a CSV file as spreadsheets save it, plain or gzipped."""

import csv
import gzip
import io
import zlib
from pathlib import Path
from typing import NamedTuple

from lonas.errors import LonasError

MAX_BYTES = 2**28
SEPARATORS, LINES_SAMPLED = "\t;|,", 200
# A line number, and the cells.
Row = tuple[int, list[str]]


class Csv(NamedTuple):
    separator: str
    rows: list[Row]
    """Those that are not blank. They may differ in length."""


def read_lines(path: Path) -> list[str]:
    try:
        with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as file:
            content = file.read(MAX_BYTES + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise LonasError(f"Cannot read {path}: {getattr(error, 'strerror', None) or error}.") from None
    if len(content) > MAX_BYTES:
        raise LonasError(f"{path} is larger than the 256 MiB limit for a table.")
    try:
        return io.StringIO(content.decode("utf-8-sig"), newline=None).readlines()
    except UnicodeDecodeError:
        raise LonasError(f"{path} is not UTF-8 text. Save it as CSV UTF-8.") from None


def read_csv(path: Path) -> Csv:
    lines = read_lines(path)
    separator = max(SEPARATORS, key=lambda each: sum(each in line for line in lines[:LINES_SAMPLED]))
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    try:
        rows = [(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
    except csv.Error as error:
        raise LonasError(f"{path}, row {reader.line_num}: {error}.") from None
    return Csv(separator, [row for row in rows if any(row[1])])
