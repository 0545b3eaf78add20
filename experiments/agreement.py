"""Compare our K_N with the logged one, on the smallest genomes of the first populations."""

from pathlib import Path
from statistics import median

from scipy.stats import spearmanr

from experiments.common import parser, read_rows, write_result
from lonas.api.score import score_genomes
from lonas.hardware import keep_freed_memory
from lonas.store.settings import Settings

DRAWS = {"exact": 3, "one-pass": 6}


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--genomes", type=Path, required=True, help="reg_genomes.csv")
    arguments.add_argument("--count", type=int, default=30)
    given = arguments.parse_args()
    keep_freed_memory()
    rows = [row for row in read_rows(given.genomes) if row["origin"] == "random" and row["ntk_condition"]]
    rows = sorted(rows, key=lambda row: int(row["macs"]))[: given.count]
    logged = [float(row["ntk_condition"]) for row in rows]
    figures = {}
    for method, draws in DRAWS.items():
        chosen = {"dataset": "cifar10", "ntk": method, "draws": draws, "device": str(given.device)}
        candidates, _ = score_genomes([row["genome"] for row in rows], Settings.model_validate(chosen))
        ours = [(each.scores or {})["ntk_condition"] for each in candidates]
        figures[method] = {
            "draws": draws,
            "median_ratio": median(a / b for a, b in zip(ours, logged, strict=True)),
            "spearman": float(spearmanr(ours, logged).statistic),
        }
    print(figures)
    write_result("agreement", given.device, {"genomes": len(rows), "seed": 0, **figures})


if __name__ == "__main__":
    main()
