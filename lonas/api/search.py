"""Search and resume."""

import logging
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from random import Random
from typing import Any

from lonas.api.evaluators import evaluator_of, scoring_service
from lonas.api.latency import LatencyLimited, measure_latency
from lonas.api.learned import check_scope, learned_for
from lonas.api.loading import data_of, network_spec
from lonas.api.own_fitness import FitnessFunction, OwnFitness, own_fitness
from lonas.api.request import Request, read_request, with_absolute_paths
from lonas.api.scorer import ScoringJob
from lonas.data.dataset import ImageData
from lonas.errors import LonasError
from lonas.evolution.engine import Evolution, Screen, round_seed
from lonas.evolution.ranking import fitness_name, names_a_function
from lonas.evolution.spaces import GenomeSource, require_workable_budget, sample_distinct
from lonas.evolution.state import Candidate, SearchState
from lonas.evolution.summary import best_so_far
from lonas.files import sole_writer
from lonas.hardware import choose_device, using_threads, with_own_torch_state
from lonas.learned.model import Learned
from lonas.predictor.families import family_named
from lonas.predictor.screen import fitted_screen
from lonas.progress import report_progress
from lonas.signals import K_N
from lonas.store.run import (
    CHECKPOINT,
    Checkpoint,
    default_folder,
    read_checkpoint,
    refuse_to_overwrite,
    run_folder,
)
from lonas.store.settings import Settings
from lonas.validation import validated, without_none

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class SearchResult:
    folder: Path
    best: Candidate
    history: list[Candidate]


def search(
    dataset: str | Path | None = None,
    out: str | Path | None = None,
    *,
    preset: str | None = None,
    config: str | Path | None = None,
    **settings: Any,
) -> SearchResult:
    """Run a new search into the folder `out`. Any setting in docs/settings.md can be a keyword.

    `fitness` may also be a function of a module and a batch of images, for which higher is better.
    """
    return run_search(read_request(preset, config, settings | without_none(dataset=dataset)), out)


@with_own_torch_state()
@using_threads(None)
def run_search(
    request: Request,
    out: str | Path | None,
    learned: Learned | None = None,
    data: ImageData | None = None,
    out_of_time: Callable[[], bool] = lambda: False,
) -> SearchResult:
    chosen = request.settings.model_copy(update={"stage_ends": request.settings.plan.stage_ends})
    folder = Path(out) if out else default_folder(chosen.dataset, chosen.seed)
    refuse_to_overwrite(folder)
    _require_device(chosen)
    data = data or data_of(chosen)
    spec = network_spec(data, chosen)
    require_workable_budget(chosen.space_for(spec), chosen.population, round_seed(chosen.seed, 0))
    checkpoint = Checkpoint(
        settings=chosen,
        network=spec,
        data_fingerprint=data.fingerprint,
        data_rules=data.rules,
        training=request.training.model_dump(exclude_unset=True),
        learned=learned or learned_for(chosen, request.training.epochs, data),
    )
    check_scope(checkpoint.learned, sample_distinct(chosen.space_for(spec), 1, Random(0)), spec)
    if isinstance(space := _limited_space(checkpoint, lambda: None), LatencyLimited):
        space.require_workable(chosen.population, round_seed(chosen.seed, 0), checkpoint.latencies)
    with sole_writer(folder):
        refuse_to_overwrite(folder)
        if advice := chosen.space_for(spec).better_space:
            logger.info("%s", advice)
        return _run(folder, checkpoint, data, request.fitness, out_of_time)


@with_own_torch_state()
@using_threads(None)
def resume_search(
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
    data: ImageData | None = None,
    out_of_time: Callable[[], bool] = lambda: False,
) -> SearchResult:
    """The arguments are those of `lonas.resume`, and a fit's own."""
    folder = run_folder(run)
    changes = without_none(generations=generations, dataset=dataset, data_dir=data_dir)
    changes |= without_none(device=device, workers=workers, threads=threads, ray=ray)
    if ray == "none":
        changes["ray"] = None
    with sole_writer(folder):
        checkpoint = read_checkpoint(folder)
        state, planned = checkpoint.state, checkpoint.settings.generations
        if generations is not None and generations < planned:
            raise LonasError(f"--generations is the new total, and this run already has {planned}.")
        if generations is not None and generations > planned:
            state.finished, state.finalists = False, []
        if state.finished:
            return _result(folder, checkpoint)
        function = _same_fitness(checkpoint.settings.fitness, fitness, folder)
        checkpoint.settings = with_absolute_paths(
            validated(Settings, checkpoint.settings.model_dump() | changes)
        )
        _require_device(checkpoint.settings)
        data = data or data_of(checkpoint.settings, checkpoint.data_rules)
        if data.fingerprint != checkpoint.data_fingerprint:
            raise LonasError(
                f"The data has changed since {folder} began ({checkpoint.settings.dataset}), so new scores "
                "would not compare with the old. Restore the data, or start another search."
            )
        return _run(folder, checkpoint, data, function, out_of_time)


def _same_fitness(stored: str, argument: FitnessFunction | str | None, folder: Path) -> OwnFitness | None:
    function = own_fitness(argument)
    if not names_a_function(stored):
        if function or (argument is not None and fitness_name(str(argument)) != stored):
            raise LonasError(f"{folder} searches by {stored}, and a search cannot change its fitness.")
    elif not function:
        raise LonasError(
            f"{folder} searches by the function {stored}, and lonas runs no code that a file names. "
            "Give it again, with --fitness package.module:function, or fitness= in Python."
        )
    elif function.name.partition(":")[2] != stored.partition(":")[2]:
        logger.warning("This search began with %s. %s must give the same scores.", stored, function.name)
    return function


def _require_device(settings: Settings) -> None:
    if settings.ray in (None, "local"):
        choose_device(settings.device)


def _result(folder: Path, checkpoint: Checkpoint) -> SearchResult:
    return SearchResult(folder, checkpoint.standings[0], checkpoint.state.history)


def _limited_space(checkpoint: Checkpoint, save: Callable[[], None]) -> GenomeSource:
    settings, timings = checkpoint.settings, checkpoint.latencies

    def latency(genome: str) -> float:
        if genome not in timings:
            with using_threads(settings.threads):
                device = choose_device(settings.device)
                timings[genome] = measure_latency(genome, checkpoint.network, device, settings.runtime)
            save()
            if not checkpoint.state.history:
                fast = sum(timing <= (settings.max_latency or 0) for timing in timings.values())
                report_progress("Find fast genomes", min(fast, settings.population), settings.population)
        return timings[genome]

    space = settings.space_for(checkpoint.network)
    return LatencyLimited(space, settings.max_latency, latency) if settings.max_latency else space


def _screen(checkpoint: Checkpoint) -> Screen:
    settings, learned = checkpoint.settings, checkpoint.learned
    if not learned:
        return partial(fitted_screen, family_named(settings.space), settings.ranking)
    space = settings.space_for(checkpoint.network)
    return lambda history, seed: lambda genomes: [learned.accuracy(space, genome) for genome in genomes]


def _run(
    folder: Path,
    checkpoint: Checkpoint,
    data: ImageData,
    fitness: OwnFitness | None,
    out_of_time: Callable[[], bool],
) -> SearchResult:
    settings = checkpoint.settings
    began = time.monotonic() - checkpoint.seconds

    def save() -> None:
        checkpoint.seconds = time.monotonic() - began
        checkpoint.write(folder / CHECKPOINT)

    def on_change(state: SearchState) -> None:
        save()
        _report(state, settings)

    job = ScoringJob.create(settings, data, fitness, learned=checkpoint.learned)
    with scoring_service(job, settings.plan.most_at_once) as score:
        logger.info(
            "Searching %s in %s",
            data.name,
            folder,
            extra={"run": folder, "fitness": fitness and fitness.name},
        )
        on_change(checkpoint.state)
        Evolution(
            _limited_space(checkpoint, save),
            evaluator_of(score, job, range(settings.draws)),
            settings.ranking,
            settings.plan,
            settings.seed,
            rescore=evaluator_of(score, job, range(settings.draws, settings.draws + settings.final_draws)),
            on_change=on_change,
            screen=_screen(checkpoint) if settings.screen > 1 else None,
            screened=settings.screen,
            screens_first=checkpoint.learned is not None,
            out_of_time=out_of_time,
        ).run(checkpoint.state)
    return _result(folder, checkpoint)


def _report(state: SearchState, settings: Settings) -> None:
    plan = settings.plan
    generation = state.brood[0].generation if state.brood else state.generation
    if state.finalists:
        note = "scoring the finalists again"
    elif generation > 0:
        note = f"round {generation}/{plan.generations}, stage {plan.stage(generation)}"
    else:
        note = "first population"
    if (best := best_so_far(state, settings.ranking)) and best.scores:
        part = settings.ranking.sole_part or K_N
        title = f"{settings.ntk} K_N" if part == K_N else part
        note += f", best so far: {title} {(best.costs | best.scores)[part]:.4g}"
    total = plan.scorings + min(plan.finalists, plan.population)
    done = len(state.scored) + sum(finalist.is_scored for finalist in state.finalists)
    report_progress("Search", total if state.finished else done, total, note)
