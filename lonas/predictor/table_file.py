"""A CSV file as people save it, plain or gzipped."""

import csv
import io
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from lonas.csv_text import read_csv_text
from lonas.errors import LonasError

_SEPARATORS = ",;\t|"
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
    body: str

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
        reader = csv.reader(io.StringIO(self.body), delimiter=self.separator, skipinitialspace=True)
        try:
            for cells in reader:
                row, cells = self.header_line + reader.line_num, [cell.strip() for cell in cells]
                if any(cells[len(self.columns) :]):
                    raise self.error(row, f"It has more cells than the header. Quote any '{self.separator}'.")
                if any(cells):
                    yield row, cells + [""] * (len(self.columns) - len(cells))
        except csv.Error as error:
            raise self.error(self.header_line + reader.line_num, error) from None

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
    text = read_csv_text(path)
    for line_number in range(1, LINES_BEFORE_HEADER + 1):
        line = text.readline()[: csv.field_size_limit()]
        separator = max(_SEPARATORS, key=line.count)
        columns = [column_name(cell) for cell in next(csv.reader([line], delimiter=separator), [])]
        if set(columns) & set(ARCHITECTURE_COLUMNS):
            while not columns[-1]:
                columns.pop()
            return TableFile(path, columns, separator, line_number, text.read())
    raise LonasError(
        f"{path}, row 1: The header needs a column 'arch', or the columns 'adjacency' and 'ops'."
    )
