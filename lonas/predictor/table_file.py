"""The header and cells of a table of architectures."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from lonas.errors import LonasError
from lonas.storage.csv_file import Row, read_csv

ARCHITECTURE_COLUMNS = ("arch", "genome", "architecture", "adjacency")
LINES_BEFORE_HEADER = 20


def column_name(text: str) -> str:
    return re.sub(r"[\s_-]+", "_", text.strip().lower())


@dataclass(frozen=True)
class TableFile:
    path: Path
    columns: list[str]
    separator: str
    header_line: int
    body: list[Row]

    def error(self, row: int, cause: object) -> LonasError:
        return LonasError(f"{self.path}, row {row}: {cause}")

    def index(self, column: str) -> int:
        name = column_name(column)
        if self.columns.count(name) != 1:
            problem = "two columns" if name in self.columns else "no column"
            raise self.error(
                self.header_line, f"There is {problem} '{name}' among: {', '.join(self.columns)}."
            )
        return self.columns.index(name)

    def rows(self) -> Iterator[tuple[int, list[str]]]:
        """Yield each row that is not blank, with its line number."""
        for row, cells in self.body:
            if any(cells[len(self.columns) :]):
                raise self.error(row, f"It has more cells than the header. Quote any '{self.separator}'.")
            yield row, cells + [""] * (len(self.columns) - len(cells))

    def number(self, text: str, row: int, column: str) -> float:
        plain = text.removesuffix("%").replace("−", "-")
        try:
            # Spreadsheets that separate with anything but commas may write a decimal comma.
            value = float(plain if self.separator == "," else plain.replace(",", "."))
        except ValueError:
            value = math.nan
        if not math.isfinite(value):
            raise self.error(row, f"The {column} '{text[:40]}' is not a number.")
        return value


def read_table_file(path: Path) -> TableFile:
    separator, rows = read_csv(path)
    for place, (line_number, cells) in enumerate(rows[:LINES_BEFORE_HEADER]):
        columns = list(map(column_name, cells))
        if set(columns) & set(ARCHITECTURE_COLUMNS):
            while not columns[-1]:
                columns.pop()
            return TableFile(path, columns, separator, line_number, rows[place + 1 :])
    raise LonasError(
        f"{path}, row 1: The header needs a column 'arch', or the columns 'adjacency' and 'ops'."
    )
