"""Transfer learning by structured pruning: a search among the donor's sub-networks."""

import logging
import math
from typing import Any

from lonas.data.readers.shapes import Size
from lonas.fitting.context import FitContext
from lonas.fitting.donor import donor_settings, donor_sizes
from lonas.fitting.niches import GOOD_EPOCHS, pruned_caps
from lonas.fitting.strategies.searched import Searched
from lonas.settings.recipe import AUTO, INHERITED

logger = logging.getLogger(__name__)

# Larger images need a network of so many MACs for each pixel. Only RAM makes them smaller than this area.
MACS_PER_PIXEL, FEWEST_PIXELS_FOR_TIME = 900, 112 * 112


class Pruned(Searched):
    name, in_words, search_share = "pruned", "search among the donor's sub-networks", 0.1
    recipe = INHERITED

    def space_settings(self, context: FitContext) -> dict[str, Any]:
        return donor_settings(context)

    def image_sizes(self, context: FitContext) -> list[Size]:
        sizes, decided = donor_sizes(context), donor_settings(context)
        suitable = [
            size for size in sizes if context.space(context.settings(size, **decided)).suits_its_images()
        ]
        if context.request.options.space != AUTO:
            return suitable or sizes[:1]
        if sizes and not suitable:
            logger.warning("The budget is too small for a pruned donor. So this fit starts from scratch.")
        return suitable

    def timed_size(self, context: FitContext, sizes: list[Size]) -> Size:
        return self.budget(context, sizes, 0)[0]

    def budget(self, context: FitContext, sizes: list[Size], work: float) -> tuple[Size, dict[str, float]]:
        most_pixels = max(FEWEST_PIXELS_FOR_TIME, work / GOOD_EPOCHS / MACS_PER_PIXEL)
        size = ([size for size in sizes if math.prod(size) <= most_pixels] or sizes[:1])[-1]
        return size, pruned_caps(size, work)
