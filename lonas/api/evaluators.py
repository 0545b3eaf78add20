"""Chooses where scorings run."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial

import torch

from lonas.api.scorer import Scorer, Scoring, ScoringJob
from lonas.evolution.state import Outcome
from lonas.hardware import choose_device, using_threads
from lonas.workers.pool import Pool, Worker
from lonas.workers.process import ProcessWorker
from lonas.workers.ray_actors import RayWorker, gpu_share, ray_connection

# Scores genomes on the given draws, and yields each with its outcome in any order.
ScoreGenomes = Callable[[range, list[str]], Iterable[tuple[str, Outcome]]]


@contextmanager
def scoring_service(job: ScoringJob) -> Iterator[ScoreGenomes]:
    settings = job.settings
    if settings.workers == 1 and not settings.ray:
        scorer = Scorer(job, choose_device(settings.device))
        with using_threads(settings.threads):
            yield lambda draws, genomes: ((genome, scorer(Scoring(genome, draws))) for genome in genomes)
        return
    on_this_machine = settings.ray in (None, "local")
    threads = settings.threads or (
        max(1, torch.get_num_threads() // settings.workers) if on_this_machine else 1
    )
    setup = partial(job.in_worker, threads)
    with ExitStack() as stack:
        workers: list[Worker]
        if settings.ray:
            stack.enter_context(ray_connection(settings.ray, threads * settings.workers))
            wants_gpu = None if settings.device == "auto" else settings.device != "cpu"
            gpus = gpu_share(settings.workers, wants_gpu)
            workers = [RayWorker(setup, number, threads, gpus) for number in range(settings.workers)]
        else:
            workers = [ProcessWorker(setup, number) for number in range(settings.workers)]
        pool = stack.enter_context(closing(Pool(workers)))
        yield lambda draws, genomes: (
            (scoring.genome, outcome)
            for scoring, outcome in pool.run(Scoring(genome, draws) for genome in genomes)
        )
