"""Scores of given genomes, as a search would compute them."""

from collections.abc import Sequence

from lonas.api.evaluators import scoring_service
from lonas.api.latency import measure_latency
from lonas.api.scorer import ScoringJob
from lonas.api.setup import changed, data_of, space_of
from lonas.evolution.state import Candidate
from lonas.hardware import choose_device, using_threads
from lonas.progress import report_progress
from lonas.store.settings import Settings


def score_genomes(
    genomes: Sequence[str], settings: Settings, timed: bool = False
) -> tuple[list[Candidate], dict[str, float]]:
    """Return a candidate for each genome, in order, and if `timed` their latencies. No budget applies."""
    job = ScoringJob.create(changed(settings, finalists=0), data_of(settings))
    space = space_of(settings, job.spec)
    names = [space.parse(genome) for genome in genomes]
    candidates = {name: Candidate(name, 0, *space.cost(name)) for name in names}
    with scoring_service(job) as score:
        for done, (genome, outcome) in enumerate(score(range(settings.draws), list(candidates)), 1):
            candidates[genome].record(outcome)
            report_progress("Score", done, len(candidates))
    with using_threads(settings.threads):
        latencies = {
            name: measure_latency(name, settings.space, job.spec, choose_device(settings.device))
            for name in (candidates if timed else ())
        }
    return [candidates[name] for name in names], latencies
