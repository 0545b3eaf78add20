"""Pre-train, fit, rank and search, from files to files."""

import logging
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from random import Random
from typing import Any

from pydantic import Field

from lonas.cells.nb201 import all_cells
from lonas.cells.table_file import TableFile, read_table_file
from lonas.errors import LonasError
from lonas.evolution.spaces import sample_distinct
from lonas.evolution.state import SearchState
from lonas.files import Stored, sole_writer
from lonas.predictor import guided
from lonas.predictor.families import NB201, REG, Family
from lonas.predictor.fit import fit, read_predictor, save_predictor
from lonas.predictor.pretrain import (
    CELLS_PER_EPOCH,
    EncoderFile,
    Schedule,
    pretrain,
    read_encoder,
    schedule_values,
)
from lonas.predictor.table import is_validation, read_table, score_column
from lonas.progress import report_progress
from lonas.seeds import derive_seed
from lonas.store.config import checked

logger = logging.getLogger(__name__)


def _unlabelled(source: str) -> tuple[Family, list[str]]:
    name = source.lower().replace("-", "")
    if name == NB201.name:
        return NB201, list(map(str, all_cells()))
    if name == REG.name:
        return REG, sample_distinct(REG.space, CELLS_PER_EPOCH, Random(0))
    table = read_table(read_table_file(Path(source)))
    return table.family, table.archs


def pretrain_encoder(source: str, out: Path, method: str, preset: str | None, **changes: Any) -> EncoderFile:
    family, archs = _unlabelled(source)
    schedule = checked(Schedule, schedule_values(method, family, len(archs), preset) | changes)
    return pretrain(family, archs, schedule, out)


def fit_predictor(
    path: Path, out: Path, score: str | None, encoder: Path | None, seed: int, **schedule: Any
) -> tuple[str, int]:
    """Return the column that was fitted, and its number of labels."""
    file = read_table_file(path)
    column = score_column(file, score)
    table = read_table(file, [column])
    weights = read_encoder(encoder, table.family) if encoder else None
    labelled = table.scores[column]
    save_predictor(out, fit(table.family, labelled, seed, weights, **schedule), column, len(labelled))
    return column, len(labelled)


def rank_table(predictor_path: Path, path: Path) -> list[tuple[str, float]]:
    predictor, table = read_predictor(predictor_path), read_table(read_table_file(path))
    if predictor.family is not table.family:
        raise LonasError(
            f"{predictor_path} predicts {predictor.family.name}, and {path} is {table.family.name}."
        )
    return sorted(zip(table.archs, predictor.predict(table.archs), strict=True), key=lambda pair: -pair[1])


class TableSearch(Stored):
    KIND = "lonas-table-search"

    strategy: guided.Strategy
    score: str
    fingerprint: int
    """Of the scores and the encoder."""
    state: SearchState = Field(default_factory=SearchState)


@dataclass(frozen=True)
class TableResult:
    score: str
    history: dict[str, float]
    best: str
    test: dict[str, float]
    """The best architecture's test accuracy by its column, looked up after the search."""


def _test_column(file: TableFile, column: str) -> list[str]:
    """Return the test column that goes with the searched one. Refuse to search it in that one's place."""
    pairs = {
        name: "_".join("test" if is_validation(word) else word for word in name.split("_"))
        for name in file.columns
        if is_validation(name)
    }
    for validation, test in pairs.items():
        if test == column:
            raise LonasError(f"A search must not select on {column}: use --score {validation}.")
    if "test" in column.split("_"):
        logger.warning("This search selects on %s, so its result is optimistic.", column)
    return [pairs[column]] if pairs.get(column) in file.columns else []


def search_table(
    path: Path, score: str | None, encoder: Path | None, out: Path | None, **chosen: Any
) -> TableResult:
    file = read_table_file(path)
    column = score_column(file, score)
    tests = _test_column(file, column)
    table = read_table(file, [column, *tests])
    family, scores = table.family, table.scores[column]
    strategy = checked(guided.Strategy, {"queries": guided.QUERIES[family.name], **chosen})
    if encoder and not strategy.method.startswith("npenas"):
        raise LonasError(f"--method {strategy.method} uses no predictor, so it takes no --encoder.")
    weights = read_encoder(encoder, family) if encoder else None
    fingerprint = derive_seed(scores, encoder.read_bytes() if encoder else None)
    search = TableSearch(strategy=strategy, score=column, fingerprint=fingerprint)

    def on_change(state: SearchState) -> None:
        if out:
            search.write(out)
        report_progress("Search", len(state.scored), strategy.queries)

    with sole_writer(out, is_file=True) if out else nullcontext():
        if out and out.exists():
            earlier = TableSearch.read(out)
            if earlier.model_copy(update={"state": SearchState()}) != search:
                raise LonasError(f"{out} is from another table or other settings. Choose another --out.")
            search = earlier
        space = guided.TableSpace(family, list(scores), scores.keys())
        guided.search_table(space, scores.__getitem__, strategy, weights, search.state, on_change)
    history = {each.genome: scores[each.genome] for each in search.state.history}
    best = max(history, key=history.__getitem__)
    test = {name: table.scores[name][best] for name in tests if best in table.scores[name]}
    return TableResult(column, history, best, test)
