"""Kendall's tau on unseen cells against the number of labels. Run pretraining and raw_scores first."""

import multiprocessing
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from pathlib import Path
from random import Random
from typing import Any

import numpy as np
import torch
from sklearn.linear_model import RidgeCV
from torch import Tensor

from experiments.common import parser, stored_step, write_result
from experiments.older_encodings import adjacency_encoding, sequence_encoding
from experiments.pretraining import METHODS, encoder_path
from experiments.raw_scores import SAMPLE, read_cache, shuffled_cells
from experiments.summaries import mean_and_error, tau
from experiments.tables import LABELS, table_of
from lonas.predictor.fit import Predictor, fit, standardised_ranks
from lonas.predictor.gin import WIDTH
from lonas.predictor.pretrain import read_encoder
from lonas.scoring.catalogue import SIGNALS, sign_of
from lonas.spaces.encoding import Bits, Family

SIZES = (20, 50, 100, 200)
UNSEEN = 2 * SAMPLE - max(SIZES)
ENCODINGS: dict[str, Callable[[Family, Sequence[str]], Bits]] = {
    "position-aware paths": lambda family, archs: family.encode(archs),
    "older paths": sequence_encoding,
    "adjacency": adjacency_encoding,
}


@cache
def training_free_inputs(tables: Path) -> dict[str, list[float]]:
    """Some 201 cells' signals and size as standardised ranks. A failed cell ranks last."""
    table, outcomes = table_of(tables, "nasbench201"), read_cache()
    cells = shuffled_cells()[: 2 * SAMPLE]
    scores = [outcomes[arch] for arch in cells]
    columns = [[table.scores["params"][arch] for arch in cells]]
    for name in SIGNALS:
        sign = sign_of(name)
        columns.append([-np.inf if isinstance(each, str) else sign * each[name] for each in scores])
    return dict(zip(cells, np.transpose(list(map(standardised_ranks, columns))).tolist(), strict=True))


class WithExtras(Predictor):
    """Its head also reads each cell's size and signals."""

    def __init__(self, extras: dict[str, list[float]], family: Family, node_features: int) -> None:
        self.head_inputs = WIDTH + len(next(iter(extras.values())))
        super().__init__(family, node_features)
        self._extras = extras

    def inputs(self, archs: Sequence[str]) -> list[Tensor]:
        return [*super().inputs(archs), torch.tensor([self._extras[arch] for arch in archs])]

    def forward(self, *inputs: Tensor) -> Tensor:
        *graphs, extras = inputs
        return self.head(torch.cat([self.encoder(*graphs), extras], dim=1)).flatten()


def _ridge(inputs: Any, scores: list[float]) -> Any:
    """Fit to the first rows and predict the rest. Leave-one-out on the labels chooses the penalty."""
    known, unknown = np.split(np.asarray(inputs, float), [len(scores)])
    return RidgeCV(np.logspace(-2, 3, 11)).fit(known, standardised_ranks(scores)).predict(unknown)


def taus(tables: Path, space: str, seed: int) -> dict[str, list[float]]:
    table = table_of(tables, space)
    family, scores = table.family, table.scores[LABELS[space]]
    pool = list(training_free_inputs(tables)) if space == "nasbench201" else table.archs
    drawn = Random(seed).sample(pool, UNSEEN + max(SIZES))
    unseen, found = drawn[:UNSEEN], dict[str, list[float]]()
    encoders = {"supervised": None} | {
        each: read_encoder(encoder_path(space, each), family) for each in METHODS
    }
    for size in SIZES:
        labelled = {arch: scores[arch] for arch in drawn[UNSEEN : UNSEEN + size]}
        both, known = [*labelled, *unseen], list(labelled.values())
        predictions = {
            name: fit(family, labelled, seed, each).predict(unseen) for name, each in encoders.items()
        }
        predictions |= {
            f"ridge, {name}": _ridge(each(family, both), known) for name, each in ENCODINGS.items()
        }
        if space == "nasbench201":
            extras = training_free_inputs(tables)
            for name, encoder in encoders.items():
                predictions[f"{name} + signals"] = fit(
                    family, labelled, seed, encoder, model=partial(WithExtras, extras)
                ).predict(unseen)
            predictions["ridge, signals alone"] = _ridge([extras[arch] for arch in both], known)
        for name, predicted in predictions.items():
            found.setdefault(name, []).append(tau(predicted, [scores[arch] for arch in unseen]))
    return found


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--tables", type=Path, required=True)
    arguments.add_argument("--seeds", type=int, default=10)
    arguments.add_argument("--workers", type=int, default=2)
    given = arguments.parse_args()
    figures: dict[str, Any] = {"seeds": given.seeds, "unseen_cells": UNSEEN, "labels": SIZES}
    with ProcessPoolExecutor(given.workers, multiprocessing.get_context("spawn")) as pool:
        for space in LABELS:
            steps = {
                f"tau-{space}-{seed}": partial(taus, given.tables, space, seed) for seed in range(given.seeds)
            }
            runs = [step.used() for step in pool.map(stored_step, steps, steps.values())]
            figures[space] = {name: mean_and_error([run[name] for run in runs]) for name in runs[0]}
    write_result("predictor-tau", torch.device("cpu"), figures)


if __name__ == "__main__":
    main()
