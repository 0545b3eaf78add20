"""Search and resume."""

import logging
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from random import Random
from typing import Any

from lonas.data.dataset import ImageData
from lonas.deploy.latency import measure_latency
from lonas.errors import LonasError
from lonas.evolution.engine import Evolution, Screen, round_seed
from lonas.evolution.spaces import GenomeSource, require_workable_budget, sample_distinct
from lonas.evolution.state import Candidate, SearchState
from lonas.evolution.summary import best_so_far
from lonas.fitness.base import Aim, Fitness
from lonas.fitness.own import FitnessFunction, own_fitness
from lonas.fitness.registry import fitness_named
from lonas.loading import data_of, network_spec
from lonas.predictor.families import family_named
from lonas.predictor.screen import fitted_screen
from lonas.runs.run import (
    CHECKPOINT,
    Checkpoint,
    default_folder,
    read_checkpoint,
    refuse_to_overwrite,
    run_folder,
)
from lonas.runtime.hardware import choose_device, using_threads, with_own_torch_state
from lonas.runtime.progress import report_progress
from lonas.scoring.catalogue import K_N
from lonas.searching.evaluators import evaluator_of, scoring_service
from lonas.searching.latency_limit import LatencyLimited
from lonas.searching.scorer import ScoringJob
from lonas.settings.fields import Settings, has_device_limit
from lonas.settings.request import Request, read_request, with_absolute_paths
from lonas.storage.files import sole_writer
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

    `fitness` may also be a function of a module, a batch of images and perhaps their labels, for which
    higher is better.
    """
    return run_search(read_request(preset, config, settings | without_none(dataset=dataset)), out)


@with_own_torch_state()
@using_threads(None)
def run_search(
    request: Request,
    out: str | Path | None,
    aim: Aim | None = None,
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
    epochs = request.training.epochs
    fitness = request.fitness.aimed(aim or Aim(images=epochs and epochs * len(data.train)))
    checkpoint = Checkpoint(
        settings=chosen,
        network=spec,
        data_fingerprint=data.fingerprint,
        data_rules=data.rules,
        training=request.training.model_dump(exclude_unset=True),
        learned=fitness.state,
    )
    for genome in sample_distinct(chosen.space_for(spec), 1, Random(0)):
        if (origin := chosen.space_for(spec).weights(genome).origin).digest:
            checkpoint.origin = origin
        if doubt := fitness.doubt(chosen.space_for(spec), genome):
            logger.warning("%s", doubt)
    if isinstance(space := _limited_space(checkpoint, lambda: None), LatencyLimited):
        space.require_workable(chosen.population, round_seed(chosen.seed, 0), checkpoint.latencies)
    with sole_writer(folder):
        refuse_to_overwrite(folder)
        if advice := chosen.space_for(spec).better_space:
            logger.info("%s", advice)
        return _run(folder, checkpoint, data, fitness, out_of_time)


@with_own_torch_state()
@using_threads(None)
def resume_search(
    run: str | Path,
    changes: dict[str, Any],
    data: ImageData | None = None,
    out_of_time: Callable[[], bool] = lambda: False,
) -> SearchResult:
    """`changes` has those arguments of `lonas.resume` that were given."""
    folder, generations, fitness = run_folder(run), changes.get("generations"), changes.pop("fitness", None)
    if changes.get("ray") == "none":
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
        function = _same_fitness(checkpoint.fitness, fitness, folder)
        checkpoint.settings = with_absolute_paths(
            validated(Settings, checkpoint.settings.model_dump() | changes)
        )
        _require_device(checkpoint.settings)
        checkpoint.require_its_donor()
        data = data or data_of(checkpoint.settings, checkpoint.data_rules, stored_in=folder)
        if data.fingerprint != checkpoint.data_fingerprint:
            raise LonasError(
                f"The data has changed since {folder} began ({checkpoint.settings.dataset}), so new scores "
                "would not compare with the old. Restore the data, or start another search."
            )
        return _run(folder, checkpoint, data, function, out_of_time)


def _same_fitness(stored: Fitness, argument: FitnessFunction | str | None, folder: Path) -> Fitness:
    function = own_fitness(argument)
    if not stored.is_code:
        if function or (argument is not None and fitness_named(str(argument)).name != stored.name):
            raise LonasError(f"{folder} searches by {stored.name}, and a search cannot change its fitness.")
        return stored
    if not function:
        raise LonasError(
            f"{folder} searches by the function {stored.name}, and lonas runs no code that a file names. "
            "Give it again, with --fitness package.module:function, or fitness= in Python."
        )
    if function.name.partition(":")[2] != stored.name.partition(":")[2]:
        logger.warning("This search began with %s. %s must give the same scores.", stored.name, function.name)
    return function


def _require_device(settings: Settings) -> None:
    if settings.ray in (None, "local"):
        choose_device(settings.device)


def _result(folder: Path, checkpoint: Checkpoint) -> SearchResult:
    return SearchResult(folder, checkpoint.standings[0], checkpoint.state.history)


def _limited_space(checkpoint: Checkpoint, save: Callable[[], None]) -> GenomeSource:
    settings, timings = checkpoint.settings, checkpoint.latencies

    is_int8 = has_device_limit(settings.limits)

    def latency(genome: str) -> float:
        if genome not in timings:
            with using_threads(settings.threads):
                device = choose_device(settings.device)
                timings[genome] = measure_latency(
                    genome, checkpoint.network, device, settings.runtime, is_int8
                )
            save()
            if not checkpoint.state.history:
                fast = sum(timing <= (settings.timed_latency or 0) for timing in timings.values())
                report_progress("Find fast genomes", min(fast, settings.population), settings.population)
        return timings[genome]

    space = settings.space_for(checkpoint.network)
    return LatencyLimited(space, settings.timed_latency, latency) if settings.timed_latency else space


def _screen(settings: Settings, guess: Callable[[str], float] | None) -> Screen:
    if not guess:
        return partial(fitted_screen, family_named(settings.space), settings.ranking)
    return lambda history, seed: lambda genomes: list(map(guess, genomes))


def _run(
    folder: Path,
    checkpoint: Checkpoint,
    data: ImageData,
    fitness: Fitness,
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

    data.keep_manifest_in(folder)
    job = ScoringJob.create(settings, data, fitness)
    guess = fitness.screen(settings.space_for(checkpoint.network))
    with scoring_service(job, settings.plan.most_at_once) as score:
        logger.info(
            "Searching %s in %s",
            data.name,
            folder,
            extra={"run": folder, "fitness": fitness.is_code and fitness.name},
        )
        if fitness.changed_since(checkpoint.learned):
            logger.info(
                "%s has changed since this search began, so its genomes are scored again.", fitness.name
            )
            scored = {each.genome: each for each in checkpoint.state.scored}
            for genome, outcome in dict(evaluator_of(score, job, range(settings.draws))([*scored])).items():
                scored[genome].record(outcome)
            checkpoint.state.finalists, checkpoint.learned = [], fitness.state
        on_change(checkpoint.state)
        Evolution(
            _limited_space(checkpoint, save),
            evaluator_of(score, job, range(settings.draws)),
            settings.ranking,
            settings.plan,
            settings.seed,
            rescore=evaluator_of(score, job, range(settings.draws, settings.draws + settings.final_draws)),
            on_change=on_change,
            screen=_screen(settings, guess) if settings.screen > 1 else None,
            screened=settings.screen,
            screens_first=guess is not None,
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
    if best := best_so_far(state, ranking := settings.ranking):
        part = ranking.sole_part or ranking.guard or ranking.parts[0]
        title = f"{settings.ntk} K_N" if part == K_N else part
        note += f", best so far: {title} {(best.costs | (best.scores or {}))[part]:.4g}"
    total = plan.scorings + min(plan.finalists, plan.population)
    done = len(state.scored) + sum(finalist.is_scored for finalist in state.finalists)
    report_progress("Search", total if state.finished else done, total, note)
