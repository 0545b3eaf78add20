"""Measurements as committed rows, one a line, which several processes can fill at once."""

import json
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import torch
from filelock import FileLock, Timeout

from experiments.common import RESULTS, WORK, provenance
from lonas.runtime.seeds import derive_seed

Row = dict[str, Any]


def read_lines(name: str) -> list[Row]:
    path = RESULTS / f"{name}.jsonl"
    return list(map(json.loads, path.read_text().splitlines())) if path.exists() else []


class Rows:
    def __init__(self, name: str, device: torch.device) -> None:
        self._path, self._device = RESULTS / f"{name}.jsonl", device

    def find(self, key: Row) -> Row | None:
        rows = read_lines(self._path.stem)
        return next((row for row in rows if all(row[name] == key[name] for name in key)), None)

    def fill(self, key: Row, measure: Callable[[], Row], timeout: float = 0) -> None:
        """Add the row, unless it is there or another process is measuring it."""
        WORK.mkdir(parents=True, exist_ok=True)
        with suppress(Timeout), FileLock(WORK / f"{derive_seed(self._path, key):x}.lock", timeout=timeout):
            if self.find(key) is None:
                row = key | measure()
                print(row, flush=True)
                with self._path.open("a") as file:
                    file.write(json.dumps(row | provenance(self._device)) + "\n")

    def value(self, key: Row, measure: Callable[[], Row]) -> Row:
        """The row, for which it waits if another process is measuring it."""
        while not (row := self.find(key)):
            self.fill(key, measure, timeout=-1)
        return row
