"""What the ways to fit that search have in common: sizing the search and its networks, and running it."""

from abc import abstractmethod
from functools import partial
from typing import Any, ClassVar

from lonas.data.readers.shapes import Size
from lonas.evolution.engine import round_seed
from lonas.evolution.spaces import require_workable_budget
from lonas.fitness.base import Aim
from lonas.fitness.registry import fitness_named
from lonas.fitting.context import FitContext
from lonas.fitting.limits import Limits
from lonas.fitting.niches import as_settings, capped_budget, genome_to_time, work_model
from lonas.fitting.request import of_this_machine
from lonas.fitting.strategies.base import Proposal, Strategy
from lonas.runs.plan import FitPlan, Member
from lonas.runs.run import CHECKPOINT, read_checkpoint
from lonas.runs.timetable import TimedCandidate
from lonas.searching.search import resume_search, run_search
from lonas.settings.request import Request
from lonas.spaces.fittable import FittableSpace
from lonas.training.schedule import Candidates, TimedSchedule
from lonas.training.task import Task

# What breeding and screening cost for each scoring.
SECONDS_PER_SCORING = 0.12
MOST_SCORINGS, FEWEST_SCORINGS = 400, 8


def search_size(scorings: float) -> dict[str, Any]:
    """The population and generations for so many scorings. A round has 2.4 children on average."""
    scorings = min(MOST_SCORINGS, max(FEWEST_SCORINGS, scorings))
    population = round(min(40, max(5, scorings / 5)))
    return {"population": population, "generations": round((scorings - population) / 2.4)}


class Searched(Strategy):
    search_share: ClassVar[float]

    def space_settings(self, context: FitContext) -> dict[str, Any]:
        return {}

    @abstractmethod
    def timed_size(self, context: FitContext, sizes: list[Size]) -> Size:
        """The image size at which to time this machine."""

    @abstractmethod
    def budget(self, context: FitContext, sizes: list[Size], work: float) -> tuple[Size, dict[str, float]]:
        """Return the image size and caps on costs. The time trains `work` MACs of network for one epoch."""

    def propose(self, context: FitContext, sizes: list[Size]) -> Proposal:
        decided = self.space_settings(context)
        space = context.space(timed := context.settings(self.timed_size(context, sizes), **decided))
        genome = genome_to_time(space, timed)
        speed, seconds = context.speed(genome, timed), context.training_seconds
        slowness = speed.per_image / work_model().seconds_per_image(space, genome)
        size, caps = self.budget(context, sizes, space.cost(genome)["macs"] * speed.epochs_in(seconds))
        decided |= _as_limits(context, context.space(context.settings(size, **decided)), caps)
        space = context.space(context.settings(size, **decided))
        per_image = slowness * work_model().seconds_per_image(space, space.resized(space.reference()))
        per_scoring = fitness_named(timed.fitness).images_per_scoring * per_image + SECONDS_PER_SCORING
        decided |= space.rules_for_fit() | search_size(self.search_share * context.budget.left / per_scoring)
        member = Member(
            strategy=self.name,
            settings=context.settings(size, **decided, draws=1, finalists=0),
            data_fingerprint=context.data_at(size).fingerprint,
            search_until=context.budget.deadline(self.search_share),
            training_seconds=seconds / slowness / speed.recipe.pixel_share(size),
        )
        return Proposal((member,), per_image)

    def candidates(self, plan: FitPlan, member: Member, task: Task, schedule: TimedSchedule) -> Candidates:
        """The search's best. The search locks the folder itself."""
        settings, folder, data = member.settings, task.folder, task.data
        out_of_time = partial(schedule.budget.is_past, member.search_until)
        if (folder / CHECKPOINT).exists():
            result = resume_search(folder, of_this_machine(settings), data=data, out_of_time=out_of_time)
        else:
            request = Request(settings, plan.request.training, fitness_named(settings.fitness))
            aim = Aim(seconds=member.training_seconds, work=work_model())
            result = run_search(request, folder, aim, data, out_of_time)
        if out_of_time() and (done := len(result.history)) < settings.plan.scorings:
            schedule.note(
                f"The search stopped after {done} of {settings.plan.scorings} networks, for want of time."
            )
        space = settings.space_for(read_checkpoint(folder).network)
        genome, costs = Limits(plan.request, data).held(result.best.genome, space)
        return {genome: TimedCandidate(latency=costs.get("latency"))}


def _as_limits(context: FitContext, space: FittableSpace, caps: dict[str, float]) -> dict[str, Any]:
    """The user's limits under those caps, as settings. A latency on this machine becomes a cap on MACs."""
    asked, reference = context.request.settings, space.reference()
    require_workable_budget(space, 5, round_seed(asked.seed, 0))
    if asked.timed_latency:
        fastest = Limits(context.request, context.data).held(space.resized(reference), space)[1]
        caps = caps | {"macs": min(caps["macs"], fastest["macs"])}
    return as_settings(capped_budget(space, caps)) | ({"max_latency": None} if asked.timed_latency else {})
