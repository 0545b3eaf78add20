"""Training from scratch: a search of the lean space, whose best then races the best hand design."""

import math
from contextlib import suppress

from lonas.costs.kinds import BOARD_TIME
from lonas.data.readers.shapes import Size
from lonas.errors import LonasError
from lonas.fitting.context import FitContext
from lonas.fitting.limits import Limits
from lonas.fitting.niches import scratch_caps, scratch_macs
from lonas.fitting.strategies.searched import Searched
from lonas.runs.plan import FitPlan, Member
from lonas.runs.run import read_checkpoint
from lonas.runs.timetable import TimedCandidate
from lonas.training.schedule import Candidates, TimedSchedule
from lonas.training.task import Task

# The first layer's output needs the rest of the arena. A centred image has a copy there too.
IMAGE_SHARE_OF_RAM, CENTRED_IMAGE_SHARE_OF_RAM = 0.4, 0.35
# Larger images need a network of so many MACs for each pixel. Only RAM makes them smaller than this side.
MACS_PER_PIXEL, SMALLEST_SIDE_FOR_TIME = 2_500, 32
# The winners on TensorFlow's flower photos take about this many instructions for each MAC.
INSTRUCTIONS_PER_MAC = 3
# A rung with fewer epochs and fewer images than these mostly shows who starts fastest.
FEWEST_RUNG_EPOCHS, ENOUGH_RUNG_IMAGES = 4, 40_000


class FromScratch(Searched):
    name, in_words, search_share = "scratch", "search for a network to train from scratch", 0.06

    def image_sizes(self, context: FitContext) -> list[Size]:
        sizes, data = context.sizes, context.data
        space = context.space(context.settings(sizes[0]))
        ram = dict(space.budget.most).get("ram", math.inf)
        share = CENTRED_IMAGE_SHARE_OF_RAM if space.spec.centred else IMAGE_SHARE_OF_RAM
        return [size for size in sizes if data.channels * math.prod(size) <= share * ram] or sizes[:1]

    def timed_size(self, context: FitContext, sizes: list[Size]) -> Size:
        return context.data.image_size

    def budget(self, context: FitContext, sizes: list[Size], work: float) -> tuple[Size, dict[str, float]]:
        asked, macs = context.request.settings, scratch_macs(context.data, work)
        microseconds = dict(asked.budget.most).get(BOARD_TIME, math.inf)
        most_pixels = (
            min(macs, microseconds * asked.board["megahertz"] / INSTRUCTIONS_PER_MAC) / MACS_PER_PIXEL
        )
        affordable = [
            size for size in sizes if max(size) <= SMALLEST_SIDE_FOR_TIME or math.prod(size) <= most_pixels
        ]
        size = (affordable or sizes[:1])[-1]
        return size, scratch_caps(context.data, size, work)

    def candidates(self, plan: FitPlan, member: Member, task: Task, schedule: TimedSchedule) -> Candidates:
        found = dict(super().candidates(plan, member, task, schedule))
        rung_epochs = schedule.race_epochs(task, next(iter(found))) / 2
        if rung_epochs < min(FEWEST_RUNG_EPOCHS, math.ceil(ENOUGH_RUNG_IMAGES / len(task.data.train))):
            return found
        checkpoint, kind = read_checkpoint(task.folder), member.settings.space_type
        # The rules steer the search, and leave the hand designs as they are.
        space = kind(checkpoint.network, member.settings.budget)
        designs = {space.resized(kind(space.spec).parse(name)): name for name in space.designs}
        within = [genome for genome in designs if not space.excess(genome)]
        with suppress(LonasError):  # By its true costs, it is over a limit.
            for design in sorted(within, key=checkpoint.fitness.screen(space))[-1:]:
                genome, costs = Limits(plan.request, task.data).held(design, space)
                found.setdefault(genome, TimedCandidate(design=designs[design], latency=costs.get("latency")))
        return found
