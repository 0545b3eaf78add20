"""The two NAS-Bench tables, read once in each process."""

from functools import cache
from pathlib import Path

from lonas.predictor.table import Table, read_table
from lonas.predictor.table_file import read_table_file

# What a search or a predictor may learn from. NAS-Bench-101's table has test accuracy only.
LABELS = {"nasbench201": "cifar10_valid", "nasbench101": "cifar10_test"}
_COLUMNS = {
    "nasbench201": ["cifar10_valid", "cifar10_test", "cifar100_test", "imagenet16_test", "params"],
    "nasbench101": ["cifar10_test"],
}


@cache
def table_of(folder: Path, space: str) -> Table:
    return read_table(read_table_file(folder / f"{space}.csv.gz"), _COLUMNS[space])
