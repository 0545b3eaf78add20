"""From a folder of images to a file for a device, in a given time."""

import logging
import time as clocks
from pathlib import Path
from typing import Any

from lonas.api.loading import data_of
from lonas.api.teaching import tutor_for
from lonas.budget import Budget
from lonas.data.dataset import ImageData
from lonas.errors import LonasError
from lonas.files import sole_writer
from lonas.fitting import sizing
from lonas.fitting.clock import Clock
from lonas.fitting.planning import first_plan
from lonas.fitting.request import OF_THIS_MACHINE, differences, read_fit_request
from lonas.fitting.steps import Steps
from lonas.hardware import choose_device, using_threads, with_own_torch_state
from lonas.progress import short_duration
from lonas.report.fits import FitResult, fit_result
from lonas.store.plan import FitPlan, FitRequest
from lonas.store.run import CHECKPOINT, PLAN_FILE, default_fit_folder, quoted
from lonas.training.model_card import MODEL_FILE
from lonas.training.start import Start
from lonas.validation import without_none

logger = logging.getLogger(__name__)


def fit(
    dataset: str | Path | None = None,
    out: str | Path | None = None,
    *,
    config: str | Path | None = None,
    **settings: Any,
) -> FitResult:
    """Search, race, train and export, in `time` (like "10m", or seconds). The same call carries on.

    The keywords are the flags of `lonas fit`, such as `max_flash`, `max_ram`, `format` and `teacher`.
    """
    began = clocks.monotonic()
    return run_fit(read_fit_request(config, settings | without_none(dataset=dataset)), out, began)


def resume_fit(folder: Path, changes: dict[str, Any], began: float) -> FitResult:
    if others := changes.keys() - OF_THIS_MACHINE:
        raise LonasError(
            f"{folder} is a fit, which carries on with its own plan: it takes no --{min(others)}."
        )
    request = FitPlan.read(folder / PLAN_FILE).request
    request.settings = request.settings.model_copy(update=changes)
    return run_fit(request, folder, began)


def _stored_plan(request: FitRequest, folder: Path) -> FitPlan | None:
    if not (folder / PLAN_FILE).exists():
        if (folder / CHECKPOINT).exists() or (folder / MODEL_FILE).exists():
            raise LonasError(f"{folder} already holds a search or a model. Give another --out.")
        return None
    plan = FitPlan.read(folder / PLAN_FILE)
    if changed := differences(request, plan.request):
        raise LonasError(
            f"{folder} holds a fit with another {changed[0]}. Carry on with `lonas resume {quoted(folder)}`, "
            "or start another with a different --seed or --out."
        )
    plan.settings = plan.settings.model_copy(
        update={name: getattr(request.settings, name) for name in OF_THIS_MACHINE}
    )
    return plan


def _same_data(plan: FitPlan, folder: Path) -> ImageData:
    data = data_of(plan.settings, plan.data_rules)
    if data.fingerprint != plan.data_fingerprint:
        raise LonasError(f"The data has changed since {folder} began. Restore it, or give another --out.")
    return data


def _in_words(plan: FitPlan, data: ImageData, clock: Clock) -> str:
    settings, options = plan.settings, plan.request.options
    search = (
        f"score {settings.plan.scorings} networks within {Budget.of(**settings.limits)} "
        f"(about {short_duration(sizing.SEARCH_SHARE * clock.left)}); race the best against the hand "
        "designs, as far as "
        f"{short_duration(sizing.RACE_SHARE * clock.left)} allows; "
    )
    return (
        f"Plan for {short_duration(clock.total)}, at {data.image_size[0]}×{data.image_size[1]} pixels: "
        f"{search * (not options.init)}{'check the teacher; ' * bool(options.teacher)}train for the rest; "
        f"and write {'int8' if options.int8 else 'float'} {plan.export_name}."
    )


@with_own_torch_state()
def run_fit(request: FitRequest, out: str | Path | None, began: float) -> FitResult:
    settings, options = request.settings, request.options
    folder = Path(out) if out else default_fit_folder(settings.dataset, settings.seed)
    plan, clock = _stored_plan(request, folder), Clock(options.time, began)
    if plan and plan.finished and (folder / plan.export_name).exists():
        return fit_result(folder, plan)
    choose_device(settings.device)
    start = Start.read(options.init) if options.init else None
    tutor = tutor_for(options.teacher, options.unlabelled)
    with using_threads(settings.threads):
        is_new = plan is None
        plan, data = (plan, _same_data(plan, folder)) if plan else first_plan(request, start, tutor, clock)
        # The folder's own lock is the search's and the training's.
        with sole_writer(folder / PLAN_FILE, is_file=True), clock.kept_in(folder):
            if not is_new:  # Another process may have gone on meanwhile.
                plan = _stored_plan(request, folder) or plan
            steps = Steps(plan, folder, data, clock, start, tutor)
            steps.save()
            carrying_on = f"Carrying on, with {short_duration(max(0, clock.left))} left."
            logger.info(_in_words(plan, data, clock) if is_new else carrying_on, extra={"run": folder})
            steps.search()
            with sole_writer(folder):
                steps.train_and_export()
    return fit_result(folder, plan)
