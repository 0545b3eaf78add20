"""Every setting of a search. The same flat names serve flags, TOML files, keywords and checkpoints."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    SerializeAsAny,
    field_validator,
    model_serializer,
    model_validator,
)

from lonas.boards.targets import ANY, DEFAULT_MEGAHERTZ, TARGETS, TIMED, target_named
from lonas.costs.budget import Budget, limit_settings
from lonas.costs.kinds import BOARD_TIME, COSTS
from lonas.data.augment.kinds import augment_setting
from lonas.errors import LonasError, unknown
from lonas.evolution.plan import Plan
from lonas.evolution.ranking import Ranking
from lonas.fitness.registry import fitness_named
from lonas.settings.recipe import TrainingSettings
from lonas.spaces.base import Rules, Space
from lonas.spaces.registry import DEFAULT_SPACE, space_named
from lonas.spaces.rules import rules_of
from lonas.spaces.spec import NetworkSpec
from lonas.validation import AnyCase, Positive

MAX_SCORINGS = 50_000
SPACE_FOR_DEVICES, SPACE_WITH_A_DONOR = "lean", "pretrained"


def _limits(values: Mapping[str, Any]) -> dict[str, Any]:
    limits = {}
    for name, cost in limit_settings().items():
        value = values.get(name, cost.default_limit if name.startswith("max") else None)
        try:
            if isinstance(value, bool):
                raise LonasError("write a count, or 'none' for no limit.")
            if isinstance(value, str):
                value = None if value.strip().lower() == "none" else cost.parse(value)
        except LonasError as error:
            raise LonasError(f"Bad value for {name} ({str(value)[:60]}): {error}") from None
        limits[name] = value
    return limits


def has_device_limit(values: Mapping[str, Any]) -> bool:
    limits = _limits(values)
    return any(limits[name] for name, cost in limit_settings().items() if cost.of_a_device)


def is_for_a_board(values: Mapping[str, Any]) -> bool:
    named = values.get("format")
    return (
        str(named).strip().lower() == "tflite"
        if named
        else bool(values.get("target")) or has_device_limit(values)
    )


def default_space(values: Mapping[str, Any]) -> str:
    return SPACE_FOR_DEVICES if is_for_a_board(values) or has_device_limit(values) else DEFAULT_SPACE.name


def _rules_for_a_board(space: type[Space]) -> dict[str, Any]:
    if space.microcontroller_rules is None:
        raise LonasError(
            f"The {space.name} space has operators that microcontrollers' kernels refuse, such as grouped "
            f"convolutions. Use --space {SPACE_FOR_DEVICES}, or --format onnx."
        )
    return dict(space.microcontroller_rules)


def _height_and_width(value: Any) -> Any:
    if isinstance(value, str | int):
        sides = re.split("[x×]", str(value).lower())
        return sides * 2 if len(sides) == 1 else sides
    return value


Side = Annotated[int, Field(ge=4, le=1024)]
ImageSize = Annotated[tuple[Side, Side] | None, BeforeValidator(_height_and_width)]


class DataSettings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    dataset: str = "digits"
    data_dir: str | None = None
    image_size: ImageSize = None
    flips: bool | None = None
    augment: str = "auto"
    skip_damaged: bool = False
    channels: Literal[1, 3] | None = None
    label_column: str | None = None
    name_pattern: str | None = Field(None, max_length=1_000)
    keep_all_classes: bool = False
    near_copies: bool = True
    group_column: str | None = None

    @field_validator("augment", mode="before")
    @classmethod
    def _known_augmentations(cls, given: Any) -> Any:
        return augment_setting(given) if isinstance(given, str | list | tuple) else given

    @model_validator(mode="after")
    def _flips_agree(self) -> Self:
        if self.augment != "auto" and self.flips not in (None, "flip" in self.augment):
            raise LonasError(f"--augment {self.augment} disagrees with --{'no-' * (not self.flips)}flips.")
        return self

    @field_validator("name_pattern")
    @classmethod
    def _with_a_named_group(cls, pattern: str | None) -> str | None:
        if pattern is None:
            return None
        # Most other languages name a group without the P.
        pattern = re.sub(r"\(\?<(?=\w)", "(?P<", pattern)
        try:
            names = re.compile(pattern).groupindex.keys()
        except (re.error, OverflowError, RecursionError) as error:
            raise ValueError(f"it is not a regular expression: {error}") from None
        if not names or names - {"label", "group"}:
            raise ValueError(
                "it needs a part like (?P<label>...) or (?P<group>...), and takes no other names"
            )
        return pattern

    @field_validator("dataset", "data_dir", mode="before")
    @classmethod
    def _path_as_text(cls, value: Any) -> Any:
        return value.__fspath__() if hasattr(value, "__fspath__") else value


class Settings(DataSettings):
    space: Annotated[str, AnyCase] = DEFAULT_SPACE.name
    # These two are written flat, among the other settings.
    rules: SerializeAsAny[Rules] = Rules()
    limits: dict[str, Annotated[int, Field(ge=1, le=10**15)] | None] = Field(default_factory=dict)
    max_latency: float | None = Field(None, gt=0, allow_inf_nan=False)
    runtime: Annotated[Literal["eager", "onnx", "tflite"], AnyCase] = "eager"
    format: Annotated[Literal["onnx", "tflite"] | None, AnyCase] = None
    target: str | None = None
    clock: float | None = Field(None, ge=1, le=10_000)
    """In MHz."""

    seed: int = 0
    population: int = Field(40, ge=1, le=5_000)
    generations: int = Field(50, ge=0, le=MAX_SCORINGS)
    stage_ends: tuple[int, int] | None = None
    tournament_size: Positive = 5
    parents: tuple[Positive, Positive, Positive] = (3, 1, 3)
    tournaments: Positive = 1
    pareto: Annotated[str | None, AnyCase] = None
    screen: int = Field(1, ge=1, le=1_000)

    fitness: str = "ntk"
    ntk: Annotated[Literal["one-pass", "exact"], AnyCase] = "one-pass"
    score_seed: int | None = None
    batch_size: int = Field(32, ge=2, le=1_024)
    draws: int = Field(3, ge=1, le=100)
    fresh_weights: bool = True
    mean: Annotated[Literal["geometric", "arithmetic"], AnyCase] = "geometric"
    finalists: int = Field(5, ge=0)
    final_draws: int = Field(6, ge=1, le=100)

    device: str = "auto"
    workers: int = Field(1, ge=1, le=1_024)
    threads: int | None = Field(None, ge=1, le=1_024)
    ray: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_flat(cls, values: Any) -> Any:
        if not isinstance(values, Mapping):
            return values
        plain = [name for name in cls.model_fields if name not in ("rules", "limits")]
        limits = _limits(values)
        rest = {name: value for name, value in values.items() if name not in (*plain, *limits)}
        given = {name: values[name] for name in plain if name in values}
        if is_for_a_board(values):
            given["format"] = "tflite"
        space = space_named(str(given.setdefault("space", default_space(values))))
        if is_for_a_board(values):
            rest = _rules_for_a_board(space) | rest
        rules = rules_of(space, rest, (*plain, *limits, *TrainingSettings.model_fields))
        with suppress(LonasError):  # The field's own validator reports a wrong name.
            given = (
                fitness_named(str(given.setdefault("fitness", space.default_fitness))).defaults(given) | given
            )
        return given | {"rules": rules, "limits": limits}

    @model_serializer(mode="wrap")
    def _as_flat(self, nested: Callable[[Self], dict[str, Any]]) -> dict[str, Any]:
        values = nested(self)
        rules, limits = values.pop("rules"), values.pop("limits")
        return values | limits | rules

    @field_validator("fitness")
    @classmethod
    def _known_fitness(cls, text: str) -> str:
        return fitness_named(text).name

    @field_validator("target")
    @classmethod
    def _known_target(cls, text: str | None) -> str | None:
        return text and target_named(text)

    @field_validator("clock", mode="before")
    @classmethod
    def _in_megahertz(cls, clock: Any) -> Any:
        return clock.strip().lower().removesuffix("mhz").strip() if isinstance(clock, str) else clock

    @field_validator("pareto")
    @classmethod
    def _known_cost(cls, name: str | None) -> str | None:
        if name is not None and name not in COSTS:
            raise unknown("cost", name, COSTS)
        return name

    @model_validator(mode="after")
    def _agree(self) -> Self:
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
        if self.max_latency and self.target in TARGETS and not TARGETS[self.target].is_timed:
            raise ValueError(
                f"there is no estimate of speed for {self.target}, so --max-latency cannot hold there. "
                f"Limit --max-macs, or use --target {TIMED}"
            )
        for name, cost in COSTS.items():
            if (
                name in (self.pareto, *self.ranking.parts)
                and cost.of_a_device
                and name not in dict(self.budget.most)
            ):
                flags = f"--max-latency and --target {TIMED}" if cost.stands_for else f"--max-{name}"
                raise ValueError(f"a search by {name} needs {flags}")
        if self.screen > 1 and not (self.space_type.encoding or fitness_named(self.fitness).has_a_screen):
            raise ValueError(f"screen needs an encoding, and the {self.space} space has none")
        return self

    @property
    def space_type(self) -> type[Space]:
        return space_named(self.space)

    @property
    def board(self) -> dict[str, Any]:
        """As a NetworkSpec has it."""
        return {"target": self.target or ANY, "megahertz": self.clock or DEFAULT_MEGAHERTZ}

    @property
    def timed_latency(self) -> float | None:
        """The limit, if it is one on this machine. On a board it is a part of the budget."""
        return None if self.target in TARGETS else self.max_latency

    @property
    def budget(self) -> Budget:
        budget = Budget.of(**self.limits)
        if self.max_latency and not self.timed_latency:
            return budget.capped({BOARD_TIME: max(1, round(1000 * self.max_latency))})
        return budget

    def space_for(self, spec: NetworkSpec) -> Space:
        return self.space_type(spec, self.budget, self.rules, across_sizes=bool(self.pareto))

    @property
    def ranking(self) -> Ranking:
        return fitness_named(self.fitness).ranking

    @property
    def plan(self) -> Plan:
        # The LoNAS paper's stages end after rounds 15 and 30 of 50.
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


# Each space adds the rules that a preset sets in it.
PRESETS: dict[str, dict[str, Any]] = {
    "paper": {
        "fitness": "ntk",
        "ntk": "exact",
        "draws": 10,
        "fresh_weights": False,
        "mean": "arithmetic",
        "max_params": None,
        "finalists": 0,
        "recipe": "standard",
    }
}
