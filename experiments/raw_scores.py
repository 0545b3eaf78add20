"""Fill the cache of raw scores that the other experiments share: CIFAR-10, score seed 0, one draw."""

import gzip
import json
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
from random import Random

import torch

from experiments.common import RESULTS, parser, read_rows, write_result
from lonas.evolution.engine import Evaluator
from lonas.evolution.ranking import Ranking
from lonas.evolution.state import Outcome
from lonas.fitness.base import Fitness
from lonas.loading import data_of
from lonas.runtime.hardware import keep_freed_memory
from lonas.scoring.catalogue import K_N, SIGNALS
from lonas.searching.evaluators import evaluator_of, scoring_service
from lonas.searching.scorer import ScoringJob
from lonas.settings.fields import Settings
from lonas.spaces.nasbench201.cell import all_cells
from lonas.storage.files import write_atomically

CACHE = RESULTS / "raw-scores.json.gz"
SAVE_EVERY = 250
SAMPLE = 1000


def shuffled_cells() -> list[str]:
    """The first thousand chose the blend, and the second thousand judge it."""
    cells = sorted(map(str, all_cells()))
    Random(0).shuffle(cells)
    return cells


def trained_rows(genomes: Path) -> list[dict[str, str]]:
    return [row for row in read_rows(genomes) if row["cifar10_test"]]


def read_cache() -> dict[str, Outcome]:
    return json.loads(gzip.decompress(CACHE.read_bytes())) if CACHE.exists() else {}


@contextmanager
def cached_scores(
    space: str, device: torch.device, workers: int = 1, signals: tuple[str, ...] = tuple(SIGNALS)
) -> Iterator[Evaluator]:
    """An evaluator that scores only what the cache lacks, and adds that to it."""
    known, stack = read_cache(), ExitStack()
    before = dict(known)

    def save() -> None:
        if known != before:
            write_atomically(CACHE, gzip.compress(json.dumps(dict(sorted(known.items()))).encode(), mtime=0))
            print(f"{len(known)} in the cache", flush=True)

    @cache
    def service() -> Evaluator:
        keep_freed_memory()
        chosen = {"dataset": "cifar10", "space": space, "draws": 1, "finalists": 0, "workers": workers}
        settings = Settings.model_validate(chosen | {"device": str(device)})
        job = ScoringJob.create(
            settings, data_of(settings), Fitness("signals", Ranking(tuple(dict.fromkeys((K_N, *signals)))))
        )
        return evaluator_of(stack.enter_context(scoring_service(job, workers)), job, range(1))

    def is_known(genome: str) -> bool:
        outcome = known.get(genome, {})
        return isinstance(outcome, str) or set(signals) <= outcome.keys()

    def evaluate(genomes: list[str]) -> list[tuple[str, Outcome]]:
        missing = [genome for genome in genomes if not is_known(genome)]
        for genome, outcome in service()(missing) if missing else ():
            if not isinstance(outcome, str):
                outcome = {name: float(f"{value:.7g}") for name, value in outcome.items()}
            known[genome] = outcome
            if len(known) % SAVE_EVERY == 0:
                save()
        return [(genome, known[genome]) for genome in genomes]

    with stack:
        stack.callback(save)
        yield evaluate


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--genomes", type=Path, required=True, help="reg_genomes.csv")
    arguments.add_argument("--cells", type=int, default=2 * SAMPLE)
    arguments.add_argument("--workers", type=int, default=1)
    given, known = arguments.parse_args(), len(read_cache())
    with cached_scores("nasbench201", given.device, given.workers) as evaluate:
        evaluate(shuffled_cells()[: given.cells])
    with cached_scores("reg", given.device) as evaluate:  # One worker: the largest take gigabytes each.
        evaluate([row["genome"] for row in trained_rows(given.genomes)])
    outcomes = read_cache().values()
    failed = sum(isinstance(outcome, str) for outcome in outcomes)
    if len(outcomes) == known:  # The result file then still tells of the machine that did the scoring.
        return
    write_result("raw-scores", given.device, {"score_seed": 0, "scored": len(outcomes), "failed": failed})


if __name__ == "__main__":
    main()
