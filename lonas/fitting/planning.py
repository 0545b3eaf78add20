"""Makes a fit's plan: it reads the data, asks each way to fit in turn, and refuses what cannot be done."""

import logging
import math
from dataclasses import replace

from lonas.data.dataset import ImageData
from lonas.data.names import data_folder
from lonas.data.negatives import negatives_folder, with_negatives
from lonas.data.reading import Reading
from lonas.data.splits import with_validation_joined
from lonas.errors import LonasError
from lonas.fitting.context import FitContext
from lonas.fitting.donor import wants_a_donor, why_no_donor
from lonas.fitting.strategies import STRATEGIES
from lonas.loading import quietly_read
from lonas.model.initial import InitialModel
from lonas.model.training_data import suited_to
from lonas.runs.plan import FitPlan, FitRequest
from lonas.training.held_out import require_recall
from lonas.training.time_budget import EXPORT_SECONDS, TimeBudget

logger = logging.getLogger(__name__)


def with_its_negatives(data: ImageData, request: FitRequest) -> ImageData:
    folder, settings = negatives_folder(request.options.negatives), request.settings
    return with_negatives(data, folder, data_folder(settings.data_dir), settings.skip_damaged)


def _require_time(context: FitContext, seconds_per_image: float, models: int) -> None:
    budget, exporting = context.budget, EXPORT_SECONDS[str(context.request.settings.format)]
    needed = budget.spent + len(context.data.train) * seconds_per_image + 2 * models * exporting
    if needed > budget.total:
        raise LonasError(
            f"--time {budget.total:g}s is too short: here, one epoch and the steps around it take about "
            f"{needed:.0f} s. Try --time {math.ceil(needed / 30)}m"
        )


def make_plan(
    request: FitRequest, start: InitialModel | None, budget: TimeBudget
) -> tuple[FitPlan, ImageData]:
    """Return the plan, and the data at its image size."""
    asked, already_seen = suited_to(start, request.settings)
    size = asked.image_size or (start and start.card.network.image_size)
    data = quietly_read(asked.model_copy(update={"image_size": size}), Reading(), already_seen)
    require_recall(with_validation_joined(data), request.training.recall, start)
    with_its_negatives(data, request)
    context, missing_donor = FitContext(request, data, budget, start), None
    if wants_a_donor(context):
        if missing_donor := why_no_donor(request, budget):
            logger.warning("%s So this fit starts from scratch.", missing_donor)
        context = replace(context, has_donor=not missing_donor)
    members, seconds_per_image = next(filter(None, (each.propose(context) for each in STRATEGIES.values())))
    _require_time(context, seconds_per_image, len(members))
    size = members[0].settings.image_size
    assert size
    data = with_its_negatives(context.data_at(size), request)
    plan = FitPlan(
        request=request,
        members=members,
        data_rules=data.rules,
        joins_validation=True,
        rejects=True,
        missing_donor=missing_donor,
        negatives=data.negatives.digest if data.negatives else None,
    )
    return plan, data
