"""What a way to fit is."""

from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple

from lonas.fitting.context import FitContext
from lonas.runs.plan import FitPlan, Member
from lonas.runs.timetable import TimedCandidate
from lonas.settings.recipe import AUTO
from lonas.training.schedule import Candidates, TimedSchedule
from lonas.training.task import Task


class Proposal(NamedTuple):
    members: tuple[Member, ...]
    seconds_per_image: float
    """Of training their networks."""


class Strategy(ABC):
    name: ClassVar[str]
    """Stored in the plan."""
    in_words: ClassVar[str]
    recipe: ClassVar[str] = AUTO

    @abstractmethod
    def propose(self, context: FitContext) -> Proposal | None:
        """Choose the image size and the network that suit the time, or None to leave the fit to another."""

    def candidates(self, plan: FitPlan, member: Member, task: Task, schedule: TimedSchedule) -> Candidates:
        """The networks to train. If there are several, they race."""
        assert member.genome
        return {member.genome: TimedCandidate(latency=member.latency)}
