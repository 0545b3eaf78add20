"""Pre-train, fit, rank and search, from files to files."""

import logging
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import Field

from lonas.errors import LonasError
from lonas.evolution.state import SearchState
from lonas.predictor import guided
from lonas.predictor.families import family_named
from lonas.predictor.fit import fit, read_predictor, save_predictor
from lonas.predictor.pretrain import (
    CELLS_PER_EPOCH,
    EncoderFile,
    Schedule,
    pretrain,
    read_encoder,
    schedule_values,
)
from lonas.predictor.table import is_validation, lower_is_better, read_table, score_column
from lonas.predictor.table_file import TableFile, read_table_file
from lonas.runtime.progress import report_progress
from lonas.runtime.seeds import derive_seed
from lonas.spaces.encoding import Family
from lonas.spaces.registry import space_names
from lonas.storage.files import Stored, sole_writer
from lonas.validation import validated

logger = logging.getLogger(__name__)


def _unlabelled(source: str) -> tuple[Family, list[str]]:
    name = source.lower().replace("-", "")
    if name in space_names() and (archs := family_named(name).unlabelled(CELLS_PER_EPOCH)):
        return family_named(name), archs
    table = read_table(read_table_file(Path(source)))
    return table.family, table.archs


def pretrain_encoder(source: str, out: Path, method: str, preset: str | None, **changes: Any) -> EncoderFile:
    family, archs = _unlabelled(source)
    schedule = validated(Schedule, schedule_values(method, family, len(archs), preset) | changes)
    return pretrain(family, archs, schedule, out)


def fit_predictor(
    path: Path,
    out: Path,
    score: str | None,
    lower: bool | None,
    encoder: Path | None,
    seed: int,
    **schedule: Any,
) -> tuple[str, int]:
    """Return the column that was fitted, and its number of labels."""
    file = read_table_file(path)
    column = score_column(file, score)
    table = read_table(file, [column])
    weights = read_encoder(encoder, table.family) if encoder else None
    sign = -1 if lower_is_better(column, lower) else 1
    labelled = {arch: sign * value for arch, value in table.scores[column].items()}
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
    lower_is_better: bool = False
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
    path: Path, score: str | None, lower: bool | None, encoder: Path | None, out: Path | None, **chosen: Any
) -> TableResult:
    file = read_table_file(path)
    column = score_column(file, score)
    tests = _test_column(file, column)
    table = read_table(file, [column, *tests])
    family, scores = table.family, table.scores[column]
    strategy = validated(guided.Strategy, {"queries": family.queries, **chosen})
    if encoder and not strategy.method.startswith("npenas"):
        raise LonasError(f"--method {strategy.method} uses no predictor, so it takes no --encoder.")
    weights = read_encoder(encoder, family) if encoder else None
    fingerprint = derive_seed(scores, encoder.read_bytes() if encoder else None)
    search = TableSearch(
        strategy=strategy,
        score=column,
        fingerprint=fingerprint,
        lower_is_better=lower_is_better(column, lower),
    )

    def on_change(state: SearchState) -> None:
        if out:
            search.write(out)
        report_progress("Search", len(state.scored), strategy.queries)

    with sole_writer(out, is_file=True) if out else nullcontext():
        if out and out.exists():
            earlier = TableSearch.read(out)
            if lower is None and earlier.lower_is_better != search.lower_is_better:
                way = "lower" if earlier.lower_is_better else "higher"
                logger.warning("%s took a %s %s as better, and carries on so.", out, way, column)
                search.lower_is_better = earlier.lower_is_better
            if earlier.model_copy(update={"state": SearchState()}) != search:
                raise LonasError(f"{out} is from another table or other settings. Choose another --out.")
            search = earlier
        space = guided.TableSpace(family, list(scores), scores.keys())
        sign = -1 if search.lower_is_better else 1
        guided.search_table(
            space, lambda arch: sign * scores[arch], strategy, weights, search.state, on_change
        )
    history = {each.genome: scores[each.genome] for each in search.state.history}
    best = max(history, key=lambda arch: sign * history[arch])
    test = {name: table.scores[name][best] for name in tests if best in table.scores[name]}
    return TableResult(column, history, best, test)
