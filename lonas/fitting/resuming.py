"""Carries on whatever a run folder holds: a search, or a fit."""

import time
from pathlib import Path

from lonas.fitness.own import FitnessFunction
from lonas.report.fits import FitResult
from lonas.runs.run import CHECKPOINT, PLAN_FILE
from lonas.searching.search import SearchResult, resume_search
from lonas.validation import without_none


def resume(
    run: str | Path,
    generations: int | None = None,
    *,
    dataset: str | Path | None = None,
    data_dir: str | Path | None = None,
    device: str | None = None,
    workers: int | None = None,
    threads: int | None = None,
    ray: str | None = None,
    fitness: FitnessFunction | str | None = None,
) -> SearchResult | FitResult:
    """Carry on a search or a fit. `generations` is a search's new total; the added rounds are stage 3.

    `dataset` and `data_dir` say where the same data is now. `ray="none"` leaves a cluster. A search by
    your own function needs it again, as `fitness`.
    """
    began, folder = (
        time.monotonic(),
        Path(run).parent if Path(run).name in (CHECKPOINT, PLAN_FILE) else Path(run),
    )
    changes = without_none(generations=generations, dataset=dataset, data_dir=data_dir, fitness=fitness)
    changes |= without_none(device=device, workers=workers, threads=threads, ray=ray)
    if not (folder / PLAN_FILE).exists():
        return resume_search(folder, changes)
    from lonas.fitting.run import resume_fit  # A search needs no plotting library.

    return resume_fit(folder, changes, began)
