"""Everything that a search has learnt. No random state is in it: each round seeds its own."""

from dataclasses import dataclass, field

from lonas.costs.kinds import Costs

Scores = dict[str, float]
# Raw scores, or why there are none.
Outcome = Scores | str


@dataclass(slots=True)
class Candidate:
    """A genome of a search. It has `scores` or a `failure` once it has been scored."""

    genome: str
    generation: int
    params: int
    macs: int
    parent: str | None = None
    scores: Scores | None = None
    failure: str | None = None
    removed: int | None = None
    """The generation in which it left the population."""
    other_costs: dict[str, int] = field(default_factory=dict)

    @classmethod
    def of(cls, genome: str, generation: int, costs: Costs, parent: str | None = None) -> "Candidate":
        others = dict(costs)
        return cls(genome, generation, others.pop("params"), others.pop("macs"), parent, other_costs=others)

    @property
    def costs(self) -> dict[str, int]:
        return {"params": self.params, "macs": self.macs, **self.other_costs}

    @property
    def is_scored(self) -> bool:
        return self.scores is not None or self.failure is not None

    def record(self, outcome: Outcome) -> None:
        self.scores, self.failure = (None, outcome) if isinstance(outcome, str) else (outcome, None)

    def lived_in(self, generation: int) -> bool:
        born = self.scores is not None and self.generation <= generation
        return born and (self.removed is None or self.removed > generation)


@dataclass(slots=True)
class Scored:
    """A genome that was scored outside a search."""

    candidate: Candidate
    draws: list[Scores] = field(default_factory=list)
    latency: float | None = None


@dataclass(slots=True)
class SearchState:
    history: list[Candidate] = field(default_factory=list)
    """The genomes of all finished rounds, in order of birth. Generation 0 is the first population."""
    brood: list[Candidate] = field(default_factory=list)
    """The genomes of the round in progress."""
    finalists: list[Candidate] = field(default_factory=list)
    """The fittest of the final population, with their scores on fresh draws."""
    exhausted: bool = False
    """The space ran out of unseen genomes before the last round."""
    finished: bool = False

    @property
    def generation(self) -> int:
        """The last finished round, or -1."""
        return self.history[-1].generation if self.history else -1

    @property
    def population(self) -> list[Candidate]:
        return [member for member in self.history if member.scores is not None and member.removed is None]

    @property
    def scored(self) -> list[Candidate]:
        return self.history + [child for child in self.brood if child.is_scored]
