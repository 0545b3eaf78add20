"""Whether a fit can start from a donor's pretrained weights, and at which image sizes."""

from typing import Any

from lonas.data.readers.shapes import Size
from lonas.errors import LonasError
from lonas.fitting.context import FitContext
from lonas.network.hub import CannotLoad, folder_of
from lonas.network.origin import DEFAULT_DONOR
from lonas.runs.plan import FitRequest
from lonas.settings.fields import SPACE_WITH_A_DONOR
from lonas.settings.recipe import AUTO
from lonas.training.time_budget import TimeBudget
from lonas.validation import without_none

# A donor halves its input five times, and learnt from images of 224 pixels.
SMALLEST_SIDE = 48


def wants_a_donor(context: FitContext) -> bool:
    space, is_large = context.request.options.space, max(context.sizes[-1]) >= SMALLEST_SIDE
    return not context.start and (space == SPACE_WITH_A_DONOR or (space == AUTO and is_large))


def why_no_donor(request: FitRequest, budget: TimeBudget) -> str | None:
    """Fetch the donor without counting the time, and return the cause if that fails."""
    try:
        folder_of(request.options.donor or DEFAULT_DONOR, "donor", budget.paused)
    except LonasError as error:
        if request.options.space != AUTO:
            raise
        return error.cause if isinstance(error, CannotLoad) else str(error)
    return None


def donor_sizes(context: FitContext) -> list[Size]:
    if not context.has_donor:
        return []
    return [size for size in context.sizes if max(size) >= SMALLEST_SIDE] or context.sizes[-1:]


def donor_settings(context: FitContext) -> dict[str, Any]:
    return without_none(space=SPACE_WITH_A_DONOR, donor=context.request.options.donor)
