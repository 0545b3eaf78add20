"""Time the encoding of NAS-Bench-101, and pre-train the four encoders that the other experiments use."""

import time
from functools import partial
from pathlib import Path
from typing import Any

import torch

from experiments.common import WORK, lonas_command, measured, parser, remembered, write_result
from experiments.tables import LABELS
from lonas.predictor.table import read_table
from lonas.predictor.table_file import read_table_file

METHODS = ("ss-rl", "ss-ccl")


def encoder_path(space: str, method: str) -> Path:
    return WORK / f"{space}-{method}.safetensors"


def _pretrain(tables: Path, space: str, method: str) -> dict[str, float]:
    flags = ["--method", method, "--out", encoder_path(space, method)]
    usage = measured(lonas_command("predictor", "pretrain", tables / f"{space}.csv.gz", *flags))
    return {"seconds": usage.seconds, "peak_memory_mb": usage.peak_mb}


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--tables", type=Path, required=True)
    tables = arguments.parse_args().tables
    figures: dict[str, Any] = {
        f"{space}, {method}": remembered(f"{space}-{method}", partial(_pretrain, tables, space, method))
        for space in LABELS
        for method in METHODS
    }
    began = time.perf_counter()
    table = read_table(read_table_file(tables / "nasbench101.csv.gz"))
    cells = len(table.family.encode(table.archs))
    figures["reading_and_encoding"] = {"cells": cells, "seconds": time.perf_counter() - began}
    write_result("pretraining", torch.device("cpu"), figures)


if __name__ == "__main__":
    main()
