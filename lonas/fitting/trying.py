"""An image size by evidence: how well the search's fitness likes a typical network at each."""

import logging
import math
from collections.abc import Callable

from lonas.data.dataset import ImageData
from lonas.data.shapes import Size
from lonas.data.sources import at_size
from lonas.fitness.registry import fitness_named
from lonas.hardware import choose_device
from lonas.searching.scorer import Scorer, Scoring, ScoringJob
from lonas.settings.fields import Settings
from lonas.shape import size_in_words
from lonas.spaces.fittable import FittableSpace

logger = logging.getLogger(__name__)


def typical_score(data: ImageData, settings: Settings, space: FittableSpace) -> float:
    if space.excess(genome := space.resized(space.reference())):
        return -math.inf
    job = ScoringJob.create(settings, data, fitness_named(settings.fitness))
    draws = Scorer(job, choose_device(settings.device))(Scoring(genome, range(1)))
    return -math.inf if isinstance(draws, str) else draws[0][job.fitness.scores[-1]]


def climbed(
    data: ImageData, sizes: list[Size], score: Callable[[ImageData], float], out_of_time: Callable[[], bool]
) -> ImageData:
    """From the data's own size, go up while that scores better, or else down."""
    first, best, scores = sizes.index(data.image_size), data, {data.image_size: score(data)}
    for others in (sizes[first + 1 :], reversed(sizes[:first])):
        for size in others:
            if out_of_time():
                break
            scores[size] = score(sized := at_size(data, size))
            if scores[size] <= scores[best.image_size]:
                break
            best = sized
        if best is not data:
            break
    tried = (
        f"{each:.3f} at {size_in_words(size)}" for size, each in sorted(scores.items()) if each > -math.inf
    )
    logger.info("A typical network scores %s.", ", ".join(tried))
    return best
