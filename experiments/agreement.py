"""Compare our K_N with the logged one, on the smallest genomes of the first populations."""

from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import torch
from scipy.stats import spearmanr

from experiments.common import parser, read_rows, remembered, write_result
from experiments.summaries import with_interval
from lonas.evolution.state import Outcome
from lonas.fitness.registry import fitness_named
from lonas.loading import data_of
from lonas.runtime.hardware import keep_freed_memory
from lonas.searching.scorer import Scorer, Scoring, ScoringJob
from lonas.settings.fields import PRESETS, Settings

PROTOCOLS: dict[str, dict[str, Any]] = {
    "exact": {"ntk": "exact", "draws": 3},
    "one-pass": {"ntk": "one-pass", "draws": 6},
    # The logs' own protocol, on other weights and batches. It shows how far noise alone lowers agreement.
    "replica": PRESETS["paper"] | {"score_seed": 1},
}
FEWEST = 30


def agreement(ours: list[float], reference: list[float]) -> dict[str, Any]:
    return {
        "median_ratio": median(a / b for a, b in zip(ours, reference, strict=True)),
        "spearman": with_interval(lambda a, b: float(spearmanr(a, b).statistic), ours, reference),
        "pearson_of_logarithms": float(np.corrcoef(np.log(ours), np.log(reference))[0, 1]),
    }


def conditions(protocol: str, rows: list[dict[str, str]], device: torch.device) -> list[float]:
    settings = Settings.model_validate({"dataset": "cifar10"} | PROTOCOLS[protocol])
    job = ScoringJob.create(settings, data_of(settings), fitness_named(settings.fitness))
    scorer = Scorer(job, device)

    def scores(genome: str) -> Outcome:
        return job.averaged(scorer(Scoring(genome, range(settings.draws))))

    steps = [partial(scores, row["genome"]) for row in rows]
    return [remembered(f"agreement-{protocol}-{n}", step)["ntk_condition"] for n, step in enumerate(steps)]


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--genomes", type=Path, required=True, help="reg_genomes.csv")
    arguments.add_argument("--count", type=int, default=60)
    given = arguments.parse_args()
    keep_freed_memory()
    rows = [row for row in read_rows(given.genomes) if row["origin"] == "random" and row["ntk_condition"]]
    rows = sorted(rows, key=lambda row: int(row["macs"]))[: given.count]
    logged = [float(row["ntk_condition"]) for row in rows]
    replica = conditions("replica", rows[:FEWEST], given.device)
    fewest = len(replica)
    figures: dict[str, Any] = {
        "protocols": PROTOCOLS,
        f"replica against the logs, the smallest {fewest}": agreement(replica, logged[:fewest]),
    }
    for method in ("exact", "one-pass"):
        ours = conditions(method, rows, given.device)
        for count in sorted({fewest, len(rows)}):
            figures[f"{method} against the logs, the smallest {count}"] = agreement(
                ours[:count], logged[:count]
            )
        figures[f"{method} against the replica, the smallest {fewest}"] = agreement(ours[:fewest], replica)
    write_result("agreement", given.device, figures)


if __name__ == "__main__":
    main()
