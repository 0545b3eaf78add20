"""Chooses where scorings run."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from functools import partial

import torch

from lonas.errors import LonasError
from lonas.evolution.engine import Evaluator
from lonas.runtime.hardware import choose_device, using_threads
from lonas.searching.scorer import OUT_OF_MEMORY, Draws, Scorer, Scoring, ScoringJob, start_worker
from lonas.workers.pool import Pool, Worker
from lonas.workers.process import ProcessWorker
from lonas.workers.ray_actors import RayWorker, gpu_share, ray_connection

# Scores genomes on the given draws, and yields each with its outcome in any order.
ScoreGenomes = Callable[[range, list[str]], Iterable[tuple[str, Draws]]]


# Long enough for another process to finish a pass and free its memory.
SECONDS_BEFORE_RETRY = 2.0


@contextmanager
def scoring_service(job: ScoringJob, most_at_once: int) -> Iterator[ScoreGenomes]:
    with _scorers(job, min(job.settings.workers, most_at_once)) as score:
        yield partial(_with_a_second_try, score)


def evaluator_of(score: ScoreGenomes, job: ScoringJob, draws: range) -> Evaluator:
    return lambda genomes: ((genome, job.averaged(each)) for genome, each in score(draws, genomes))


def _with_a_second_try(score: ScoreGenomes, draws: range, genomes: list[str]) -> Iterator[tuple[str, Draws]]:
    """A genome that runs out of memory is scored again at the end, while no other is."""
    starved = []
    for genome, outcome in score(draws, genomes):
        if outcome == OUT_OF_MEMORY:
            starved.append(genome)
        else:
            yield genome, outcome
    if starved:
        time.sleep(SECONDS_BEFORE_RETRY)
    for genome in starved:
        yield from score(draws, [genome])


def _wants_gpu(device: str) -> bool | None:
    """Ray gives each actor one GPU, which the actor sees as cuda:0."""
    choices = {"auto": None, "cpu": False, "cuda": True, "cuda:0": True}
    if (name := device.strip().lower()) not in choices:
        raise LonasError(
            f"With --ray, --device is auto, cpu or cuda, not '{device}': Ray assigns the GPUs. "
            "To choose them, set CUDA_VISIBLE_DEVICES where Ray starts."
        )
    return choices[name]


@contextmanager
def _scorers(job: ScoringJob, count: int) -> Iterator[ScoreGenomes]:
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
    setup = partial(start_worker, replace(job, fitness=job.fitness.for_workers()), threads)
    with ExitStack() as stack:
        workers: list[Worker]
        if settings.ray:
            wants_gpu = _wants_gpu(settings.device)
            stack.enter_context(ray_connection(settings.ray, threads * count))
            gpus = gpu_share(count, wants_gpu)
            workers = [RayWorker(setup, number, threads, gpus) for number in range(count)]
        else:
            workers = [ProcessWorker(setup, number) for number in range(count)]
        pool = stack.enter_context(closing(Pool(workers)))
        yield lambda draws, genomes: (
            (scoring.genome, outcome)
            for scoring, outcome in pool.run(Scoring(genome, draws) for genome in genomes)
        )
