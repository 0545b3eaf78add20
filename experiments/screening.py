"""--screen against the plain search on digits, at equal scorings and at equal wall time."""

import math
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from statistics import geometric_mean
from typing import Any

import torch

import lonas
from experiments.common import parser, stored_step, write_result
from experiments.summaries import mean_and_error
from lonas.runs.run import read_checkpoint
from lonas.runtime.hardware import keep_freed_memory
from lonas.searching.score import score_genomes
from lonas.settings.fields import Settings

SCREEN = 10
SHARED: dict[str, Any] = {"dataset": "digits", "max_params": "300k", "threads": 1, "device": "cpu"}
# The winners are judged on draws that no search has seen.
JUDGE = Settings.model_validate(SHARED | {"score_seed": 10**6, "draws": 12})


def _outcome(folder: str) -> dict[str, float]:
    checkpoint = read_checkpoint(folder)
    judged = score_genomes([checkpoint.standings[0].genome], JUDGE)[0].candidate
    return {
        "ntk_condition": (judged.scores or {})["ntk_condition"],
        "seconds": checkpoint.seconds,
        "scorings": len(checkpoint.state.history),
    }


def compare(seed: int) -> dict[str, dict[str, float]]:
    keep_freed_memory()
    with tempfile.TemporaryDirectory() as screened, tempfile.TemporaryDirectory() as plain:
        lonas.search(out=screened, seed=seed, screen=SCREEN, **SHARED)
        lonas.search(out=plain, seed=seed, **SHARED)
        outcomes = {"screened": _outcome(screened), "plain, equal scorings": _outcome(plain)}
        spare = outcomes["screened"]["seconds"] / outcomes["plain, equal scorings"]["seconds"] - 1
        # Added rounds have three scorings each.
        lonas.resume(plain, Settings().generations + max(0, round(spare * Settings().plan.scorings / 3)))
        return outcomes | {"plain, equal time": _outcome(plain)}


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--seeds", type=int, default=6)
    arguments.add_argument("--workers", type=int, default=2)
    given = arguments.parse_args()
    with ProcessPoolExecutor(given.workers, max_tasks_per_child=1) as pool:
        futures = [
            pool.submit(stored_step, f"screen-{seed}", partial(compare, seed)) for seed in range(given.seeds)
        ]
        runs = [future.result().used() for future in futures]
    figures: dict[str, Any] = {"screen": SCREEN, "seeds": given.seeds, "settings": SHARED}
    for arm in runs[0]:
        figures[arm] = {name: geometric_mean(run[arm][name] for run in runs) for name in runs[0][arm]}
        if arm != "screened":
            ratios = [math.log(run["screened"]["ntk_condition"] / run[arm]["ntk_condition"]) for run in runs]
            figures[arm]["log_ratio_of_screened_to_this"] = mean_and_error(ratios)
    write_result("screening", torch.device("cpu"), figures)


if __name__ == "__main__":
    main()
