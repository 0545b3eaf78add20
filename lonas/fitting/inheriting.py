"""Whether a fit starts from a donor's weights, and at what image size."""

import logging
import math
from dataclasses import replace
from typing import Any

from lonas.data.dataset import ImageData
from lonas.data.shapes import Size
from lonas.data.splits import VALIDATION_SHARE
from lonas.errors import LonasError
from lonas.evolution.spaces import require_workable_budget
from lonas.fitting import sizing
from lonas.loading import network_spec
from lonas.network.hub import CannotLoad
from lonas.runs.plan import FitRequest
from lonas.settings.config import configuration_of
from lonas.settings.fields import SPACE_WITH_A_DONOR
from lonas.settings.recipe import AUTO
from lonas.spaces.fittable import FittableSpace
from lonas.validation import without_none

logger = logging.getLogger(__name__)

# A donor halves its input five times, and learnt from images of 224 pixels.
SMALLEST_SIDE = 48
MACS_PER_PIXEL = 900
# Only RAM makes images smaller than this, and not time.
FEWEST_PIXELS_FOR_TIME = 112 * 112
# With less time than it needs at this size, a part of the donor does better than the whole.
FEWEST_WHOLE_PIXELS = 72 * 96
GOOD_EPOCHS, FEWEST_EPOCHS, FEWEST_WHOLE_EPOCHS = 20, 12, 5
FEWEST_RACE_IMAGES = 500
# Training from scratch catches up with many epochs, or many images.
EPOCHS_TO_CATCH_UP, IMAGES_PER_CLASS_TO_CATCH_UP = 300, 300


def _suitable_sizes(space: FittableSpace, sizes: list[Size]) -> list[Size]:
    spaces = {size: type(space)(replace(space.spec, image_size=size), space.budget) for size in sizes}
    return [size for size, each in spaces.items() if each.suits_its_images()]


def large_sizes(data: ImageData) -> list[Size]:
    return [size for size in sizing.sizes_of(data) if max(size) >= SMALLEST_SIDE]


def with_a_donor(request: FitRequest, data: ImageData) -> tuple[dict[str, Any], list[Size]]:
    """Return the settings that take a donor and the image sizes that suit it, or nothing to start afresh."""
    options, asked = request.options, request.settings.image_size
    sizes = [asked] if asked else large_sizes(data)
    is_open = options.space == AUTO
    if options.space != SPACE_WITH_A_DONOR and not (is_open and sizes and max(sizes[-1]) >= SMALLEST_SIDE):
        return {}, []
    decided = without_none(space=SPACE_WITH_A_DONOR, donor=options.donor)
    settings, sizes = configuration_of(request.said | decided).search, sizes or sizing.sizes_of(data)[-1:]
    space = settings.space_for(replace(network_spec(data, settings), image_size=sizes[0]))
    assert isinstance(space, FittableSpace)
    try:
        if suitable := _suitable_sizes(space, sizes):
            return decided, suitable
        if not is_open:
            require_workable_budget(space, 5, 0)
            return decided, sizes[:1]
        cause = "The budget is too small for a part of the donor."
    except LonasError as error:
        if not is_open:
            raise
        cause = error.cause if isinstance(error, CannotLoad) else str(error)
    logger.warning("%s So this fit starts from scratch.", cause)
    return {}, []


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
    return max(sizing.macs_for(size, work / GOOD_EPOCHS), int(float(f"{work / FEWEST_EPOCHS:.2g}")))


def size_for_the_whole(sizes: list[Size], pixel_epochs: float) -> Size | None:
    """None if the time would leave it only small images."""
    affordable = [size for size in sizes if FEWEST_WHOLE_EPOCHS * math.prod(size) <= pixel_epochs]
    least = min(FEWEST_WHOLE_PIXELS, math.prod(sizes[-1]))
    return affordable[-1] if affordable and math.prod(affordable[-1]) >= least else None
