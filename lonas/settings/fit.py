"""The settings that only `fit` has, and the time, which `retrain` takes too."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, field_validator

from lonas.quantities.units import parse_duration
from lonas.settings.recipe import AUTO
from lonas.validation import AnyCase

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
    negatives: str | None = None
    pareto_front: bool = False
