"""How far a fit or a timed training has come, and the time that it has spent."""

from pathlib import Path

from pydantic import BaseModel, Field

from lonas.runs.plan import FitPlan
from lonas.runs.run import PLAN_FILE
from lonas.runs.summary import Rung
from lonas.settings.recipe import TrainingSettings
from lonas.storage.files import Stored

CLOCK_FILE, TIMETABLE_FILE = "clock.json", "timetable.json"


class TimedCandidate(BaseModel):
    design: str | None = None
    """Its name, if it is a hand design."""
    race_epochs: int = 1
    """The epochs that it could train in the whole race's time. Its rungs are shares of these."""
    latency: float | None = None


class Timetable(Stored):
    """Timings differ from run to run, so each decision that rests on them is stored, and then stands."""

    KIND = "lonas-timetable"

    rivals: dict[str, TimedCandidate] = Field(default_factory=dict)
    race_until: float | None = None
    """The seconds spent at which the race is cut off."""
    heats: list[Rung] = Field(default_factory=list)
    winner: str | None = None
    check_epochs: int | None = None
    """Of the trial training that a teacher must match. Zero if there is no time for the teacher."""
    teacher: int = Field(0, ge=0, le=1)
    """1 if the donor labels the images, because the teacher that was named is too slow."""
    most_unlabelled: int | None = None
    training: TrainingSettings | None = None
    epoch_seconds: list[float] = Field(default_factory=list)
    closing_seconds: float = 0
    """Kept for what follows the training."""
    cuts: list[str] = Field(default_factory=list)
    """Where the work has left its plan, in words."""
    finished: bool = False
    """A fit has written its exported file."""


class _TimetableInPlan(Timetable):
    KIND = FitPlan.KIND
    VERSION = FitPlan.VERSION


def timetable_of_fit(folder: Path) -> Timetable:
    """A plan of format version 1 holds its timetable itself."""
    if (folder / TIMETABLE_FILE).exists():
        return Timetable.read(folder / TIMETABLE_FILE)
    return Timetable(**dict(_TimetableInPlan.read(folder / PLAN_FILE)))


class TimeSpent(Stored):
    KIND = "lonas-clock"
    IF_DAMAGED = "Delete it, and the time counts afresh."

    seconds: float = 0
