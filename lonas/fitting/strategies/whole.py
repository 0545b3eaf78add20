"""Transfer learning with the whole donor, where no limit rules it out. There is nothing to search for."""

import math

from lonas.errors import LonasError
from lonas.fitting.context import FitContext
from lonas.fitting.donor import donor_settings, donor_sizes
from lonas.fitting.limits import Limits
from lonas.fitting.strategies.base import Proposal, Strategy
from lonas.runs.plan import Member
from lonas.settings.recipe import INHERITED

# With time for less than so many epochs of so many pixels, a pruned network does better.
FEWEST_EPOCHS, FEWEST_PIXELS = 4, 72 * 96


class WholeDonor(Strategy):
    name, in_words, recipe = "whole", "take the whole donor, which no limit rules out", INHERITED

    def propose(self, context: FitContext) -> Proposal | None:
        """It gets the largest images that the time allows."""
        request = context.request
        if (
            not (sizes := donor_sizes(context))
            or request.settings.timed_latency
            or request.options.pareto_front
        ):
            return None
        if (space := context.space(context.settings(sizes[-1], **donor_settings(context)))).excess(
            space.whole()
        ):
            return None
        sizes = [size for size in sizes if math.prod(size) >= FEWEST_PIXELS] or sizes[-1:]
        smallest = context.settings(sizes[0], **donor_settings(context))
        genome = context.space(smallest).whole()
        speed, pixels = context.speed(genome, smallest), math.prod(sizes[0])
        most_pixels = pixels * speed.epochs_in(context.training_seconds) / FEWEST_EPOCHS
        if not (sizes := [size for size in sizes if math.prod(size) <= most_pixels]):
            return None
        settings, data = context.settings(sizes[-1], **donor_settings(context)), context.data_at(sizes[-1])
        try:
            Limits(context.request, data).held(genome, context.space(settings), may_narrow=False)
        except LonasError:  # By its true costs, it is over a limit.
            return None
        member = Member(
            strategy=self.name, settings=settings, data_fingerprint=data.fingerprint, genome=genome
        )
        return Proposal((member,), speed.per_image * math.prod(sizes[-1]) / pixels)
