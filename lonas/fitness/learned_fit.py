"""The regression behind the learned fitness."""

import math
from functools import cache
from pathlib import Path

from pydantic import BaseModel, FiniteFloat

from lonas.costs.kinds import COSTS
from lonas.errors import LonasError
from lonas.fitness.features import SIZES, Features
from lonas.scoring.catalogue import SIGNALS
from lonas.spaces.base import Space
from lonas.storage.files import Stored

SHIPPED = Path(__file__).with_suffix(".json")
# How far outside its table a size may lie before that is called extrapolating.
TOLERATED_FACTOR = 1.25


class Input(BaseModel):
    """A feature's place in the table, and its weights on the log odds of an error."""

    low: FiniteFloat
    mean: FiniteFloat
    high: FiniteFloat
    linear: FiniteFloat = 0
    square: FiniteFloat = 0
    by_length: FiniteFloat = 0
    by_size: FiniteFloat = 0

    def inside(self, value: float) -> float:
        return min(self.high, max(self.low, value)) - self.mean


class LearnedFit(Stored):
    KIND = "lonas-learned-fit"

    name: str
    """The rows of its table, and a digest of them."""
    intercept: FiniteFloat
    inputs: dict[str, Input]
    length: Input
    """The logarithm of the images seen in training."""
    sides: tuple[int, int]

    @property
    def signals(self) -> tuple[str, ...]:
        return tuple(name for name in self.inputs if name in SIGNALS)

    def accuracy(self, features: Features, images: float | None = None) -> float:
        """In percent, on CIFAR-10, after so many images or the longest schedule in the table.

        A signal that is left out counts as the table's mean.
        """
        length = min(self.length.high, math.log(images)) if images else self.length.high
        odds = self.intercept + self.length.linear * (length - self.length.mean)
        size = self.inputs["params"].inside(features["params"])
        for name, term in self.inputs.items():
            if name not in features and name not in SIGNALS:
                raise LonasError(f"The learned fitness {self.name} needs a newer lonas: it uses '{name}'.")
            inside = term.inside(value := features.get(name, term.mean))
            odds += term.linear * (value - term.mean if name in SIZES else inside)
            odds += inside * (term.square * inside + term.by_size * size)
            odds += inside * term.by_length * self.length.inside(length)
        return 100 / (1 + math.exp(odds))

    def extrapolation(self, space: Space, genome: str) -> str | None:
        """Say so, if the genome lies outside the table."""
        spans = {
            COSTS[name].noun: (amount, math.exp(term.low), math.exp(term.high), COSTS[name].format)
            for name, amount in space.count(genome).items()
            if (term := self.inputs.get(name))
        } | {"pixels a side": (max(space.spec.image_size), *self.sides, str)}
        outside = [
            f"{show(round(low))} to {show(round(high))} {noun}"
            for noun, (amount, low, high, show) in spans.items()
            if not low / TOLERATED_FACTOR <= amount <= high * TOLERATED_FACTOR
        ]
        if not outside:
            return None
        return f"The learned fitness is extrapolating: it was fitted to networks of {', and '.join(outside)}."


@cache
def shipped_fit() -> LearnedFit:
    return LearnedFit.read(SHIPPED)
