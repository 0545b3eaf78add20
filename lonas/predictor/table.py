"""A table of architectures and their scores."""

import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from statistics import fmean

from lonas.errors import LonasError
from lonas.predictor.families import family_of
from lonas.predictor.table_file import ARCHITECTURE_COLUMNS, TableFile
from lonas.scoring.catalogue import sign_of
from lonas.spaces.encoding import Family

logger = logging.getLogger(__name__)

_NUMBER = re.compile(r"[-+−]?[\d.,]+(e[-+]?\d+)? ?%?", re.IGNORECASE)
_LOWER_IS_BETTER = {"loss", "error", "err", "latency"}
_NOT_SCORES = {*ARCHITECTURE_COLUMNS, "ops", "params", "macs", ""}


@dataclass(frozen=True)
class Table:
    path: Path
    family: Family
    archs: list[str]
    """Canonical and distinct, in the file's order."""
    scores: dict[str, dict[str, float]]
    """For each column that was asked for, the mean score of each architecture that has one."""


def score_column(file: TableFile, given: str | None) -> str:
    """The given column; else `score`; else a validation accuracy; else `fitness`; else the only numbers."""
    if given:
        return file.columns[file.index(given)]
    others = [name for name in file.columns if name not in _NOT_SCORES]
    usual = [name for name in others if name == "score"] or [name for name in others if is_validation(name)]
    usual = sorted(usual, key=_names_a_loss) or [name for name in others if name == "fitness"]
    if not usual and len(others) > 1:
        first_rows = [cells for _, cells in islice(file.rows(), 100)]
        others = [
            name for name in others if any(_NUMBER.fullmatch(row[file.index(name)]) for row in first_rows)
        ]
    if usual or len(others) == 1:
        return (usual or others)[0]
    hint = f" Choose one of {', '.join(others)} with --score." if others else ""
    raise file.error(file.header_line, f"There is no column 'score'.{hint}")


def _names_a_loss(column: str) -> bool:
    return bool(_LOWER_IS_BETTER & set(column.split("_")))


def lower_is_better(column: str, stated: bool | None) -> bool:
    """Unless the user has stated it, the column's name says which way it points."""
    if stated is None and (sign_of(column) < 0 or _names_a_loss(column)):
        logger.info("Taking a lower %s as better. --higher-is-better turns that round.", column)
        return True
    return bool(stated)


def is_validation(column: str) -> bool:
    return bool({"val", "valid", "validation"} & set(column.split("_")))


def read_table(file: TableFile, columns: Sequence[str] = ()) -> Table:
    """A blank or NaN score leaves its architecture unlabelled."""
    named = next(name for name in ARCHITECTURE_COLUMNS if name in file.columns)
    parts = [file.index(name) for name in (("adjacency", "ops") if named == "adjacency" else (named,))]
    values: dict[int, dict[str, list[float]]] = {file.index(name): {} for name in columns}
    archs: dict[str, None] = {}
    family = None
    for row, cells in file.rows():
        text = ":".join([cells[index] for index in parts])
        if not text.strip(":"):
            raise file.error(row, "It has no architecture.")
        family = family or family_of(text)
        try:
            arch = family.parse(text)
        except LonasError as error:
            raise file.error(row, error) from None
        archs[arch] = None
        for index, found in values.items():
            if cells[index].lower() not in ("", "nan"):
                found.setdefault(arch, []).append(file.number(cells[index], row, file.columns[index]))
    if family is None:
        raise LonasError(f"{file.path} has no rows below its header.")
    scores = {}
    for name, found in zip(columns, values.values(), strict=True):
        scores[name] = {arch: fmean(repeats) for arch, repeats in found.items()}
        if blank := len(archs) - len(found):
            logger.warning("%d of %d architectures have a blank %s.", blank, len(archs), name)
    return Table(file.path, family, list(archs), scores)
