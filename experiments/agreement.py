"""Compare our K_N with the logged one, on the smallest genomes of the first populations."""

from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
from scipy.stats import spearmanr

from experiments.common import parser, read_rows, remembered, write_result
from experiments.summaries import with_interval
from lonas.api.scorer import Scorer, Scoring, ScoringJob
from lonas.api.setup import data_of
from lonas.hardware import keep_freed_memory
from lonas.store.settings import Settings

DRAWS = {"exact": 3, "one-pass": 6}
FEWEST = 30


def agreement(ours: list[float], logged: list[float]) -> dict[str, Any]:
    return {
        "median_ratio": median(a / b for a, b in zip(ours, logged, strict=True)),
        "spearman": with_interval(lambda a, b: float(spearmanr(a, b).statistic), ours, logged),
        "pearson_of_logarithms": float(np.corrcoef(np.log(ours), np.log(logged))[0, 1]),
    }


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--genomes", type=Path, required=True, help="reg_genomes.csv")
    arguments.add_argument("--count", type=int, default=45)
    given = arguments.parse_args()
    keep_freed_memory()
    rows = [row for row in read_rows(given.genomes) if row["origin"] == "random" and row["ntk_condition"]]
    rows = sorted(rows, key=lambda row: int(row["macs"]))[: given.count]
    logged = [float(row["ntk_condition"]) for row in rows]
    figures: dict[str, Any] = {"seed": 0, "draws": DRAWS}
    for method, draws in DRAWS.items():
        settings = Settings.model_validate({"dataset": "cifar10", "ntk": method, "draws": draws})
        scorer = Scorer(ScoringJob.create(settings, data_of(settings)), given.device)
        steps = [partial(scorer, Scoring(row["genome"], range(draws))) for row in rows]
        ours = [remembered(f"agreement-{method}-{n}", step)["ntk_condition"] for n, step in enumerate(steps)]
        for count in sorted({min(FEWEST, len(rows)), len(rows)}):
            figures[f"{method}, the smallest {count}"] = agreement(ours[:count], logged[:count])
    write_result("agreement", given.device, figures)


if __name__ == "__main__":
    main()
