"""The control: a number that depends on the genome's text alone."""

from random import Random

from lonas.evolution.ranking import Ranking
from lonas.evolution.state import Scores
from lonas.fitness.base import Fitness, Trial
from lonas.runtime.seeds import derive_seed


class Chance(Fitness):
    def score(self, trial: Trial) -> Scores:
        return {self.name: Random(derive_seed(self.name, trial.seed, trial.genome)).random()}


def fitnesses() -> list[Fitness]:
    return [Chance("random", Ranking(("random",)))]
