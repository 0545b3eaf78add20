"""From a folder of images to a file for a device, in a given time."""

import logging
import time as clocks
from pathlib import Path
from typing import Any

from lonas.data.dataset import ImageData
from lonas.data.names import BUILTIN
from lonas.data.older import reading_by
from lonas.deploy.placing import files_of, require_room
from lonas.errors import LonasError
from lonas.files import require_own, sole_writer
from lonas.fitting import sizing
from lonas.fitting.earlier import is_half_moved, set_aside
from lonas.fitting.inheriting import why_no_donor
from lonas.fitting.planning import first_plan
from lonas.fitting.request import OF_THIS_MACHINE, differences, of_this_machine, read_fit_request
from lonas.fitting.steps import Steps
from lonas.hardware import choose_device, using_threads, with_own_torch_state
from lonas.loading import announced, quietly_read
from lonas.model.remembering import suited_to
from lonas.model.start import Start
from lonas.progress import short_duration
from lonas.report.fits import FitResult, fit_result
from lonas.report.page import REPORT_FILE, REPORT_MARK, write_report
from lonas.report.subject import read_subject
from lonas.runs.model_card import MODEL_FILE
from lonas.runs.plan import CLOCK_FILE, FitPlan, FitRequest
from lonas.runs.run import CHECKPOINT, PLAN_FILE, default_fit_folder, quoted
from lonas.runs.summary import SUMMARY_FILE, TrainingSummary
from lonas.settings.fields import Settings
from lonas.settings.recipe import AUTO
from lonas.settings.request import with_absolute_paths
from lonas.shape import size_in_words
from lonas.training.clock import Clock
from lonas.training.teaching import tutor_for
from lonas.training.timed import RACE_SHARE, TimedCourse
from lonas.validation import validated, without_none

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
    plan = FitPlan.read(folder / PLAN_FILE)
    settings = validated(Settings, plan.request.settings.model_dump() | changes)
    if settings.dataset not in BUILTIN and not Path(settings.dataset).expanduser().exists():
        if _is_complete(plan, folder) and "dataset" not in changes:
            return _result(plan, folder)
        raise LonasError(f"{settings.dataset} does not exist. If it has moved, say where with --dataset.")
    request = plan.request.model_copy(update={"settings": with_absolute_paths(settings)})
    return run_fit(request, folder, began, may_start_again=False)


def _is_complete(plan: FitPlan, folder: Path) -> bool:
    return plan.finished and (folder / plan.export_name).exists()


def _result(plan: FitPlan, folder: Path) -> FitResult:
    result = fit_result(folder, plan)
    if not (folder / REPORT_FILE).exists():
        write_report(read_subject(folder))
    if not result.beats_chance:
        logger.warning("The verdict on this fit's model: %s.", result.verdict)
    if not result.within_limits:
        logger.warning("This fit has failed: its file is over a limit.")
    return result


def _stored_plan(request: FitRequest, folder: Path) -> FitPlan | None:
    if not (folder / PLAN_FILE).exists():
        if (folder / CHECKPOINT).exists() or (folder / MODEL_FILE).exists():
            raise LonasError(f"{folder} already holds a search or a model. Give another --out.")
        require_own(folder / REPORT_FILE, REPORT_MARK)
        require_own(folder / SUMMARY_FILE, TrainingSummary.KIND)
        return None
    plan = FitPlan.read(folder / PLAN_FILE)
    if changed := differences(request, plan):
        raise LonasError(
            f"{folder} holds a fit with another {changed[0]}. Carry on with `lonas resume {quoted(folder)}`, "
            "or start another with a different --seed or --out."
        )
    return plan


def _here(plan: FitPlan, request: FitRequest) -> FitPlan:
    changes = of_this_machine(request.settings)
    return plan.model_copy(update={"request": request, "settings": plan.settings.model_copy(update=changes)})


def _same_data(plan: FitPlan, start: Start | None, folder: Path) -> ImageData | None:
    inherited = suited_to(start, plan.settings)[1]
    data = quietly_read(plan.settings, reading_by(plan.data_rules), inherited, folder)
    return data if data.fingerprint == plan.data_fingerprint else None


def _require_leave_to_start_again(
    plan: FitPlan, request: FitRequest, folder: Path, may_start_again: bool
) -> None:
    if not may_start_again:
        raise LonasError(
            f"The images have changed since {folder} began. Restore them, or run `lonas fit` again, which "
            "starts afresh and keeps this fit."
        )
    earlier = plan.settings.dataset
    if earlier != request.settings.dataset and (earlier in BUILTIN or Path(earlier).exists()):
        raise LonasError(f"{folder} holds a fit of other images, in {earlier}. Give another --seed or --out.")


def _in_words(plan: FitPlan, data: ImageData, clock: Clock) -> str:
    settings, options = plan.settings, plan.request.options
    search = (
        f"score up to {settings.plan.scorings} networks within {settings.budget} "
        f"(about {short_duration(sizing.search_share(settings) * clock.left)}); "
    )
    if not sizing.inherits(settings):
        search += (
            f"race the best against the hand designs, if {short_duration(RACE_SHARE * clock.left)} is enough "
            "for that; "
        )
    if plan.rivals:
        search = "" if options.init else "take the whole donor, which no limit rules out; "
    return (
        f"Plan for {short_duration(clock.total)}, with images of {size_in_words(data.image_size)}: "
        f"{search}{'check the teacher; ' * bool(options.teacher)}train for the rest; "
        f"and write {'int8' if options.int8 else 'float'} {plan.export_name}."
    )


@with_own_torch_state()
def run_fit(
    request: FitRequest, out: str | Path | None, began: float, may_start_again: bool = True
) -> FitResult:
    settings, options = request.settings, request.options
    folder = Path(out) if out else default_fit_folder(settings.dataset, settings.seed)
    if is_half_moved(folder):
        with sole_writer(folder / PLAN_FILE, is_file=True):
            set_aside(folder)
    stored, clock = _stored_plan(request, folder), Clock(options.time, began)
    choose_device(settings.device)
    start = Start.read(options.init) if options.init else None
    with using_threads(settings.threads):
        data = stored and _same_data(_here(stored, request), start, folder)
        has_a_donor_now = (
            may_start_again and data and stored and stored.missing_donor and not why_no_donor(request, clock)
        )
        if has_a_donor_now:
            logger.info("%s had no donor, and now there is one, so this fits again.", folder)
            data = None
        if stored and data and _is_complete(stored, folder):
            return _result(stored, folder)
        tutor, is_new = tutor_for(options.teacher, options.unlabelled, clock), not data
        if stored and data:
            plan, data = _here(stored, request), announced(data)
        else:
            if stored and not has_a_donor_now:
                _require_leave_to_start_again(stored, request, folder, may_start_again)
                logger.info("The images have changed since %s began, so this fits again.", folder)
            plan, data = first_plan(request, start, tutor, clock)
        # The folder's own lock is the search's and the training's.
        with sole_writer(folder / PLAN_FILE, is_file=True):
            current = _stored_plan(request, folder)  # Another process may have gone on meanwhile.
            is_superseded = current and current.missing_donor and not plan.missing_donor
            if current and current.data_fingerprint == plan.data_fingerprint and not is_superseded:
                plan = _here(current, request)
            elif current:
                with sole_writer(folder):
                    set_aside(folder)
            export = folder / plan.export_name
            require_room(
                export,
                files_of(export, options.c_header, options.example),
                data.classes,
                "Move that away, or give another --out.",
            )
            with clock.kept_in(folder / CLOCK_FILE):
                training = request.training.model_copy(update={"recipe": AUTO, "compile": False})
                course = TimedCourse(
                    data,
                    plan.settings,
                    training,
                    folder,
                    start,
                    tutor,
                    joins_validation=plan.joins_validation,
                    plan=plan,
                    plan_name=PLAN_FILE,
                    clock=clock,
                )
                data.keep_manifest_in(folder)
                course.save()
                steps = Steps(plan, course)
                carrying_on = f"Carrying on, with {short_duration(max(0, clock.left))} left."
                logger.info(_in_words(plan, data, clock) if is_new else carrying_on, extra={"run": folder})
                steps.search()
                with sole_writer(folder):
                    steps.train_and_export()
    return _result(plan, folder)
