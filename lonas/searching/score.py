"""Scores of given genomes, as a search would compute them."""

import logging
from collections.abc import Sequence

from lonas.deploy.latency import measure_latency
from lonas.evolution.state import Candidate, Scored
from lonas.fitness.base import Aim, Fitness
from lonas.fitness.registry import fitness_named
from lonas.loading import data_of
from lonas.runtime.hardware import choose_device, using_threads
from lonas.runtime.progress import report_progress
from lonas.searching.evaluators import scoring_service
from lonas.searching.scorer import ScoringJob
from lonas.settings.fields import Settings
from lonas.spaces.registry import space_of

logger = logging.getLogger(__name__)


def score_genomes(
    genomes: Sequence[str],
    settings: Settings,
    fitness: Fitness | None = None,
    timed: bool = False,
    epochs: int | None = None,
) -> list[Scored]:
    """Return a result for each genome, of any space, in order. No budget applies."""
    data = data_of(settings)
    fitness = (fitness or fitness_named(settings.fitness)).aimed(
        Aim(images=epochs and epochs * len(data.train))
    )
    job = ScoringJob.create(settings.model_copy(update={"finalists": 0}), data, fitness)
    names = [space_of(genome, job.spec).parse(genome) for genome in genomes]
    if doubts := [doubt for name in names if (doubt := fitness.doubt(space_of(name, job.spec), name))]:
        logger.warning("%s", doubts[0])
    results = {name: Scored(Candidate.of(name, 0, space_of(name, job.spec).cost(name))) for name in names}
    with scoring_service(job, len(results)) as score:
        for done, (genome, draws) in enumerate(score(range(settings.draws), list(results)), 1):
            results[genome].candidate.record(job.averaged(draws))
            results[genome].draws = [] if isinstance(draws, str) else draws
            report_progress("Score", done, len(results))
    with using_threads(settings.threads):
        for name in results if timed else ():
            results[name].latency = measure_latency(
                name, job.spec, choose_device(settings.device), settings.runtime
            )
    return [results[name] for name in names]
