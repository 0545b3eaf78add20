"""Carries on a fit of release 0.3 that stopped in its search, which had one space and image size."""

from functools import partial

from lonas.fitness.base import Aim
from lonas.fitness.registry import fitness_named
from lonas.fitting.limits import Limits
from lonas.fitting.niches import work_model
from lonas.fitting.request import of_this_machine
from lonas.runs.plan import FitPlan, Member
from lonas.runs.run import CHECKPOINT, read_checkpoint
from lonas.runs.timetable import TimedCandidate
from lonas.searching.search import resume_search, run_search
from lonas.settings.request import Request
from lonas.training.schedule import Candidates, TimedSchedule
from lonas.training.task import Task


def searched_after_planning(plan: FitPlan, member: Member, task: Task, schedule: TimedSchedule) -> Candidates:
    settings, folder, data = member.settings, task.folder, task.data
    out_of_time = partial(schedule.budget.is_past, member.search_until)
    if (folder / CHECKPOINT).exists():
        result = resume_search(folder, of_this_machine(settings), data=data, out_of_time=out_of_time)
    else:
        request = Request(settings, plan.request.training, fitness_named(settings.fitness))
        aim = Aim(seconds=member.training_seconds, work=work_model())
        result = run_search(request, folder, aim, data, out_of_time)
    space = settings.space_for(read_checkpoint(folder).network)
    genome, costs = Limits(plan.request, data).held(result.best.genome, space)
    return {genome: TimedCandidate(latency=costs.get("latency"))}
