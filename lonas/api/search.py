"""Search and resume."""

import logging
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from lonas.api.evaluators import scoring_service
from lonas.api.latency import LatencyLimited, measure_latency
from lonas.api.scorer import ScoringJob, network_spec
from lonas.api.setup import changed, data_of, located, space_of
from lonas.data.dataset import ImageData
from lonas.errors import LonasError
from lonas.evolution.engine import Evolution, round_seed
from lonas.evolution.spaces import Space, require_workable_budget
from lonas.evolution.state import Candidate, SearchState
from lonas.evolution.summary import best_so_far
from lonas.files import sole_writer
from lonas.hardware import choose_device, using_threads
from lonas.predictor.screen import fitted_screen
from lonas.progress import report_progress
from lonas.store.config import checked, gather, split_training
from lonas.store.run import (
    CHECKPOINT,
    Checkpoint,
    default_folder,
    read_checkpoint,
    refuse_to_overwrite,
    run_folder,
)
from lonas.store.settings import Settings
from lonas.training.recipe import TrainingSettings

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
    """Run a new search into the folder `out`. Any setting in docs/settings.md can be a keyword."""
    given = settings if dataset is None else {**settings, "dataset": dataset}
    of_search, of_training = split_training(gather(preset, config, given))
    chosen, training = located(checked(Settings, of_search)), checked(TrainingSettings, of_training)
    chosen = changed(chosen, stage_ends=chosen.plan.stage_ends)
    folder = Path(out) if out else default_folder(chosen.dataset, chosen.seed)
    refuse_to_overwrite(folder)
    _require_device(chosen)
    data = data_of(chosen)
    spec = network_spec(data, chosen)
    require_workable_budget(space_of(chosen, spec), chosen.population, round_seed(chosen.seed, 0))
    checkpoint = Checkpoint(
        settings=chosen,
        network=spec,
        data_fingerprint=data.fingerprint,
        training=training.model_dump(exclude_unset=True),
    )
    if isinstance(space := _limited_space(checkpoint, lambda: None), LatencyLimited):
        space.require_workable(chosen.population, round_seed(chosen.seed, 0), checkpoint.latencies)
    with sole_writer(folder):
        refuse_to_overwrite(folder)
        return _run(folder, checkpoint, data)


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
) -> SearchResult:
    """Carry on from a run's checkpoint. `generations` is a new total; the added rounds are stage 3.

    `dataset` and `data_dir` say where the same data is now. `ray="none"` leaves a cluster.
    """
    folder = run_folder(run)
    given = {"generations": generations, "dataset": dataset, "data_dir": data_dir, "device": device}
    given |= {"workers": workers, "threads": threads, "ray": ray}
    changes: dict[str, Any] = {name: value for name, value in given.items() if value is not None}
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
        checkpoint.settings = located(changed(checkpoint.settings, **changes))
        _require_device(checkpoint.settings)
        data = data_of(checkpoint.settings)
        if data.fingerprint != checkpoint.data_fingerprint:
            raise LonasError(
                f"The data has changed since {folder} began ({checkpoint.settings.dataset}), so new scores "
                "would not compare with the old. Restore the data, or start another search."
            )
        return _run(folder, checkpoint, data)


def _require_device(settings: Settings) -> None:
    if settings.ray in (None, "local"):
        choose_device(settings.device)


def _result(folder: Path, checkpoint: Checkpoint) -> SearchResult:
    return SearchResult(folder, checkpoint.standings[0], checkpoint.state.history)


def _limited_space(checkpoint: Checkpoint, save: Callable[[], None]) -> Space:
    settings, timings = checkpoint.settings, checkpoint.latencies

    def latency(genome: str) -> float:
        if genome not in timings:
            with using_threads(settings.threads):
                device = choose_device(settings.device)
                timings[genome] = measure_latency(genome, settings.space, checkpoint.network, device)
            save()
            if not checkpoint.state.history:
                fast = sum(timing <= (settings.max_latency or 0) for timing in timings.values())
                report_progress("Find fast genomes", min(fast, settings.population), settings.population)
        return timings[genome]

    space = space_of(settings, checkpoint.network)
    return LatencyLimited(space, settings.max_latency, latency) if settings.max_latency else space


def _run(folder: Path, checkpoint: Checkpoint, data: ImageData) -> SearchResult:
    settings = checkpoint.settings
    began = time.monotonic() - checkpoint.seconds

    def save() -> None:
        checkpoint.seconds = time.monotonic() - began
        checkpoint.write(folder / CHECKPOINT)

    def on_change(state: SearchState) -> None:
        save()
        _report(state, settings)

    with scoring_service(ScoringJob.create(settings, data)) as score:
        logger.info("Searching %s in %s", data.name, folder, extra={"run": folder})
        on_change(checkpoint.state)
        Evolution(
            _limited_space(checkpoint, save),
            partial(score, range(settings.draws)),
            settings.ranking,
            settings.plan,
            settings.seed,
            rescore=partial(score, range(settings.draws, settings.draws + settings.final_draws)),
            on_change=on_change,
            screen=partial(fitted_screen, settings.ranking) if settings.screen > 1 else None,
            screened=settings.screen,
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
        note += f", best so far: {settings.ntk} K_N {best.scores['ntk_condition']:.4g}"
    total = plan.scorings + min(plan.finalists, plan.population)
    done = len(state.scored) + sum(finalist.is_scored for finalist in state.finalists)
    report_progress("Search", total if state.finished else done, total, note)
