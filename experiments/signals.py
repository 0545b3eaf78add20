"""Rank correlation with trained accuracy, for every signal and the blend, on both tables."""

from collections.abc import Callable, Sequence
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
import torch

from experiments.common import parser, write_result
from experiments.raw_scores import SAMPLE, cached_scores, shuffled_cells, trained_rows
from experiments.summaries import Values, partial_spearman, partial_tau, tau, with_interval
from experiments.tables import table_of
from lonas.costs.kinds import COSTS
from lonas.evolution.ranking import Ranking
from lonas.evolution.state import Candidate
from lonas.fitness.registry import fitness_named
from lonas.scoring.catalogue import SIGNALS
from lonas.spaces.registry import space_named

RANKINGS = {"blend": fitness_named("blend").ranking} | {name: Ranking((name,)) for name in (*COSTS, *SIGNALS)}


def pool_of(space: str, genomes: Sequence[str], device: torch.device) -> list[Candidate]:
    cost = space_named(space)().cost
    pool = [Candidate.of(genome, 0, cost(genome)) for genome in genomes]
    with cached_scores(space, device) as evaluate:
        for candidate, (_, outcome) in zip(pool, evaluate(list(genomes)), strict=True):
            candidate.record(outcome)
    return pool


def merits_of(ranking: Ranking, pool: list[Candidate]) -> Values:
    """A failed genome ranks last, except by a cost alone, which takes no scoring."""
    if not ranking.scores:
        return np.array([each.costs[ranking.parts[0]] for each in pool], float)
    merits = ranking.merits(pool)
    return np.array([merits.get(each.genome, -1e30) for each in pool])


def correlations(pool: list[Candidate], accuracies: list[float]) -> dict[str, Any]:
    sizes, found = [each.params for each in pool], {}
    fixed: dict[str, Callable[..., float]] = {
        "partial_tau": partial_tau,
        "partial_spearman": partial_spearman,
    }
    for name, ranking in RANKINGS.items():
        merits = merits_of(ranking, pool)
        found[name] = {"tau": with_interval(tau, merits, accuracies)}
        if name != "params":
            found[name] |= {
                key: with_interval(each, merits, accuracies, sizes) for key, each in fixed.items()
            }
    return found


def best_blends(pool: list[Candidate], accuracies: list[float]) -> dict[str, float]:
    """The chosen blend, and the one of each size with the best tau, all with the same guard."""
    blend = fitness_named("blend").ranking
    parts = [part for part in (*SIGNALS, "params") if part != blend.guard]

    def tau_of(chosen: tuple[str, ...]) -> float:
        return tau(merits_of(Ranking(chosen, blend.guard), pool), accuracies)

    best = {"blend": tau_of(blend.parts)}
    for size in range(2, len(parts) + 1):
        chosen = max(combinations(parts, size), key=tau_of)
        best[" + ".join(chosen)] = tau_of(chosen)
    return best


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--tables", type=Path, required=True)
    given = arguments.parse_args()
    scores, cells = table_of(given.tables, "nasbench201").scores, shuffled_cells()
    choosing, judging = (pool_of("nasbench201", cells[at : at + SAMPLE], given.device) for at in (0, SAMPLE))
    rows = trained_rows(given.tables / "reg_genomes.csv")
    validation = [scores["cifar10_valid"][each.genome] for each in choosing]
    figures = {
        "blends_on_validation_of_the_choosing_cells": best_blends(choosing, validation),
        "nasbench201": correlations(judging, [scores["cifar10_test"][each.genome] for each in judging]),
        "reg": correlations(
            pool_of("reg", [row["genome"] for row in rows], given.device),
            [float(row["cifar10_test"]) for row in rows],
        ),
    }
    write_result("signals", given.device, figures)


if __name__ == "__main__":
    main()
