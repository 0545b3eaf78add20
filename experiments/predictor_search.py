"""Best accuracy against queries, for NPENAS and its baselines. Run pretraining first."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import torch

from experiments.common import parser, stored_step, write_result
from experiments.pretraining import METHODS, encoder_path
from experiments.summaries import mean_and_error
from experiments.tables import LABELS, table_of
from lonas.predictor.families import family_named
from lonas.predictor.guided import POPULATION, Strategy, TableSpace, search_table
from lonas.predictor.pretrain import read_encoder

ARMS = [("random", ""), ("evolution", "")]
ARMS += [(method, start) for method in ("npenas", "npenas-fixed") for start in ("supervised", *METHODS)]


def leaders(tables: Path, space: str, method: str, start: str, seed: int) -> list[str]:
    """The best cell so far, after every ten queries."""
    table = table_of(tables, space)
    scores = table.scores[LABELS[space]]
    history = search_table(
        TableSpace(table.family, table.archs, scores.keys()),
        scores.__getitem__,
        Strategy.model_validate({"method": method, "queries": family_named(space).queries, "seed": seed}),
        read_encoder(encoder_path(space, start), table.family) if start in METHODS else None,
    ).history
    ends = range(POPULATION, len(history) + 1, POPULATION)
    return [max((each.genome for each in history[:end]), key=scores.__getitem__) for end in ends]


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--tables", type=Path, required=True)
    arguments.add_argument("--seeds", type=int, default=30)
    arguments.add_argument("--workers", type=int, default=2)
    given = arguments.parse_args()
    figures: dict[str, Any] = {"seeds": given.seeds}
    with ProcessPoolExecutor(given.workers, multiprocessing.get_context("spawn")) as pool:
        for space, column in LABELS.items():
            scores, arms = table_of(given.tables, space).scores, {}
            for method, start in ARMS:
                if (space, method) == ("nasbench101", "npenas-fixed") and start != "ss-ccl":
                    continue
                search = partial(leaders, given.tables, space, method, start)
                steps = {
                    f"guided-{space}-{method}-{start}-{n}": partial(search, n) for n in range(given.seeds)
                }
                runs = [step.used() for step in pool.map(stored_step, steps, steps.values())]
                arms[f"{method}, {start}" if start else method] = {
                    **mean_and_error([[scores[column][arch] for arch in run] for run in runs]),
                    "final_test": mean_and_error([scores["cifar10_test"][run[-1]] for run in runs]),
                }
            queries = list(range(POPULATION, family_named(space).queries + 1, POPULATION))
            figures[space] = {
                "selected_on": column,
                "best": max(scores[column].values()),
                "queries": queries,
                "arms": arms,
            }
    write_result("predictor-search", torch.device("cpu"), figures)


if __name__ == "__main__":
    main()
