"""What `fit` was asked for, what it has decided, and the time that it has spent."""

from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, field_validator

from lonas.counts import parse_duration
from lonas.data.reading import RULES, StoredRules
from lonas.files import Stored
from lonas.store.settings import Settings
from lonas.training.recipe import TrainingSettings
from lonas.training.summary import Heat

CLOCK_FILE = "clock.json"
LONGEST_SECONDS = 30 * 86_400


class FitOptions(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    time: float = Field(600, gt=0, le=LONGEST_SECONDS)
    """In seconds."""
    int8: bool = False
    c_header: bool = False
    init: str | None = None
    teacher: str | None = None
    unlabelled: str | None = None

    @field_validator("time", mode="before")
    @classmethod
    def _with_a_unit(cls, time: Any) -> Any:
        return parse_duration(time) if isinstance(time, str) else time


class FitRequest(BaseModel):
    options: FitOptions
    settings: Settings
    training: TrainingSettings


class Rival(BaseModel):
    design: str | None
    race_epochs: int
    """Its heats are shares of so many epochs, which take no longer than the whole race."""
    latency: float | None = None


class FitPlan(Stored):
    """Each part is decided once, by timings, and then stands."""

    KIND = "lonas-fit"

    request: FitRequest
    settings: Settings
    """Those of the search, with the image size and any limits that the time sets."""
    data_fingerprint: str
    data_rules: StoredRules = RULES
    slowness: Annotated[float, Field(gt=0)]
    """This machine's time to train, over that of the learned fitness's table."""
    training_seconds: float
    """As first foreseen."""
    closing_seconds: float = 0
    """Kept for the export and the report."""
    rivals: dict[str, Rival] = Field(default_factory=dict)
    heats: list[Heat] = Field(default_factory=list)
    winner: str | None = None
    check_epochs: int | None = None
    training: TrainingSettings | None = None
    epoch_seconds: list[float] = Field(default_factory=list)
    search_until: float | None = None
    race_until: float | None = None
    """The seconds spent at which the search and the race end, so that training has its share."""
    cuts: list[str] = Field(default_factory=list)
    """Where the fit has left its plan, in words."""
    finished: bool = False

    @property
    def export_name(self) -> str:
        return f"model.{self.request.settings.format}"


class TimeSpent(Stored):
    KIND = "lonas-clock"
    IF_DAMAGED = "Delete it, and the time counts afresh."

    seconds: float = 0
