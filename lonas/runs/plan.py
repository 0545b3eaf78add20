"""What `fit` was asked for, what it has decided, and the time that it has spent."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, field_validator

from lonas.counts import parse_duration
from lonas.data.reading import StoredRules
from lonas.files import Stored
from lonas.runs.summary import Heat
from lonas.settings.fields import Settings
from lonas.settings.recipe import AUTO, TrainingSettings
from lonas.validation import AnyCase

CLOCK_FILE = "clock.json"
LONGEST_SECONDS = 30 * 86_400


class Duration(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    time: float = Field(600, gt=0, le=LONGEST_SECONDS)
    """In seconds."""

    @field_validator("time", mode="before")
    @classmethod
    def _with_a_unit(cls, time: Any) -> Any:
        return parse_duration(time) if isinstance(time, str) else time


class FitOptions(Duration):
    space: Annotated[str, AnyCase] = AUTO
    donor: str | None = None
    int8: bool = False
    c_header: bool = False
    example: Annotated[Literal["arduino", "esp-idf"] | None, AnyCase] = None
    init: str | None = None
    teacher: str | None = None
    unlabelled: str | None = None


class FitRequest(BaseModel):
    options: FitOptions
    settings: Settings
    training: TrainingSettings
    said: dict[str, Any] = Field(default_factory=dict, exclude=True)
    """The settings as the user gave them, without the defaults that were derived from them."""


class Rival(BaseModel):
    design: str | None
    race_epochs: int = 1
    """Its heats are shares of so many epochs, which take no longer than the whole race."""
    latency: float | None = None


class Timetable(Stored):
    """Each part is decided once, by timings, and then stands."""

    KIND = "lonas-timetable"

    rivals: dict[str, Rival] = Field(default_factory=dict)
    race_until: float | None = None
    """The seconds spent at which the race ends, so that training has its share."""
    heats: list[Heat] = Field(default_factory=list)
    winner: str | None = None
    check_epochs: int | None = None
    training: TrainingSettings | None = None
    epoch_seconds: list[float] = Field(default_factory=list)
    closing_seconds: float = 0
    """Kept for what follows the training."""
    cuts: list[str] = Field(default_factory=list)
    """Where the work has left its plan, in words."""


class FitPlan(Timetable):
    KIND = "lonas-fit"

    request: FitRequest
    settings: Settings
    """Those of the search, with the image size and any limits that the time sets."""
    data_fingerprint: str
    data_rules: StoredRules = 2
    slowness: Annotated[float, Field(gt=0)]
    """This machine's time to train, over that of the machine which the model of work describes."""
    training_seconds: float
    """As first foreseen."""
    search_until: float | None = None
    joins_validation: bool = False
    """A fit of release 0.2 did not train on its validation images, and carries on without them."""
    missing_donor: str | None = None
    """Why it started from scratch, if it wanted a donor and could load none."""
    finished: bool = False

    @property
    def export_name(self) -> str:
        return f"model.{self.request.settings.format}"


class TimeSpent(Stored):
    KIND = "lonas-clock"
    IF_DAMAGED = "Delete it, and the time counts afresh."

    seconds: float = 0
