"""How well ridge regression with a network's NTK predicts the user's labels."""

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from lonas.evolution.ranking import Ranking
from lonas.evolution.state import Scores
from lonas.fitness.base import Fitness, Trial, times_each_genome
from lonas.scoring.catalogue import RIDGE
from lonas.spaces.base import Space

IMAGES = 320
# Leaving one image out must leave others of its class, so a batch of many classes has only some of them.
FEWEST_PER_CLASS = 5
# Chosen by the validation accuracy of pruned networks within 150 KiB.
MACS_WEIGHT, DEPTH_WEIGHT = 0.15, 0.05
SCREEN = 4


class Ridge(Fitness):
    def defaults(self, given: Mapping[str, Any]) -> dict[str, Any]:
        return {"batch_size": IMAGES, "draws": 1, "final_draws": 2}

    def labelled_batch(self, batch_size: int, classes: int) -> int:
        return batch_size

    @property
    def fewest_per_class(self) -> int:
        return FEWEST_PER_CLASS

    @property
    def state(self) -> dict[str, Any]:
        return {"loss": "cross-entropy"}

    def changed_since(self, state: Mapping[str, Any] | None) -> bool:
        return state is None


class Carved(Ridge):
    """The kernel shows what a pruned network knows already. MACs and depth show what it can still learn."""

    def score(self, trial: Trial) -> Scores:
        signals = trial.signals([RIDGE])
        return signals | {self.name: signals[RIDGE] + capacity(trial.space, trial.genome)}

    @property
    def scores(self) -> tuple[str, ...]:
        return RIDGE, self.name

    def defaults(self, given: Mapping[str, Any]) -> dict[str, Any]:
        return super().defaults(given) | {"screen": 1 if times_each_genome(given) else SCREEN}

    def screen(self, space: Space) -> Callable[[str], float]:
        return partial(capacity, space)

    def doubt(self, space: Space, genome: str) -> str | None:
        if space.weights(genome).origin.is_pretrained:
            return None
        space.layers(genome)
        return f"--fitness {self.name} was tuned for --space pretrained. Here, ntk-ridge may do better."


def capacity(space: Space, genome: str) -> float:
    depth = sum(len(block.branch) > 2 or block.shortcut == () for block in space.layers(genome))
    return MACS_WEIGHT * math.log(space.count(genome)["macs"] / 1e6) + DEPTH_WEIGHT * math.log(max(1, depth))


def fitnesses() -> list[Fitness]:
    return [Ridge("ntk-ridge", Ranking((RIDGE,))), Carved("carved", Ranking(("carved",)))]
