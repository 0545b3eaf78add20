"""What a fitness is. docs/extending.md says how to add one."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol, Self

from pydantic import BaseModel

from lonas.boards.targets import ANY
from lonas.evolution.ranking import Ranking
from lonas.evolution.state import Scores
from lonas.spaces.base import Space
from lonas.spaces.work import WorkModel

if TYPE_CHECKING:
    from torch import Tensor, nn


class Trial(Protocol):
    """One draw of one genome. No network is built unless the fitness asks for signals or for one."""

    genome: str
    space: Space
    seed: int
    """The search's, for scores."""
    images: "Tensor"
    labels: "Tensor"

    def signals(self, names: Sequence[str]) -> Scores: ...

    def network(self) -> "nn.Module":
        """With this draw's weights. It is the caller's to change."""

    def seeded(self) -> AbstractContextManager[None]:
        """Seed torch's global generators for this draw."""


class Aim(BaseModel):
    """The training that the winner will get: so many images, or so many seconds by `work`, or a long one."""

    images: float | None = None
    seconds: float | None = None
    work: WorkModel = WorkModel({})

    def images_for(self, space: Space, genome: str) -> float | None:
        return self.seconds / self.work.seconds_per_image(space, genome) if self.seconds else self.images


def times_each_genome(given: Mapping[str, Any]) -> bool:
    """Under a limit on this machine's latency, a screen would have to time all that it breeds."""
    return bool(given.get("max_latency")) and str(given.get("target") or ANY).strip().lower() == ANY


@dataclass(frozen=True)
class Fitness:
    """As it stands, it ranks by signals and costs. A subclass overrides what it does differently."""

    name: str
    ranking: Ranking

    @property
    def scores(self) -> tuple[str, ...]:
        """The names of what `score` returns."""
        return self.ranking.scores

    def score(self, trial: Trial) -> Scores:
        return trial.signals(self.scores)

    def defaults(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """Settings that suit it, for a user who gave those."""
        return {}

    def labelled_batch(self, batch_size: int, classes: int) -> int | None:
        """The size of the class-balanced batches that it wants, if it reads the labels."""
        return None

    @property
    def fewest_per_class(self) -> int:
        """Above zero, its batches are for predicting labels: as they are, and with no two near copies."""
        return 0

    def screen(self, space: Space) -> Callable[[str], float] | None:
        """A quick guess at a genome's merit, which needs no history."""
        return None

    @property
    def has_a_screen(self) -> bool:
        return type(self).screen is not Fitness.screen

    def doubt(self, space: Space, genome: str) -> str | None:
        """Refuse a space that it cannot judge, or return a warning for a genome that it judges badly."""
        return None

    def aimed(self, aim: Aim) -> Self:
        """Ready for a new search."""
        return self

    @property
    def state(self) -> dict[str, Any] | None:
        """As JSON, all that a run must keep to resume with the same scores in a later release."""
        return None

    def restored(self, state: Mapping[str, Any] | None) -> Self:
        return self

    def changed_since(self, state: Mapping[str, Any] | None) -> bool:
        """Whether a run with that state has scores of an earlier definition, and must be scored again."""
        return False

    @property
    def version(self) -> str | None:
        """Names its state for people."""
        return None

    def title_of(self, score: str) -> str:
        return score

    @property
    def is_code(self) -> bool:
        """Whether it is the user's own, which no file may name and each command must be given again."""
        return False

    def for_workers(self) -> Self:
        """In a form that pickles."""
        return self

    def on_a_worker(self) -> Self:
        return self
