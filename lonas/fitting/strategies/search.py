"""A search among pruned networks and networks from scratch, at every image size."""

import math
from dataclasses import replace

from lonas.errors import LonasError
from lonas.evolution.state import Candidate, SearchState
from lonas.fitting.context import FitContext
from lonas.fitting.joint_search import JointSearch
from lonas.fitting.limits import Limits
from lonas.fitting.niches import Niche, Niches, work_model
from lonas.fitting.older import searched_after_planning
from lonas.fitting.strategies.base import Proposal, Strategy
from lonas.runs.plan import FRONT_TIME_SHARES, FitPlan, Member, NicheResult
from lonas.runs.run import CHECKPOINT, Checkpoint
from lonas.training.schedule import Candidates, TimedSchedule
from lonas.training.task import Task

# The last member of a front is about so many times as fast as the first.
FRONT_SPAN = 10


def _own_search(search: JointSearch, niche: Niche, context: FitContext, seconds: float) -> Checkpoint:
    """The niche's part of the search, as `show`, `report` and `retrain` read one."""
    own = [(search.space.split(each.genome), each) for each in search.state.scored]
    history = [
        replace(each, genome=genome, parent=None, removed=None)
        for (home, genome), each in own
        if home is niche
    ]
    for generation, each in enumerate(history):
        each.generation = generation
    rounds, data = len(history) - 1, context.data_at(niche.space.spec.image_size)
    origin = niche.space.weights(history[0].genome).origin
    return Checkpoint(
        settings=niche.settings.model_copy(update={"generations": rounds, "stage_ends": (rounds, rounds)}),
        network=niche.space.spec,
        data_fingerprint=data.fingerprint,
        data_rules=data.rules,
        state=SearchState(history, finished=True),
        seconds=seconds,
        training=context.request.training.model_dump(exclude_unset=True),
        origin=origin if origin.digest else None,
        learned=niche.fitness.state,
    )


def _niche_results(search: JointSearch, tier: int) -> tuple[NicheResult, ...]:
    scored: dict[Niche, list[Candidate]] = {}
    for each in sorted(search.state.scored, key=search.merit, reverse=True):
        if each.scores and (niche := search.space.split(each.genome)[0]).tier == tier:
            scored.setdefault(niche, []).append(each)
    return tuple(
        NicheResult(
            space=niche.space.name,
            image_size=niche.space.spec.image_size,
            scored=len(own),
            best=search.merit(own[0]),
        )
        for niche, own in scored.items()
    )


class Search(Strategy):
    name, in_words = "search", "take the search's best network"

    def propose(self, context: FitContext) -> Proposal:
        niches, budget = Niches(context), context.budget
        began, shares = budget.spent, FRONT_TIME_SHARES if context.request.options.pareto_front else (1,)
        search = JointSearch(context)
        seconds = context.training_seconds
        if not (founders := search.found(niches.within(shares[0] * seconds), shares[0] * seconds)):
            niches.require_workable_budget()
            raise LonasError("Hardly any network is within these limits. Loosen one of them.")
        dearest = search.space.cost(founders[0])[search.cost]
        for tier, share in enumerate(shares[1:], 1):
            cap = math.ceil(dearest / FRONT_SPAN ** (tier / (len(shares) - 1)))
            search.found(niches.within(share * seconds, {search.cost: cap}, tier), share * seconds)
        search.run()
        members, per_image, taken = [], 0.0, budget.spent - began
        for tier, best in sorted(search.best(search.state.scored).items()):
            niche, genome = search.space.split(best.genome)
            checkpoint = _own_search(search, niche, context, taken)
            genome, costs = Limits(context.request, context.data).held(genome, niche.space)
            per_image += niches.slowness * work_model().seconds_per_image(niche.space, genome)
            members.append(
                Member(
                    strategy=self.name,
                    settings=checkpoint.settings,
                    data_fingerprint=checkpoint.data_fingerprint,
                    genome=genome,
                    latency=costs.get("latency"),
                    search=checkpoint,
                    niches=_niche_results(search, tier),
                )
            )
        return Proposal(tuple(members), per_image)

    def candidates(self, plan: FitPlan, member: Member, task: Task, schedule: TimedSchedule) -> Candidates:
        if not member.search:
            return searched_after_planning(plan, member, task, schedule)
        member.search.write(task.folder / CHECKPOINT)
        return super().candidates(plan, member, task, schedule)
