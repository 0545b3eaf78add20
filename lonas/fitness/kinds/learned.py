"""The accuracy that a network is predicted to reach."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self

from lonas.evolution.ranking import Ranking
from lonas.evolution.state import Scores
from lonas.fitness.base import Aim, Fitness, Trial, times_each_genome
from lonas.fitness.features import architecture_features, signal_features
from lonas.fitness.learned_fit import LearnedFit, shipped_fit
from lonas.spaces.base import Space

SCREEN = 16


@dataclass(frozen=True)
class Learned(Fitness):
    fit: LearnedFit
    aim: Aim = field(default_factory=Aim)

    def accuracy(self, space: Space, genome: str, signals: Scores | None = None) -> float:
        features = architecture_features(space, genome) | signal_features(signals or {})
        return self.fit.accuracy(features, self.aim.images_for(space, genome))

    @property
    def scores(self) -> tuple[str, ...]:
        return *self.fit.signals, self.name

    def score(self, trial: Trial) -> Scores:
        signals = trial.signals(self.fit.signals)
        return signals | {self.name: self.accuracy(trial.space, trial.genome, signals)}

    def defaults(self, given: Mapping[str, Any]) -> dict[str, Any]:
        return {"draws": 1, "screen": 1 if times_each_genome(given) else SCREEN}

    def screen(self, space: Space) -> Callable[[str], float]:
        return partial(self.accuracy, space)

    def doubt(self, space: Space, genome: str) -> str | None:
        space.layers(genome)
        return self.fit.extrapolation(space, genome)

    def aimed(self, aim: Aim) -> Self:
        return replace(self, aim=aim)

    @property
    def state(self) -> dict[str, Any]:
        return {"fit": self.fit.model_dump(mode="json"), **self.aim.model_dump(mode="json")}

    def restored(self, state: Mapping[str, Any] | None) -> Self:
        if not state or not isinstance(fit := state.get("fit"), Mapping):
            raise ValueError("the fit of its learned fitness is missing")
        # Before 0.3, the model of work was a part of the fit.
        aim = Aim.model_validate({"work": fit.get("seconds", {}), **state})
        return replace(self, fit=LearnedFit.model_validate(fit), aim=aim)

    @property
    def version(self) -> str:
        return self.fit.name


def fitnesses() -> list[Fitness]:
    return [Learned("learned", Ranking(("learned",)), shipped_fit())]
