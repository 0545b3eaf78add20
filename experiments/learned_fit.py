"""Fit the learned fitness to the trained table, write it into the package, and compare other models."""

import hashlib
import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.stats import kendalltau
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import GroupKFold

from experiments.common import parser, read_rows, write_result
from experiments.table_rows import CIFAR, SHORT_EPOCHS, Trained, families, read_table
from experiments.trials import CPU
from lonas.evolution.state import Candidate
from lonas.fitness.features import SIZES
from lonas.fitness.learned_fit import SHIPPED, Input, LearnedFit
from lonas.fitness.registry import fitness_named
from lonas.predictor.families import family_named
from lonas.predictor.fit import fit as fit_graph_predictor
from lonas.scoring.catalogue import K_N, SIGNALS
from lonas.searching.score import score_genomes
from lonas.settings.fields import Settings

# Those that have a best value, and those whose worth depends on the length of training or on the size.
SQUARED = ("depth", "last_pixels", "receptive_field", "mean_pixels", "last_width", "late_params")
BY_LENGTH = ("params", "depth", "depthwise")
BY_SIZE = ("mean_width",)
# The flowers' validation split is a seventh the size of CIFAR's.
FLOWERS_WEIGHT = 0.15
# A search chooses among the good networks, so a row counts half at so many points below its contest's best.
HALF_WEIGHT_AT = 4
# Sizes, length and the data set are scaled up by this, so that the ridge hardly shrinks their weights.
SPARED = 4
FOLDS, FEWEST_TO_RANK = 16, 8
Array = NDArray[np.float64]
# From the rows to fit and the rows to predict, to numbers where higher is better.
Model = Callable[[list[Trained], list[Trained]], Sequence[float]]


def _error_odds(table: list[Trained]) -> Array:
    return np.log([100 / each.accuracy - 1 for each in table])


def _weights(table: list[Trained]) -> list[float]:
    best = {each.contest: each.accuracy for each in sorted(table, key=lambda each: each.accuracy)}
    return [
        (1 if each.row["data"] == CIFAR else FLOWERS_WEIGHT)
        / (1 + (best[each.contest] - each.accuracy) / HALF_WEIGHT_AT)
        for each in table
    ]


def _span(values: Sequence[float]) -> Input:
    return Input(low=min(values), mean=fmean(values), high=max(values))


def fit_linear(
    table: list[Trained], names: Sequence[str], by_length: Sequence[str] = BY_LENGTH
) -> LearnedFit:
    inputs = {name: _span([each.features[name] for each in table]) for name in names}
    length = _span([math.log(each.images) for each in table if each.row["data"] == CIFAR])
    lengths = np.array([length.inside(math.log(each.images)) for each in table])
    columns: dict[tuple[str, str], Any] = {("length", "linear"): lengths}
    for name, term in inputs.items():
        columns[name, "linear"] = values = np.array([term.inside(each.features[name]) for each in table])
        columns |= {(name, "square"): values**2} if name in SQUARED else {}
        columns |= {(name, "by_length"): values * lengths} if name in by_length else {}
        columns |= {(name, "by_size"): values * columns["params", "linear"]} if name in BY_SIZE else {}
    columns["flowers", "linear"] = [each.row["data"] != CIFAR for each in table]
    matrix = np.array(list(columns.values()), float).T
    spared = [
        SPARED if name in ("params", "macs", "length", "flowers") and kind == "linear" else 1
        for name, kind in columns
    ]
    scales = spared / np.where(matrix.std(0) > 1e-9, matrix.std(0), np.inf)
    ridge = RidgeCV(np.geomspace(3, 300, 9)).fit(matrix * scales, _error_odds(table), _weights(table))
    terms = inputs | {"length": length}
    for (name, kind), weight in zip(columns, ridge.coef_ * scales, strict=True):
        if name in terms:
            setattr(terms[name], kind, float(weight))
    sides = [max(each.space.spec.image_size) for each in table]
    digest = hashlib.sha256(repr((ridge.coef_.round(4).tolist(), list(columns))).encode()).hexdigest()
    return LearnedFit(
        name=f"{len(table)}-{digest[:6]}",
        intercept=ridge.intercept_,
        inputs=inputs,
        length=length,
        sides=(min(sides), max(sides)),
    )


def linear(
    names: Sequence[str], by_length: Sequence[str], known: list[Trained], held: list[Trained]
) -> list[float]:
    fit = fit_linear(known, names, by_length)
    return [fit.accuracy(each.features, each.images) for each in held]


def boosted_trees(names: Sequence[str], known: list[Trained], held: list[Trained]) -> Sequence[float]:
    def matrix(rows: list[Trained]) -> list[list[float]]:
        return [
            [*(each.features[name] for name in names), each.images, each.row["data"] == CIFAR]
            for each in rows
        ]

    trees = GradientBoostingRegressor(
        n_estimators=400, learning_rate=0.03, subsample=0.6, max_features=0.5, random_state=0
    )
    return trees.fit(matrix(known), -_error_odds(known), _weights(known)).predict(matrix(held))


def graph_predictor(known: list[Trained], held: list[Trained]) -> list[float]:
    """It reads one space, and takes no schedule, so it learns from the short trainings of lean genomes."""
    labelled = {
        each.genome: each.accuracy
        for each in known
        if each.space.name == "lean" and (each.row["data"], each.epochs) == (CIFAR, SHORT_EPOCHS)
    }
    predictor = fit_graph_predictor(family_named("lean"), labelled)
    return [predictor.predict([each.genome])[0] if each.space.name == "lean" else math.nan for each in held]


def held_out(model: Model, table: list[Trained]) -> Array:
    predicted = np.zeros(len(table))
    for known, held in GroupKFold(FOLDS).split(table, groups=families(table)):
        predicted[held] = model([table[at] for at in known], [table[at] for at in held])
    return predicted


def by_fitness(name: str, table: list[Trained]) -> Array:
    merits = np.zeros(len(table))
    for members in _contests(table).values():
        pool = [
            Candidate(
                str(at), 0, table[at].row["params"], table[at].row["macs"], scores=table[at].row["signals"]
            )
            for at in members
        ]
        merits[members] = list(fitness_named(name).ranking.merits(pool).values())
    return merits


def _contests(table: list[Trained]) -> dict[str, list[int]]:
    contests = defaultdict(list)
    for at, each in enumerate(table):
        if each.space.name == "lean" and each.row["seed"] == 0:
            contests[each.contest].append(at)
    return {name: members for name, members in contests.items() if len(members) >= FEWEST_TO_RANK}


def taus(merits: Array, table: list[Trained]) -> dict[str, float]:
    """Among the lean genomes of each contest, and the mean by their numbers."""
    contests = _contests(table)
    found = {
        f"{name} ({len(members)})": kendalltau(merits[members], [table[at].accuracy for at in members])[0]
        for name, members in contests.items()
    }
    return found | {"mean": np.average(list(found.values()), weights=list(map(len, contests.values())))}


def seed_noise(table: list[Trained]) -> dict[str, float]:
    accuracies = defaultdict(list)
    for each in table:
        accuracies[each.genome, each.contest].append(each.accuracy)
    variances = [np.var(each, ddof=1) for each in accuracies.values() if len(each) > 1]
    return {"repeated": len(variances)} | ({"deviation": math.sqrt(fmean(variances))} if variances else {})


def by_origin(table: list[Trained]) -> dict[str, dict[str, float]]:
    accuracies = defaultdict(list)
    for each in table:
        if each.row["seed"] == 0:
            accuracies[f"{each.contest}, {each.origin}"].append(each.accuracy)
    return {name: {"networks": len(found), "best": max(found)} for name, found in sorted(accuracies.items())}


def on_large_reg_genomes(path: Path) -> dict[str, float]:
    rows = [row for row in read_rows(path) if row["cifar10_test"]]
    settings = Settings(dataset="cifar10", fitness="learned")
    scored = [each.candidate for each in score_genomes([row["genome"] for row in rows], settings)]
    truth = [float(row["cifar10_test"]) for row in rows]
    return {"genomes": len(rows)} | {
        name: kendalltau(list(fitness_named(name).ranking.merits(scored).values()), truth)[0]
        for name in ("learned", "params", "macs")
    }


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--genomes", type=Path, help="reg_genomes.csv, to test on its trained ones")
    arguments.add_argument("--fit-only", action="store_true")
    given = arguments.parse_args()
    torch.set_num_threads(1)
    table = read_table()
    architecture = [name for name in table[0].features if name not in SIGNALS]
    (fit := fit_linear(table, architecture)).write(SHIPPED)
    if given.fit_only:
        return
    models: dict[str, Model] = {
        "linear": partial(linear, architecture, BY_LENGTH),
        "boosted trees": partial(boosted_trees, architecture),
        "graph predictor": graph_predictor,
        "linear, sizes alone": partial(linear, SIZES, ()),
        "linear, sizes and all signals": partial(linear, [*SIZES, *SIGNALS], ()),
        "linear, architecture alone": partial(linear, architecture, ()),
        "linear, with K_N": partial(linear, [*architecture, K_N], BY_LENGTH),
        "linear, with all signals": partial(linear, [*architecture, *SIGNALS], BY_LENGTH),
    }
    merits = {name: held_out(model, table) for name, model in models.items()}
    merits |= {name: by_fitness(name, table) for name in ("params", "macs", "ntk", "blend")}
    figures = {
        "fit": fit.name,
        "rows": len(table),
        "networks": len({each.genome for each in table}),
        "families": len(set(families(table))),
        "accuracy": by_origin(table),
        "seed_noise": seed_noise(table),
        "tau": {name: taus(each, table) for name, each in merits.items()},
        "large_reg_genomes": given.genomes and on_large_reg_genomes(given.genomes),
    }
    write_result("learned-fit", CPU, figures)


if __name__ == "__main__":
    main()
