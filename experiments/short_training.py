"""In the Reg space under 15M MACs: the winners of ntk and blend against random genomes, trained briefly."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from random import Random
from typing import Any

import lonas
from experiments.common import WORK, parser, stored_step, write_result
from experiments.summaries import mean_and_error
from lonas.hardware import keep_freed_memory
from lonas.runs.run import CHECKPOINT
from lonas.searching.search import resume_search
from lonas.settings.fields import Settings
from lonas.spaces.spec import NetworkSpec

LIMITS: dict[str, Any] = {"max_macs": 15_000_000, "min_product": 16}
SOURCES = ("ntk", "blend", "random")


def trained(source: str, seed: int, epochs: int, device: str) -> dict[str, Any]:
    keep_freed_memory()
    folder, space = WORK / f"short-{source}-{seed}", Settings.model_validate(LIMITS).space_for(NetworkSpec())
    if source == "random":
        genome = str(space.sample(Random(seed), ()))
    elif (folder / CHECKPOINT).exists():
        genome = resume_search(folder).best.genome
    else:
        genome = lonas.search(
            "cifar10", folder, fitness=source, seed=seed, device=device, **LIMITS
        ).best.genome
    result = lonas.retrain(
        genome, epochs, folder, recipe="quick", dataset="cifar10", seed=seed, device=device
    )
    return {"genome": genome, **space.cost(genome), "test_accuracy": result.test_accuracy}


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--seeds", type=int, default=3)
    arguments.add_argument("--epochs", type=int, default=2)
    arguments.add_argument("--workers", type=int, default=1)
    given = arguments.parse_args()
    with ProcessPoolExecutor(given.workers, multiprocessing.get_context("spawn")) as pool:
        futures = {
            (source, seed): pool.submit(
                stored_step,
                f"short-{source}-{seed}-{given.epochs}",
                partial(trained, source, seed, given.epochs, str(given.device)),
            )
            for seed in range(given.seeds)
            for source in SOURCES
        }
    figures: dict[str, Any] = {"recipe": "quick", "epochs": given.epochs, "seeds": given.seeds}
    for source in SOURCES:
        runs = [futures[source, seed].result().used() for seed in range(given.seeds)]
        figures[source] = {**mean_and_error([run["test_accuracy"] for run in runs]), "runs": runs}
    write_result("short-training", given.device, figures)


if __name__ == "__main__":
    main()
