"""Predictions as a table, and as CSV."""

import csv
import io
from typing import TYPE_CHECKING

from lonas.errors import visible
from lonas.report.tables import table

if TYPE_CHECKING:
    from lonas.model.predict import Prediction

_FORMULA_STARTS = "=", "+", "-", "@"


def predictions_table(predictions: "list[Prediction]") -> str:
    can_reject = any(each.known is not None for each in predictions)
    rows = [
        [label, f"{share:.3f}", *["yes" if each.known else "no"] * can_reject, each.file]
        for each in predictions
        for label, share in each.top.items()
    ]
    return table(["label", "probability", *["known"] * can_reject, "file"], rows)


def _as_text(name: str) -> str:
    """A spreadsheet would run a cell that begins like a formula, unless an apostrophe comes first."""
    return "'" * name.lstrip().startswith(_FORMULA_STARTS) + visible(name)


def predictions_csv(predictions: "list[Prediction]") -> str:
    """One row for each image. Any further labels of `--top` follow in numbered columns."""
    writer = csv.writer(text := io.StringIO(), quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    ranks = range(2, 1 + max((len(each.top) for each in predictions), default=1))
    further = [f"{name}_{rank}" for rank in ranks for name in ("label", "probability")]
    writer.writerow(["file", "label", "probability", "known", *further])
    for each in predictions:
        cells = [cell for label, share in each.top.items() for cell in (_as_text(label), round(share, 6))]
        known = "" if each.known is None else str(each.known).lower()
        writer.writerow([_as_text(each.file), *cells[:2], known, *cells[2:]])
    return text.getvalue().removesuffix("\n")
