"""How well ridge regression with a network's NTK predicts the user's labels."""

from collections.abc import Mapping
from typing import Any

from lonas.evolution.ranking import Ranking
from lonas.fitness.base import Fitness
from lonas.signals import RIDGE

IMAGES = 320
# Leaving one image out must leave others of its class, so a batch of many classes has only some of them.
FEWEST_PER_CLASS = 5


class Ridge(Fitness):
    def defaults(self, given: Mapping[str, Any]) -> dict[str, Any]:
        return {"batch_size": IMAGES, "draws": 1, "final_draws": 2}

    def labelled_batch(self, batch_size: int, classes: int) -> int:
        return batch_size

    @property
    def fewest_per_class(self) -> int:
        return FEWEST_PER_CLASS

    @property
    def images_per_scoring(self) -> int:
        return IMAGES


def fitnesses() -> list[Fitness]:
    return [Ridge("ntk-ridge", Ranking((RIDGE,)))]
