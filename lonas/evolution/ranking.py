"""From raw scores to an order."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lonas.costs.kinds import COSTS
from lonas.evolution.state import Candidate
from lonas.scoring.catalogue import sign_of


def average_ranks(values: ArrayLike) -> NDArray[np.float64]:
    """Rank from 1, smallest first, with ties sharing their mean."""
    ordered = np.sort(values)
    return (np.searchsorted(ordered, values, "left") + np.searchsorted(ordered, values, "right") + 1) / 2


@dataclass(frozen=True, slots=True)
class Ranking:
    """Orders a pool by one part, or by the sum of the log ranks of several: one bad part is costly."""

    parts: tuple[str, ...]
    guard: str | None = None
    """A further part that only marks down the worse half: it tells bad from good, but not good from best."""

    @property
    def scores(self) -> tuple[str, ...]:
        """The parts that take a scoring."""
        return tuple(part for part in (self.guard, *self.parts) if part and part not in COSTS)

    @property
    def sole_part(self) -> str | None:
        """The part whose signed values are the merits, unless those are a blend of ranks."""
        return self.parts[0] if len(self.parts) == 1 and not self.guard else None

    def merits(self, pool: Sequence[Candidate]) -> dict[str, float]:
        """Return a number for each genome that has scores. Higher is better."""
        viable = [candidate for candidate in pool if candidate.scores is not None]
        columns = [[signed_value(candidate, part) for candidate in viable] for part in self.parts]
        if not self.sole_part:
            ranks = [average_ranks(column) for column in columns]
            if self.guard:
                guarded = average_ranks([signed_value(candidate, self.guard) for candidate in viable])
                ranks.append(np.minimum(guarded, len(viable) / 2))
            # Rounded, so that equal products of ranks tie on every machine.
            columns = [np.log(ranks).sum(0).round(9).tolist()]
        return {candidate.genome: merit for candidate, merit in zip(viable, columns[0], strict=True)}


def signed_value(candidate: Candidate, part: str) -> float:
    return candidate.costs[part] if part in COSTS else sign_of(part) * (candidate.scores or {})[part]
