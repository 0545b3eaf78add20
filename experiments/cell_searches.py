"""Whole searches on NAS-Bench-201, judged by their winners' true accuracy, which no search sees."""

from collections.abc import Container
from dataclasses import replace
from functools import cache
from pathlib import Path
from random import Random
from statistics import fmean, geometric_mean
from typing import Any

from experiments.common import parser, write_result
from experiments.raw_scores import cached_scores, shuffled_cells
from experiments.summaries import mean_and_error, with_interval
from experiments.tables import table_of
from lonas.costs.budget import Budget
from lonas.evolution.engine import Evaluator, Evolution
from lonas.evolution.plan import Plan
from lonas.evolution.state import Candidate, SearchState
from lonas.evolution.summary import standings
from lonas.fitness.registry import fitness_named
from lonas.settings.fields import Settings
from lonas.spaces.nasbench201.space import Space201

BUDGETS = {"no budget": Budget(), "0.5M": Budget.of(max_params=500_000)}
# One draw throughout leaves no fresh draws for finalists.
_DEFAULT = Settings(finalists=0).plan
PLANS = {
    "three stages": _DEFAULT,
    "fitness only": replace(_DEFAULT, generations=40, stage_ends=(40, 40)),
    "ageing only": replace(_DEFAULT, generations=120, stage_ends=(0, 120)),
    "random search": Plan(_DEFAULT.scorings, 0, (0, 0)),
}
USUAL_PLANS = ("three stages", "random search")
PAPERS_CASE = ("ntk", "no budget")


class PreDrawn(Space201):
    """Each seed samples its own stretch of one shuffle, so that searches share cached scores."""

    def __init__(self, budget: Budget, drawn: tuple[str, ...]) -> None:
        super().__init__(budget=budget)
        self.drawn = drawn

    def sample(self, rng: Random, seen: Container[str]) -> str | None:
        return next((cell for cell in self.drawn if cell not in seen), None) or super().sample(rng, seen)


@cache
def _shuffled_within(budget: Budget) -> tuple[str, ...]:
    space = Space201(budget=budget)
    return tuple(cell for cell in shuffled_cells() if space.excess(cell) == 0)


def winner(budget: Budget, fitness: str, plan: Plan, seed: int, evaluate: Evaluator) -> Candidate:
    space = PreDrawn(budget, drawn=_shuffled_within(budget)[seed * plan.scorings :][: plan.scorings])
    state = Evolution(space, evaluate, fitness_named(fitness).ranking, plan, seed).run(SearchState())
    assert len(state.history) == _DEFAULT.scorings
    return standings(state, fitness_named(fitness).ranking)[0]


def without_search(
    accuracies: dict[str, float], params: dict[str, float], budget: Budget
) -> dict[str, float]:
    within = [cell for cell in accuracies if params[cell] <= budget.limits.get("max_params", params[cell])]
    most = max(params[cell] for cell in within)
    return {
        "random cell": fmean(accuracies[cell] for cell in within),
        "largest cell": fmean(accuracies[cell] for cell in within if params[cell] == most),
        "best cell": max(accuracies[cell] for cell in within),
    }


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--tables", type=Path, required=True)
    arguments.add_argument("--seeds", type=int, default=10)
    arguments.add_argument("--workers", type=int, default=1)
    arguments.add_argument("--all-plans", action="store_true", help="compare the stages in every case")
    given = arguments.parse_args()
    scores = table_of(given.tables, "nasbench201").scores
    figures: dict[str, Any] = {"seeds": given.seeds, "scorings": _DEFAULT.scorings}
    with cached_scores("nasbench201", given.device, given.workers, fitness_named("blend").scores) as evaluate:
        for title, budget in BUDGETS.items():
            figures[title] = without_search(scores["cifar10_test"], scores["params"], budget)
            for fitness in ("ntk", "blend"):
                for name in PLANS if given.all_plans or (fitness, title) == PAPERS_CASE else USUAL_PLANS:
                    winners = [
                        winner(budget, fitness, PLANS[name], seed, evaluate) for seed in range(given.seeds)
                    ]
                    accuracies = [scores["cifar10_test"][each.genome] for each in winners]
                    figures[title][f"{fitness}, {name}"] = {
                        **with_interval(fmean, accuracies),
                        "standard_error": mean_and_error(accuracies)["standard_error"],
                        "params": fmean(each.params for each in winners),
                        "ntk_condition": geometric_mean((e.scores or {})["ntk_condition"] for e in winners),
                        "different_winners": len({each.genome for each in winners}),
                    }
    write_result("cell-searches", given.device, figures)


if __name__ == "__main__":
    main()
