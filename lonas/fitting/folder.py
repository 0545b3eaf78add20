"""A fit's folder: whether the fit in it can carry on, and moving it aside if not."""

import logging
from contextlib import suppress
from pathlib import Path

from lonas.data.dataset import ImageData
from lonas.data.manifest import MANIFEST_FILES
from lonas.data.names import BUILTIN
from lonas.data.older import reading_by
from lonas.deploy.output_files import HEADER, files_of, is_own
from lonas.errors import LonasError
from lonas.fitting.donor import why_no_donor
from lonas.fitting.planning import with_its_negatives
from lonas.fitting.request import differences, of_this_machine
from lonas.loading import quietly_read
from lonas.model.initial import InitialModel
from lonas.model.training_data import suited_to
from lonas.report.page import REPORT_FILE, REPORT_MARK
from lonas.runs.job import STATE_FILES
from lonas.runs.model_card import MODEL_FILE
from lonas.runs.plan import MEMBER_FOLDERS, FitPlan, FitRequest
from lonas.runs.run import CHECKPOINT, PLAN_FILE, place_for_earlier, quoted
from lonas.runs.summary import SUMMARY_FILE, TrainingSummary
from lonas.runs.timetable import CLOCK_FILE, TIMETABLE_FILE, Timetable, timetable_of_fit
from lonas.storage.files import require_own, sole_writer
from lonas.training.distillation.cache import CACHE_FILES
from lonas.training.successive_halving import RACE_FILE
from lonas.training.time_budget import TimeBudget

logger = logging.getLogger(__name__)

MOVING = "earlier-moving"
_FILES = CHECKPOINT, CLOCK_FILE, TIMETABLE_FILE, RACE_FILE, MODEL_FILE, SUMMARY_FILE, REPORT_FILE
_PATTERNS = STATE_FILES, MANIFEST_FILES, CACHE_FILES, MEMBER_FOLDERS


def is_complete(plan: FitPlan, folder: Path) -> bool:
    if members := plan.member_folders(folder):
        return all(
            (each / PLAN_FILE).exists() and is_complete(FitPlan.read(each / PLAN_FILE), each)
            for each in members
        )
    return timetable_of_fit(folder).finished and (folder / plan.export_name).exists()


def _stored_plan(request: FitRequest, folder: Path) -> FitPlan | None:
    if not (folder / PLAN_FILE).exists():
        if (folder / CHECKPOINT).exists() or (folder / MODEL_FILE).exists():
            raise LonasError(f"{folder} already holds a search or a model. Give another --out.")
        require_own(folder / REPORT_FILE, REPORT_MARK)
        require_own(folder / SUMMARY_FILE, TrainingSummary.KIND)
        require_own(folder / TIMETABLE_FILE, Timetable.KIND)
        return None
    plan = FitPlan.read(folder / PLAN_FILE)
    if changed := differences(request, plan):
        raise LonasError(
            f"{folder} holds a fit with another {changed[0]}. Carry on with `lonas resume {quoted(folder)}`, "
            "or start another with a different --seed or --out."
        )
    return plan


def _on_this_machine(plan: FitPlan, request: FitRequest) -> FitPlan:
    changes = of_this_machine(request.settings)
    members = (
        each.model_copy(update={"settings": each.settings.model_copy(update=changes)})
        for each in plan.members
    )
    return plan.model_copy(update={"request": request, "members": tuple(members)})


def resumable_fit(
    request: FitRequest, folder: Path, start: InitialModel | None, budget: TimeBudget, may_start_again: bool
) -> tuple[FitPlan, ImageData] | None:
    """The stored plan and its data. None if there is no plan, or if a new fit is to replace it."""
    if (folder / MOVING).is_dir():
        with sole_writer(folder / PLAN_FILE, is_file=True):
            _set_aside(folder)
    if not (stored := _stored_plan(request, folder)):
        return None
    member, earlier = (plan := _on_this_machine(stored, request)).members[0], stored.request.settings.dataset
    data = quietly_read(
        member.settings, reading_by(plan.data_rules), suited_to(start, member.settings)[1], folder
    )
    data = with_its_negatives(data, request)
    negatives = data.negatives.digest if data.negatives else None
    if (data.fingerprint, negatives) == (member.data_fingerprint, plan.negatives):
        if not (may_start_again and plan.missing_donor) or why_no_donor(request, budget):
            return plan, data
        logger.info("%s had no donor, and now there is one, so this fits again.", folder)
    elif not may_start_again:
        raise LonasError(
            f"The images have changed since {folder} began. Restore them, or run `lonas fit` again, which "
            "starts afresh and keeps this fit."
        )
    elif earlier != request.settings.dataset and (earlier in BUILTIN or Path(earlier).exists()):
        raise LonasError(f"{folder} holds a fit of other images, in {earlier}. Give another --seed or --out.")
    else:
        logger.info("The images have changed since %s began, so this fits again.", folder)
    return None


def claim(plan: FitPlan, folder: Path) -> tuple[FitPlan, Timetable]:
    """Return the plan to follow, under the plan's lock. Another process may have begun the same fit."""
    if current := _stored_plan(plan.request, folder):
        is_superseded = (
            current.missing_donor and not plan.missing_donor
        ) or current.negatives != plan.negatives
        if current.members[0].data_fingerprint == plan.members[0].data_fingerprint and not is_superseded:
            return _on_this_machine(current, plan.request), timetable_of_fit(folder)
        with sole_writer(folder):
            _set_aside(folder)
    return plan, Timetable()


def _set_aside(folder: Path) -> None:
    """The user's own files stay. After a kill, calling it again finishes the move."""
    (moving := folder / MOVING).mkdir(exist_ok=True)
    if (folder / PLAN_FILE).exists():
        export = folder / FitPlan.read(folder / PLAN_FILE).export_name
        exported = [
            each
            for each in files_of(export, c_header=True)
            if each.parent == folder and (each.suffix != HEADER or is_own(each, export, []))
        ]
        paths = [path for each in (*_FILES, *_PATTERNS) for path in folder.glob(each)]
        for path in (*paths, *exported, folder / PLAN_FILE):
            with suppress(FileNotFoundError):
                path.rename(moving / path.name)
    logger.info("The earlier fit is now in %s.", moving.rename(place_for_earlier(folder)))
