"""What `fit` needs of a space, beyond what a search does."""

from abc import abstractmethod
from random import Random
from typing import Any

from lonas.spaces.base import Space

TRIES = 12


class FittableSpace(Space):
    """Its `layers` and `resized` must work too: they give a genome's time, and bring it to a budget."""

    def is_workable(self, thoroughly: bool) -> bool:
        """Whether a few tries, or else many, find a genome within the budget."""
        if thoroughly:
            return self.sample(Random(0), ()) is not None
        return any(not self.excess(self.random_genome(Random(seed))) for seed in range(TRIES))

    @abstractmethod
    def reference(self) -> str:
        """A genome of middling speed that is small enough to time at once. It stands for a winner."""

    def whole(self) -> str:
        """The genome of a donor that has not been pruned, in a space that has one."""
        raise NotImplementedError

    def rules_for_fit(self) -> dict[str, Any]:
        """Rules that the user has left open, and that this budget calls for."""
        return {}
