"""Every setting of a search. The same flat names serve flags, TOML files and Python arguments."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, field_validator, model_validator

from lonas.budget import Budget, parse_count
from lonas.evolution.plan import Plan
from lonas.evolution.ranking import Ranking, ranking_named
from lonas.space.layout import Downsample
from lonas.space.rules import Positive, SpaceRules

MAX_SCORINGS = 50_000


def _limit(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("write a count, or 'none' for no limit")
    if isinstance(value, str):
        return None if value.strip().lower() == "none" else parse_count(value)
    return value


def _height_and_width(value: Any) -> Any:
    if isinstance(value, str | int):
        sides = re.split("[x×]", str(value).lower())
        return sides * 2 if len(sides) == 1 else sides
    return value


Limit = Annotated[Annotated[int, Field(ge=1, le=10**15)] | None, BeforeValidator(_limit)]
Side = Annotated[int, Field(ge=4, le=1024)]
ImageSize = Annotated[tuple[Side, Side] | None, BeforeValidator(_height_and_width)]


class DataSettings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    dataset: str = "digits"
    data_dir: str | None = None
    image_size: ImageSize = None
    flips: bool | None = None
    skip_damaged: bool = False

    @field_validator("dataset", "data_dir", mode="before")
    @classmethod
    def _path_as_text(cls, value: Any) -> Any:
        return value.__fspath__() if hasattr(value, "__fspath__") else value


class Settings(DataSettings, SpaceRules):
    space: Literal["reg", "nasbench201"] = "reg"
    downsample: Downsample = "stride"
    min_params: Limit = None
    max_params: Limit = 2_000_000
    max_macs: Limit = None
    max_latency: float | None = Field(None, gt=0, allow_inf_nan=False)

    seed: int = 0
    population: int = Field(40, ge=1, le=5_000)
    generations: int = Field(50, ge=0, le=MAX_SCORINGS)
    stage_ends: tuple[int, int] | None = None
    tournament_size: Positive = 5
    parents: tuple[Positive, Positive, Positive] = (3, 1, 3)
    tournaments: Positive = 1
    pareto: Literal["params", "macs"] | None = None
    screen: int = Field(1, ge=1, le=1_000)

    fitness: str = "ntk"
    ntk: Literal["one-pass", "exact"] = "one-pass"
    score_seed: int | None = None
    batch_size: int = Field(32, ge=2, le=1_024)
    draws: int = Field(3, ge=1, le=100)
    fresh_weights: bool = True
    mean: Literal["geometric", "arithmetic"] = "geometric"
    finalists: int = Field(5, ge=0)
    final_draws: int = Field(6, ge=1, le=100)

    device: str = "auto"
    workers: int = Field(1, ge=1, le=1_024)
    threads: int | None = Field(None, ge=1, le=1_024)
    ray: str | None = None

    @field_validator("fitness", "ntk", "space", "pareto", "mean", "downsample", "halving", mode="before")
    @classmethod
    def _ignore_case(cls, value: Any) -> Any:
        return value.strip().lower() if isinstance(value, str) else value

    @model_validator(mode="after")
    def _agree(self) -> Self:
        ranking_named(self.fitness)
        if self.population < self.tournament_size:
            raise ValueError(
                f"a population of {self.population} is smaller than the tournament of {self.tournament_size}"
            )
        if max(self.parents) > self.tournament_size:
            raise ValueError(
                f"a tournament of {self.tournament_size} cannot give {max(self.parents)} parents"
            )
        if self.stage_ends and not 0 <= self.stage_ends[0] <= self.stage_ends[1] <= self.generations:
            raise ValueError(f"stage_ends must be in order, from 0 to the {self.generations} generations")
        if self.plan.scorings > MAX_SCORINGS:
            raise ValueError(
                f"this search has {self.plan.scorings:,} scorings, and the limit is {MAX_SCORINGS:,}"
            )
        if self.screen > 1 and self.space != "reg":
            raise ValueError("screen works in the reg space only")
        return self

    @property
    def budget(self) -> Budget:
        return Budget(self.min_params, self.max_params, self.max_macs)

    @property
    def ranking(self) -> Ranking:
        return ranking_named(self.fitness)

    @property
    def plan(self) -> Plan:
        # The article's stages end after rounds 15 and 30 of 50.
        first, second = ((tenths * self.generations + 5) // 10 for tenths in (3, 6))
        return Plan(
            self.population,
            self.generations,
            self.stage_ends or (first, second),
            self.tournament_size,
            self.parents,
            self.tournaments,
            self.finalists,
            self.pareto,
        )


PRESETS: dict[str, dict[str, Any]] = {
    "paper": {
        "ntk": "exact",
        "draws": 10,
        "fresh_weights": False,
        "mean": "arithmetic",
        "downsample": "pool",
        "halving": "block",
        "max_params": None,
        "finalists": 0,
    }
}
