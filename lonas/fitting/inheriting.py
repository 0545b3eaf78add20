"""Whether a fit starts from a donor's weights, and at what image size."""

import logging
import math
from collections.abc import Callable

from lonas.data.dataset import ImageData
from lonas.data.shapes import Size
from lonas.data.splits import VALIDATION_SHARE
from lonas.errors import LonasError
from lonas.evolution.spaces import require_workable_budget
from lonas.fitting import sizing
from lonas.network.hub import CannotLoad, folder_of
from lonas.network.origin import DEFAULT_DONOR
from lonas.runs.plan import FitRequest
from lonas.settings.fields import SPACE_WITH_A_DONOR
from lonas.settings.recipe import AUTO
from lonas.spaces.fittable import FittableSpace
from lonas.training.clock import Clock

logger = logging.getLogger(__name__)

# A donor halves its input five times, and learnt from images of 224 pixels.
SMALLEST_SIDE = 48
MACS_PER_PIXEL = 900
# Only RAM makes images smaller than this, and not time.
FEWEST_PIXELS_FOR_TIME = 112 * 112
# With less time than it needs at this size, a part of the donor does better than the whole.
FEWEST_WHOLE_PIXELS = 72 * 96
GOOD_EPOCHS, FEWEST_EPOCHS, FEWEST_WHOLE_EPOCHS = 20, 12, 5
FEWEST_RACE_IMAGES = 2_000
# Training from scratch catches up with many epochs, or many images.
EPOCHS_TO_CATCH_UP, IMAGES_PER_CLASS_TO_CATCH_UP = 300, 1_000


def large_sizes(data: ImageData) -> list[Size]:
    return [size for size in sizing.sizes_of(data) if max(size) >= SMALLEST_SIDE]


def why_no_donor(request: FitRequest, clock: Clock) -> str | None:
    """Fetch it, off the clock, and return the cause if that fails."""
    try:
        folder_of(request.options.donor or DEFAULT_DONOR, "donor", clock.paused)
    except LonasError as error:
        if request.options.space != AUTO:
            raise
        return error.cause if isinstance(error, CannotLoad) else str(error)
    return None


def sizes_for_a_donor(
    request: FitRequest, data: ImageData, space_at: Callable[[Size], FittableSpace], clock: Clock
) -> tuple[list[Size], str | None]:
    """The image sizes that suit a part of the donor within the budget, and why there is no donor if so."""
    asked, is_open = request.settings.image_size, request.options.space == AUTO
    sizes = [asked] if asked else large_sizes(data)
    if request.options.space != SPACE_WITH_A_DONOR and not (
        is_open and sizes and max(sizes[-1]) >= SMALLEST_SIDE
    ):
        return [], None
    if not (missing := why_no_donor(request, clock)):
        spaces = {size: space_at(size) for size in sizes or sizing.sizes_of(data)[-1:]}
        if suitable := [size for size, space in spaces.items() if space.suits_its_images()]:
            return suitable, None
        if not is_open:
            require_workable_budget(spaces[smallest := min(spaces)], 5, 0)
            return [smallest], None
    logger.warning(
        "%s So this fit starts from scratch.", missing or "The budget is too small for a part of the donor."
    )
    return [], missing


def scratch_could_win(data: ImageData, epochs: float) -> bool:
    return epochs >= EPOCHS_TO_CATCH_UP or len(data.train) >= IMAGES_PER_CLASS_TO_CATCH_UP * len(data.classes)


def can_tell_finalists_apart(data: ImageData) -> bool:
    """A race on fewer validation images would be noisier than the fitness that it overrules."""
    return (len(data.validation or ()) or VALIDATION_SHARE * len(data.train)) >= FEWEST_RACE_IMAGES


def sizes_in_time(sizes: list[Size], work: float) -> list[Size]:
    """`work` is the MACs of a network that the time would train for one epoch."""
    most = max(FEWEST_PIXELS_FOR_TIME, work / GOOD_EPOCHS / MACS_PER_PIXEL)
    return [size for size in sizes if math.prod(size) <= most] or sizes[:1]


def macs_of_a_part(size: Size, work: float) -> int:
    """A larger part keeps more of the donor, which is worth more than the epochs that it costs."""
    return max(sizing.macs_for(size, work / GOOD_EPOCHS), sizing.rounded(work / FEWEST_EPOCHS))


def size_for_the_whole(sizes: list[Size], pixel_epochs: float) -> Size | None:
    """None if the time would leave it only small images."""
    affordable = [size for size in sizes if FEWEST_WHOLE_EPOCHS * math.prod(size) <= pixel_epochs]
    least = min(FEWEST_WHOLE_PIXELS, math.prod(sizes[-1]))
    return affordable[-1] if affordable and math.prod(affordable[-1]) >= least else None
