"""What a search space is. docs/extending.md walks through writing one."""

from abc import ABC, abstractmethod
from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass, field
from random import Random
from typing import TYPE_CHECKING, Any, ClassVar, Self

from pydantic import BaseModel, ConfigDict

from lonas.boards.operators import Operator
from lonas.costs.budget import Budget
from lonas.costs.kinds import COSTS, Costs
from lonas.errors import LonasError
from lonas.spaces.encoding import Family
from lonas.spaces.layers import Layers
from lonas.spaces.operators import operators_of
from lonas.spaces.spec import NetworkSpec

if TYPE_CHECKING:
    from torch import nn

    from lonas.network.weights import WeightSource

TRIES = 1000


class Rules(BaseModel):
    """A space's settings. They stand beside all others, as keywords and in a --config file."""

    model_config = ConfigDict(extra="forbid", frozen=True)


@dataclass(frozen=True)
class Box:
    """One block in the report's drawing. Neighbours with the same `group` share a frame."""

    title: str
    output: tuple[int, ...]
    """(channels, height, width), or (classes,)."""
    group: str = ""
    badge: str = ""
    halves: bool = False
    searched: bool = True


@dataclass(frozen=True)
class Description:
    blocks: list[dict[str, Any]] = field(default_factory=list)
    """The rows of `show`'s table. The report has them too, if there are no boxes."""
    facts: dict[str, Any] = field(default_factory=dict)
    """Shown beside the costs."""
    boxes: list[Box] = field(default_factory=list)
    caption: str = ""


class Space(ABC):
    """Genomes for one kind of data, under some rules and within a budget.

    A genome is a string that starts with the space's name and a colon. With `spec`, it decides the network:
    the rules only steer the search. Only `network`, `weights` and `blocks_of` may import torch.
    """

    name: ClassVar[str]
    Rules: ClassVar[type[Rules]] = Rules
    presets: ClassVar[Mapping[str, Mapping[str, Any]]] = {}
    """The rules that each preset sets here."""
    encoding: ClassVar[Family | None] = None
    """How the predictors see a genome."""
    designs: ClassVar[tuple[str, ...]] = ()
    """Names that `parse` takes for hand designs, which it scales to the budget."""
    untrainable_because: ClassVar[str | None] = None
    microcontroller_rules: ClassVar[Mapping[str, Any] | None] = None
    """Private: the rules that keep to the operators which boards' kernels take, if any can."""
    can_be_like_tflite: ClassVar[bool] = False
    """Private: whether its networks follow `spec.like_tflite`."""
    default_fitness: ClassVar[str] = "ntk"

    def __init__(
        self,
        spec: NetworkSpec | None = None,
        budget: Budget | None = None,
        rules: BaseModel | None = None,
        across_sizes: bool = False,
    ) -> None:
        self.spec, self.budget = spec or NetworkSpec(), budget or Budget()
        self.rules: Any = rules or self.Rules()
        self.across_sizes = across_sizes
        """The search wants genomes of every size within the budget, not only the largest."""
        self._build_limits = {name: cost.build_limit for name, cost in COSTS.items() if cost.build_limit}
        self._buildable_budget = self.budget.capped(self._build_limits)
        self._measures = {
            name: cost.measure
            for name, cost in COSTS.items()
            if cost.measure and (name in dict(self.budget.most) or not cost.of_a_device)
        }
        self._last_operators: tuple[str, list[Operator]] = ("", [])

    @abstractmethod
    def parse(self, text: str) -> str:
        """Return the genome in its one spelling, or raise a LonasError that says what is wrong with it."""

    @abstractmethod
    def count(self, genome: str) -> Costs:
        """Return its `params` and `macs`."""

    @abstractmethod
    def network(self, genome: str) -> "nn.Module":
        """Return a module from images to logits."""

    @abstractmethod
    def random_genome(self, rng: Random) -> str:
        """Draw one within the rules, whatever it costs."""

    @abstractmethod
    def random_child(self, genome: str, rng: Random) -> str | None:
        """Change it a little within the rules, whatever that costs."""

    def weights(self, genome: str) -> "WeightSource":
        """Private: how its network starts, in scoring and in training. `network` is the structure alone."""
        from lonas.network.weights import WeightSource

        return WeightSource()

    def describe(self, genome: str) -> Description:
        return Description()

    def layers(self, genome: str) -> list[Layers]:
        """Private: only lonas's own spaces of convolution chains have it."""
        raise LonasError(
            f"The learned fitness, carved, --max-flash and --max-ram serve the lean, pretrained and reg "
            f"spaces, not {self.name}."
        )

    def operators(self, genome: str) -> list[Operator]:
        """Private: those of its TFLite file."""
        if self._last_operators[0] != genome:
            self._last_operators = genome, operators_of(self.layers(genome), self.spec)
        return self._last_operators[1]

    def pruning_features(self, genome: str) -> dict[str, float]:
        """What it keeps of a donor, in a space that has one."""
        return {}

    def blocks_of(self, network: "nn.Module") -> "list[nn.Module]":
        """The sub-modules that the signals of blocks measure."""
        return list(getattr(network, "blocks", network).children())

    @classmethod
    def claims(cls, text: str) -> bool:
        """Whether the text is meant as one of this space's genomes, well formed or not."""
        return text.strip().lower().startswith(f"{cls.name}:")

    @classmethod
    def design_named(cls, text: str) -> str | None:
        return text if text in cls.designs else None

    @property
    def way_to_smaller_networks(self) -> str | None:
        """Advice for a budget that is too small."""
        return None

    @property
    def better_space(self) -> str | None:
        """Private: advice for a budget that another space serves better."""
        return None

    def sample(self, rng: Random, seen: Container[str]) -> str | None:
        """Return an unseen genome within the budget, or None."""
        return self._first_allowed((self.random_genome(rng) for _ in range(TRIES)), seen)

    def mutate(self, genome: str, rng: Random, seen: Container[str]) -> str | None:
        """Return an unseen child within the budget, or None."""
        return self._first_allowed(filter(None, (self.random_child(genome, rng) for _ in range(TRIES))), seen)

    def nearest(self, rng: Random) -> str:
        """Return a genome that is close to a budget which nothing fits."""
        return min((self.random_genome(rng) for _ in range(300)), key=self.excess)

    def resized(self, genome: str) -> str:
        """Private: return it scaled as near to the budget as the space can."""
        return genome

    def within(self, budget: Budget) -> Self:
        return type(self)(self.spec, budget, self.rules, self.across_sizes)

    def cost(self, genome: str) -> Costs:
        """Return all its costs, or refuse a genome that is too large to build."""
        costs = self._all_costs(genome, self.count(genome))
        for name, limit in self._build_limits.items():
            if costs[name] > limit:
                cost = COSTS[name]
                raise LonasError(
                    f"The genome is too large to build: {cost.format(costs[name])} {cost.noun}, "
                    f"and the limit is {cost.format(limit)}."
                )
        return costs

    def excess(self, genome: object, counts: Costs | None = None) -> float:
        """How far a genome is outside the budget. With `counts`, it may be any object that prints as one."""
        return self._buildable_budget.excess(self._all_costs(genome, counts or self.count(str(genome))))

    def _all_costs(self, genome: object, counts: Costs, roughly: bool = False) -> Costs:
        """`roughly` takes a cost's lower bound, where it has one."""
        text = str(genome) if self._measures else ""
        measures = ((name, (roughly and COSTS[name].least) or each) for name, each in self._measures.items())
        return {**counts, **{name: measure(self, text) for name, measure in measures}}

    def _first_allowed(self, genomes: Iterable[str], seen: Container[str]) -> str | None:
        found = next((each for each in genomes if each not in seen and self.excess(each) == 0), None)
        if found and not self.claims(found):
            raise LonasError(
                f"The space {self.name} made '{found}', which does not start with '{self.name}:'."
            )
        return found
