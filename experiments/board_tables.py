"""The tables of int8 files that were measured on boards' kernels, as lonas's operators."""

from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from experiments.common import read_rows
from lonas.boards.operators import DEPTHWISE, Operator
from lonas.quantities.shape import Shape

COLUMNS = {"cortex-m4": "m4", "cortex-m55": "m55", "esp32-s3": "esp32s3"}


class Measured(NamedTuple):
    row: dict[str, str]
    operators: list[Operator]
    operator_rows: list[dict[str, str]]

    @property
    def is_network(self) -> bool:
        """The others are single layers."""
        return self.row["variant"] != "probe"


def _operator(row: dict[str, str]) -> Operator:
    source, result = (Shape(*(int(row[f"{end}_{axis}"]) for axis in "chw")) for end in ("in", "out"))
    return Operator(
        row["operator"],
        tuple(map(int, row["sources"].split())),
        source,
        result,
        (int(row["kernel_h"] or 1), int(row["kernel_w"] or 1)),
        (int(row["stride"] or 1),) * 2,
        row["padding"] != "valid",
        source.channels if row["operator"] == DEPTHWISE else 1,
    )


def read_measured(tables: Path) -> list[Measured]:
    rows = defaultdict(list)
    for row in read_rows(tables / "board_operators.csv"):
        rows[row["model"]].append(row)
    return [
        Measured(model, list(map(_operator, rows[model["model"]])), rows[model["model"]])
        for model in read_rows(tables / "board_models.csv")
    ]
