"""What `fit` was asked for, and the plan that it made."""

from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from lonas.data.reading import StoredRules
from lonas.runs.run import Checkpoint
from lonas.settings.fields import Settings
from lonas.settings.fit import FitOptions
from lonas.settings.recipe import TrainingSettings
from lonas.storage.files import Stored

# Of the time that a front's members have, from the most accurate to the fastest.
FRONT_TIME_SHARES = 0.42, 0.32, 0.26
MEMBER_FOLDERS = "member-[1-3]"


class FitRequest(BaseModel):
    options: FitOptions
    settings: Settings
    training: TrainingSettings
    said: dict[str, Any] = Field(default_factory=dict, exclude=True)
    """The settings as the user gave them, without the defaults that were derived from them."""


class NicheResult(BaseModel):
    """How one space did at one image size, in a fit's search."""

    space: str
    image_size: tuple[int, int]
    scored: int
    best: float


class Member(BaseModel):
    """One model that a fit delivers."""

    model_config = ConfigDict(frozen=True)

    strategy: str
    settings: Settings
    """With the image size, and the limits that the time sets."""
    data_fingerprint: str
    genome: str | None = None
    latency: float | None = None
    search: Checkpoint | None = None
    """The part of the search that had this member's space and image size."""
    niches: tuple[NicheResult, ...] = ()
    # A fit of release 0.3 searched after it had planned, and has these two in the place of a genome.
    search_until: float | None = None
    """The seconds spent at which the search is cut off."""
    training_seconds: float | None = None
    """What the winner's training is worth on the reference machine of fitting/work.json, at full size."""

    @field_validator("strategy")
    @classmethod
    def _by_its_present_name(cls, name: str) -> str:
        return "search" if name in ("pruned", "scratch") else name


class FitPlan(Stored):
    """Decided once, before any work. The timetable beside it records how far the work has come."""

    KIND = "lonas-fit"
    VERSION = 2
    model_config = ConfigDict(frozen=True)

    request: FitRequest
    members: tuple[Member, ...] = Field(min_length=1)
    data_rules: StoredRules = 2
    joins_validation: bool = False
    """A fit of release 0.2 did not train on its validation images, and carries on without them."""
    rejects: bool = False
    """A fit of release 0.3 trained without outliers, and carries on without them."""
    missing_donor: str | None = None
    """Why it started from scratch, if it wanted a donor and could load none."""
    negatives: str | None = None
    """A digest of the images in --negatives."""

    @model_validator(mode="before")
    @classmethod
    def _from_version_1(cls, document: Any) -> Any:
        """That had its one member's keys, and its timetable's, at the top level."""
        if not isinstance(document, dict) or document.get("format_version") != 1:
            return document
        return document | {"members": [document | {"strategy": "search"}]}

    @property
    def export_name(self) -> str:
        return f"model.{self.request.settings.format}"

    def member_folders(self, folder: Path) -> list[Path]:
        """Each member of a front is a whole fit in a folder of its own. Other fits have none."""
        numbers = range(1, len(self.members) + 1) if self.request.options.pareto_front else ()
        return [folder / f"member-{number}" for number in numbers]
