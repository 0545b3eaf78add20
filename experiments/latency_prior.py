"""Fits `ntk-prior` and the model of training time to the latency table, and judges them on unseen sets."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from pathlib import Path
from statistics import fmean, median
from typing import Any

import numpy as np
import torch
from scipy.optimize import nnls
from scipy.stats import kendalltau

import lonas
from experiments.common import parser, write_result
from experiments.latency_table import ROWS, SECONDS, data_at, space_for, trained
from experiments.near_copies import SETS
from experiments.rows import Row, Rows, read_lines
from experiments.trials import CPU
from lonas.data.batches import predicting_batch
from lonas.fitness.features import Features
from lonas.fitness.kinds.ridge import FEWEST_PER_CLASS, IMAGES, capacity
from lonas.fitness.learned_fit import Input
from lonas.fitness.prior import SHIPPED, Prior, Regression, kernel_gain, prior_features
from lonas.fitting.niches import WORK_FILE
from lonas.loading import SCORING_SIDE, examples_for_scoring
from lonas.runtime.hardware import keep_freed_memory
from lonas.scoring.catalogue import RIDGE
from lonas.spaces.work import WorkModel, work_of

SCORES = "latency-scores"
RACES, RACED, RACED_SECONDS = "latency-races", 3, 3
# More features did no better on unseen sets.
LINEAR = {
    "pretrained": (
        "macs",
        "pixel_pitch",
        "images",
        "classes_per_image",
        "effective_depth",
        "width_by_classes",
        "unevenness",
        "separable",
    ),
    "lean": ("learned", "pixel_pitch", "classes_per_image", "width_by_classes"),
}
# On standardised features. The kernel is the only one that knows the user's data, and is spared.
PENALTY = 2.0
# A training so far below its case's median log odds would sway the fit, and says nothing of good networks.
FAILURE = 1.0
# By the noise of their log odds: these two have few validation images, and the signs few mistakes.
WEIGHTS = {"signs-20": 0.1, "grocery-15": 0.5}


@dataclass(frozen=True)
class Trained:
    row: Row
    features: Features
    work: dict[str, float]
    capacity: float
    ridge: float
    kernel_gain: float

    @property
    def case(self) -> tuple[str, str]:
        return self.row["data"], self.row["limit"]

    @property
    def log_odds(self) -> float:
        """The mean probability of the true class is less noisy than the accuracy alone."""
        percent = (self.row["accuracy"] + self.row["probability"]) / 2
        return math.log(percent / (100 - percent))


def scored(photos: Path, row: Row) -> Row:
    """As a fit's search scores it."""
    space = space_for(data := data_at(photos, row["side"]), row["space"], row["limit"])
    examples = examples_for_scoring(data_at(photos, SCORING_SIDE), 0, True)
    images, labels = predicting_batch(data, IMAGES, 0, 0, FEWEST_PER_CLASS)
    began = time.process_time()
    network = space.network(row["genome"]).to(memory_format=torch.channels_last)
    space.weights(row["genome"]).fill(network, 0, examples)
    ridge = lonas.score_network(network, images, RIDGE, labels=labels)[RIDGE]
    return {RIDGE: round(ridge, 4), "seconds": round(time.process_time() - began, 3)}


def read_table(photos: Path) -> list[Trained]:
    table, scores = [], Rows(SCORES, CPU)
    for row in sorted(read_lines(ROWS), key=lambda row: (row["data"], row["side"])):
        key, genome = {name: row[name] for name in ("data", "side", "genome")}, row["genome"]
        found = scores.value(key, partial(scored, photos / row["data"], row))
        space = space_for(data_at(photos / row["data"], row["side"]), row["space"], row["limit"])
        features = prior_features(space, genome, row["epochs"] * row["images"])
        kernel = found[RIDGE], kernel_gain(space, found[RIDGE])
        table.append(Trained(row, features, work_of(space, genome), capacity(space, genome), *kernel))
    return table


def fit_work(table: list[Trained]) -> WorkModel:
    """With the least relative error."""
    scaled = np.array(
        [
            [
                each.row["epochs"] * each.row["images"] / each.row["spent"] * count
                for count in each.work.values()
            ]
            for each in table
        ]
    )
    sizes = scaled.mean(0)
    return WorkModel(
        dict(zip(table[0].work, nnls(scaled / sizes, np.ones(len(table)))[0] / sizes, strict=True))
    )


def fit_prior(table: list[Trained], with_kernel: bool = True) -> Prior:
    """Ridge regression, in which each set has an intercept of its own."""
    usual = {
        case: median(each.log_odds for each in table if each.case == case)
        for case in {each.case for each in table}
    }
    table = [each for each in table if each.log_odds > usual[each.case] - FAILURE]
    prior = Prior(spaces={name: Regression(intercept=0, inputs={}) for name in LINEAR}, kernel_weight=0)
    columns: list[tuple[Any, str, Any]] = []
    for space, regression in prior.spaces.items():
        is_own = np.array([each.row["space"] == space for each in table])
        columns += [(regression, "intercept", is_own * 1.0)] * (space == "lean")
        for name in LINEAR[space]:
            values = np.array([each.features.get(name, 0) for each in table])
            regression.inputs[name] = term = Input(
                low=values[is_own].min(), mean=values[is_own].mean(), high=values[is_own].max()
            )
            columns.append((term, "linear", is_own * (values - term.mean)))
    columns += [(prior, "kernel_weight", np.array([each.kernel_gain for each in table]))] * with_kernel
    weights = np.array([WEIGHTS.get(each.case[0], 1) for each in table])
    both = np.array([*(column for *_, column in columns), [each.log_odds for each in table]]).T
    for name in {each.case[0] for each in table}:
        is_own = np.array([each.case[0] == name for each in table])
        both[is_own] -= both[is_own].mean(0)
    inputs = both[:, :-1] / (spreads := both[:, :-1].std(0) + 1e-9)
    gram = inputs.T * weights @ inputs + PENALTY * np.diag([owner is not prior for owner, *_ in columns])
    for (owner, name, _), weight in zip(
        columns, np.linalg.solve(gram, inputs.T * weights @ both[:, -1]) / spreads, strict=True
    ):
        setattr(owner, name, round(float(weight), 5))
    return prior


def unseen_merits(table: list[Trained], with_kernel: bool) -> Callable[[Trained], float]:
    """By a prior that was fitted to the other sets."""
    priors = {name: fit_prior([each for each in table if each.case[0] != name], with_kernel) for name in SETS}

    def merit(each: Trained) -> float:
        prior = priors[each.case[0]]
        return prior.log_odds(each.row["space"], each.features) + prior.kernel_weight * each.kernel_gain

    return merit


def shortfalls(cases: Sequence[list[Trained]], chosen: list[Trained]) -> dict[str, float]:
    losses = [
        max(each.row["accuracy"] for each in case) - one.row["accuracy"]
        for case, one in zip(cases, chosen, strict=True)
    ]
    return {"points_below_best": fmean(losses), "at_worst": max(losses)}


def judged(cases: Sequence[list[Trained]], merit: Callable[[Trained], float]) -> dict[str, float]:
    """Its rank correlation with the accuracy, and how far its choice is below each case's best."""
    taus = [kendalltau([*map(merit, case)], [each.row["accuracy"] for each in case])[0] for case in cases]
    return {"tau": fmean(taus)} | shortfalls(cases, [max(case, key=merit) for case in cases])


def after_short_trainings(photos: Path, case: list[Trained], merit: Callable[[Trained], float]) -> Trained:
    """Of its first few by merit, the one with the least mean training loss (Ru et al., 2021)."""

    def loss(each: Trained) -> float:
        key = {name: each.row[name] for name in ("data", "limit", "side", "genome")}
        key |= {"seconds": RACED_SECONDS, "seed": 1}
        return Rows(RACES, CPU).value(key, partial(trained, photos / key["data"], key, each.row))["loss"]

    first = sorted(case, key=merit, reverse=True)[:RACED]
    # The spaces' recipes have losses that cannot be compared.
    return min((each for each in first if each.row["space"] == first[0].row["space"]), key=loss)


def noise(table: list[Trained]) -> dict[str, float]:
    """The standard deviation of one training's accuracy, from those that were repeated."""
    usual = [each.row for each in table if each.row["seconds"] == SECONDS]
    first = {(row["data"], row["genome"]): row["accuracy"] for row in usual if not row["seed"]}
    gaps = [
        row["accuracy"] - first[key]
        for row in usual
        if row["seed"] and (key := (row["data"], row["genome"])) in first
    ]
    return {"repeats": len(gaps), "deviation": math.sqrt(fmean(np.square(gaps)) / 2)} if gaps else {}


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--photos", type=Path, required=True, help=f"a folder with {', '.join(SETS)}")
    torch.set_num_threads(1)
    keep_freed_memory()
    arguments.add_argument("--short-trainings", action="store_true", help="judge those too")
    table = read_table((given := arguments.parse_args()).photos)
    fit_prior(table).write(SHIPPED)
    WORK_FILE.write_text(fit_work(table).model_dump_json())
    usual = sorted(
        (each for each in table if (each.row["seed"], each.row["seconds"]) == (0, SECONDS)),
        key=lambda each: each.case,
    )
    cases = [own for _, case in groupby(usual, lambda each: each.case) if len(own := list(case)) > 2]
    merits: dict[str, Callable[[Trained], float]] = {
        "ntk-prior": unseen_merits(table, with_kernel=True),
        "the prior alone": unseen_merits(table, with_kernel=False),
        "ntk-ridge": lambda each: each.ridge,
        "carved": lambda each: each.ridge + each.capacity,
        "macs": lambda each: each.features["macs"],
    }
    figures = {name: judged(cases, merit) for name, merit in merits.items()}
    if given.short_trainings:
        chosen = [after_short_trainings(given.photos, case, merits["ntk-prior"]) for case in cases]
        figures["short trainings"] = shortfalls(cases, chosen)
    at_random = fmean(max(got := [each.row["accuracy"] for each in case]) - fmean(got) for case in cases)
    summary = {
        "rows": len(table),
        "noise": noise(table),
        "random_points_below_best": at_random,
        "fitnesses": figures,
    }
    print(summary)
    write_result("latency-prior", CPU, summary)


if __name__ == "__main__":
    main()
