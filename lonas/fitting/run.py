"""From a folder of images to a file for a device, in a given time."""

import logging
from pathlib import Path
from time import monotonic
from typing import Any

from lonas.data.dataset import ImageData
from lonas.data.names import BUILTIN
from lonas.data.negatives import negatives_folder
from lonas.deploy.exporting import write_export
from lonas.deploy.formats import converter
from lonas.deploy.output_files import files_of, require_room
from lonas.errors import LonasError
from lonas.fitting.folder import claim, is_complete, resumable_fit
from lonas.fitting.planning import make_plan
from lonas.fitting.request import OF_THIS_MACHINE, of_this_machine, read_fit_request
from lonas.fitting.strategies import STRATEGIES
from lonas.loading import announced
from lonas.model.assessment import altered_passes
from lonas.model.initial import InitialModel
from lonas.quantities.shape import size_in_words
from lonas.report.fits import FitResult, fit_result
from lonas.report.fronts import front_result, is_front
from lonas.report.page import REPORT_FILE, write_front_report, write_report
from lonas.report.subject import read_subject
from lonas.runs.plan import FRONT_TIME_SHARES, FitPlan, FitRequest, Member
from lonas.runs.run import CHECKPOINT, PLAN_FILE, default_fit_folder, read_checkpoint
from lonas.runs.timetable import CLOCK_FILE, TIMETABLE_FILE, Timetable
from lonas.runtime.hardware import choose_device, using_threads, with_own_torch_state
from lonas.runtime.progress import short_duration
from lonas.settings.fields import SPACE_WITH_A_DONOR, Settings
from lonas.settings.request import with_absolute_paths
from lonas.storage.files import sole_writer
from lonas.training.distillation.teacher import TeacherOptions
from lonas.training.pipeline import NO_TEACHER, teacher_options, train_winner
from lonas.training.schedule import TimedSchedule
from lonas.training.task import Task
from lonas.training.time_budget import EXPORT_SECONDS, TimeBudget
from lonas.validation import validated, without_none

logger = logging.getLogger(__name__)

# The images that are run to round the weights, and to calibrate an int8 file.
INT8_PASSES = 1_500
# An exported file runs in this share of the time that the network in training takes.
RUNTIME_SHARE = 0.2


def fit(
    dataset: str | Path | None = None,
    out: str | Path | None = None,
    *,
    config: str | Path | None = None,
    pareto: bool | None = None,
    **settings: Any,
) -> FitResult:
    """Search, train and export, in `time` (like "10m", or seconds). The same call carries on.

    The keywords are the flags of `lonas fit`, such as `max_flash`, `max_ram`, `format` and `teacher`. With
    `pareto`, the result is the most accurate member's, and its `front` has every member's.
    """
    began = monotonic()
    return run_fit(
        read_fit_request(config, settings | without_none(dataset=dataset, pareto_front=pareto)), out, began
    )


def resume_fit(folder: Path, changes: dict[str, Any], began: float) -> FitResult:
    if others := changes.keys() - OF_THIS_MACHINE:
        raise LonasError(
            f"{folder} is a fit, which carries on with its own plan: it takes no --{min(others)}."
        )
    plan = FitPlan.read(folder / PLAN_FILE)
    settings = validated(Settings, plan.request.settings.model_dump() | changes)
    if settings.dataset not in BUILTIN and not Path(settings.dataset).expanduser().exists():
        if is_complete(plan, folder) and "dataset" not in changes:
            return _result(folder)
        raise LonasError(f"{settings.dataset} does not exist. If it has moved, say where with --dataset.")
    request = plan.request.model_copy(update={"settings": with_absolute_paths(settings)})
    return run_fit(request, folder, began, may_start_again=False)


@with_own_torch_state()
def run_fit(
    request: FitRequest, out: str | Path | None, began: float, may_start_again: bool = True
) -> FitResult:
    settings, options, budget = request.settings, request.options, TimeBudget(request.options.time, began)
    folder = Path(out) if out else default_fit_folder(settings.dataset, settings.seed)
    choose_device(settings.device)
    negatives_folder(options.negatives)
    start = InitialModel.read(options.init) if options.init else None
    with using_threads(settings.threads):
        stored = resumable_fit(request, folder, start, budget, may_start_again)
        if stored and is_complete(stored[0], folder):
            return _result(folder)
        teaching = teacher_options(options.teacher, options.unlabelled, budget)
        plan, data = stored or make_plan(request, start, budget)
        if options.unlabelled and not (options.teacher or _is_pretrained(plan.members[0], start)):
            raise LonasError(NO_TEACHER)
        announced(data)
        # The folder's own lock is the search's and the training's.
        with sole_writer(folder / PLAN_FILE, is_file=True):
            plan, timetable = claim(plan, folder)
            files = files_of(export := folder / plan.export_name, options.c_header, options.example)
            require_room(export, files, data.classes, "Move that away, or give another --out.")
            # A member of a front has its plan before it begins.
            has_begun = stored and (timetable.rivals or options.pareto_front)
            with budget.kept_in(folder / CLOCK_FILE):
                data.keep_manifest_in(folder)
                (schedule := TimedSchedule(budget, timetable, folder / TIMETABLE_FILE)).save()
                plan.write(folder / PLAN_FILE)
                carrying_on = f"Carrying on, with {short_duration(max(0, budget.left))} left."
                logger.info(carrying_on if has_begun else _in_words(plan, data), extra={"run": folder})
                if options.pareto_front:
                    _deliver_front(plan, data, folder, budget)
                else:
                    _deliver(plan, plan.members[0], data, folder, start, teaching, schedule)
    return _result(folder)


def _deliver_front(plan: FitPlan, data: ImageData, folder: Path, budget: TimeBudget) -> None:
    """Each member gets its share of the time that is left when it begins."""
    shares = FRONT_TIME_SHARES[: len(plan.members)]
    if len(shares) < len(FRONT_TIME_SHARES):
        logger.info("No faster network was found, so the front has only %d.", len(shares))
    for place, (member, own) in enumerate(zip(plan.members, plan.member_folders(folder), strict=True)):
        if not (own / PLAN_FILE).exists():
            seconds = max(1, round(budget.left * shares[place] / sum(shares[place:])))
            options = plan.request.options.model_copy(update={"time": seconds, "pareto_front": False})
            request = plan.request.model_copy(update={"options": options})
            Timetable().write(own / TIMETABLE_FILE)
            data.keep_manifest_in(own)
            plan.model_copy(update={"request": request, "members": (member,)}).write(own / PLAN_FILE)
        logger.info("Member %d of %d is in %s.", place + 1, len(shares), own)
        resume_fit(own, of_this_machine(plan.request.settings), monotonic())


def _deliver(
    plan: FitPlan,
    member: Member,
    data: ImageData,
    folder: Path,
    start: InitialModel | None,
    teaching: TeacherOptions,
    schedule: TimedSchedule,
) -> None:
    """Train, export and report. Each step saves its work, so the same call carries on from any."""
    strategy, options = STRATEGIES[member.strategy], plan.request.options
    # Compiling would take a share of the time that no timing foresees.
    training = plan.request.training.model_copy(update={"recipe": strategy.recipe, "compile": False})
    steps = converter(str(plan.request.settings.format)).WEIGHT_STEPS if options.int8 else None
    task = Task(
        data, member.settings, training, folder, start, is_fit=True, rejects=plan.rejects, weight_steps=steps
    )
    if not schedule.timetable.rivals:
        schedule.admit(task, strategy.candidates(plan, member, task, schedule))
    elif (folder / CHECKPOINT).exists():
        read_checkpoint(folder).require_its_donor()
    schedule.closing_passes = (
        round(RUNTIME_SHARE * (1 + altered_passes(data)) * len(data.test)) + INT8_PASSES * options.int8
    )
    schedule.closing_seconds = EXPORT_SECONDS[str(plan.request.settings.format)]
    with sole_writer(folder):
        summary = train_winner(task, schedule.timetable.rivals, schedule, teaching, plan.joins_validation)
        export = folder / plan.export_name
        write_export(
            folder, export, data, options.int8, options.c_header, tested=summary.test, example=options.example
        )
        schedule.timetable.finished = True
        schedule.save()
        write_report(read_subject(folder))


def _is_pretrained(member: Member, start: InitialModel | None) -> bool:
    return start.origin.is_pretrained if start else member.settings.space == SPACE_WITH_A_DONOR


def _in_words(plan: FitPlan, data: ImageData) -> str:
    member, options = plan.members[0], plan.request.options
    network = f"{STRATEGIES[member.strategy].in_words}, with images of {size_in_words(data.image_size)}"
    networks = "take the members of the front" if options.pareto_front else network
    return (
        f"Plan for {short_duration(options.time)}: {networks}; train for the rest; "
        f"and write {'int8' if options.int8 else 'float'} {plan.export_name}."
    )


def _result(folder: Path) -> FitResult:
    if is_front(folder):
        write_front_report(folder, result := front_result(folder))
        return result
    result = fit_result(folder)
    if not (folder / REPORT_FILE).exists():
        write_report(read_subject(folder))
    if not result.beats_chance:
        logger.warning("The verdict on this fit's model: %s.", result.verdict)
    if not result.within_limits:
        logger.warning("This fit has failed: its file is over a limit.")
    return result
