"""Scores of given genomes, as a search would compute them."""

from collections.abc import Sequence

from lonas.api.evaluators import scoring_service
from lonas.api.latency import measure_latency
from lonas.api.learned import check_scope, learned_for
from lonas.api.loading import data_of
from lonas.api.own_fitness import OwnFitness
from lonas.api.scorer import ScoringJob
from lonas.evolution.state import Candidate, Scored
from lonas.hardware import choose_device, using_threads
from lonas.progress import report_progress
from lonas.spaces.registry import space_of
from lonas.store.settings import Settings


def score_genomes(
    genomes: Sequence[str],
    settings: Settings,
    fitness: OwnFitness | None = None,
    timed: bool = False,
    epochs: int | None = None,
) -> list[Scored]:
    """Return a result for each genome, of any space, in order. No budget applies."""
    data = data_of(settings)
    learned = learned_for(settings, epochs, data)
    job = ScoringJob.create(settings.model_copy(update={"finalists": 0}), data, fitness, learned=learned)
    names = [space_of(genome, job.spec).parse(genome) for genome in genomes]
    check_scope(learned, names, job.spec)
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
