"""The LoNAS paper's fitness, the blend, and each signal or cost alone."""

from lonas.costs.kinds import COSTS
from lonas.evolution.ranking import Ranking
from lonas.fitness.base import Fitness
from lonas.scoring.catalogue import K_N, SIGNALS


def fitnesses() -> list[Fitness]:
    return [
        Fitness("ntk", Ranking((K_N,))),
        Fitness("blend", Ranking(("swap", "progressivity", "params"), guard=K_N)),
        *(Fitness(name, Ranking((name,))) for name in (*SIGNALS, *COSTS) if name != K_N),
    ]
