"""`ntk-ridge` with a prior on structure, which compares networks across spaces and image sizes."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self

from lonas.evolution.ranking import Ranking
from lonas.evolution.state import Scores
from lonas.fitness.base import Aim, Fitness, Trial, times_each_genome
from lonas.fitness.kinds.ridge import Ridge
from lonas.fitness.prior import Prior, kernel_gain, prior_features, shipped_prior
from lonas.scoring.catalogue import RIDGE
from lonas.spaces.base import Space

SCORE, SCREEN = "ntk_prior", 16


@dataclass(frozen=True)
class RidgeWithPrior(Ridge):
    prior: Prior
    aim: Aim = field(default_factory=Aim)

    def _prior_odds(self, space: Space, genome: str) -> float:
        return self.prior.log_odds(
            space.name, prior_features(space, genome, self.aim.images_for(space, genome))
        )

    @property
    def scores(self) -> tuple[str, ...]:
        return RIDGE, SCORE

    def score(self, trial: Trial) -> Scores:
        signals = trial.signals([RIDGE])
        evidence = self.prior.kernel_weight * kernel_gain(trial.space, signals[RIDGE])
        return signals | {SCORE: self._prior_odds(trial.space, trial.genome) + evidence}

    def defaults(self, given: Mapping[str, Any]) -> dict[str, Any]:
        return super().defaults(given) | {"screen": 1 if times_each_genome(given) else SCREEN}

    def screen(self, space: Space) -> Callable[[str], float]:
        return partial(self._prior_odds, space)

    def doubt(self, space: Space, genome: str) -> None:
        self._prior_odds(space, genome)

    def aimed(self, aim: Aim) -> Self:
        return replace(self, aim=aim)

    @property
    def state(self) -> dict[str, Any]:
        return {"prior": self.prior.model_dump(mode="json"), **self.aim.model_dump(mode="json")}

    def restored(self, state: Mapping[str, Any] | None) -> Self:
        if not state or "prior" not in state:
            raise ValueError("the prior of its fitness is missing")
        return replace(self, prior=Prior.model_validate(state["prior"]), aim=Aim.model_validate(state))


def fitnesses() -> list[Fitness]:
    return [RidgeWithPrior("ntk-prior", Ranking((SCORE,)), shipped_prior())]
