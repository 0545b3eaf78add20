"""Compare blends on NAS-Bench-201 validation accuracy, by searches among the cached cells."""

from collections.abc import Container
from functools import cache
from pathlib import Path
from random import Random

from experiments.common import parser, write_result
from experiments.raw_scores import SAMPLE, read_cache, shuffled_cells
from experiments.signals import merits_of, pool_of
from experiments.summaries import mean_and_error, tau
from experiments.tables import table_of
from lonas.budget import Budget
from lonas.evolution.engine import Evolution
from lonas.evolution.ranking import Ranking
from lonas.evolution.state import SearchState
from lonas.evolution.summary import standings
from lonas.settings.fields import Settings
from lonas.spaces.nasbench201.cell import Cell201
from lonas.spaces.nasbench201.space import Space201

SEEDS = range(100, 125)
BLENDS = (
    "naswot swap expressivity progressivity params",
    "naswot swap progressivity params",
    "naswot progressivity params",
    "swap progressivity params",
    "progressivity params",
    "naswot expressivity params",
)


@cache
def _neighbours(cell: str) -> list[str]:
    return list(map(str, Cell201.parse(cell).neighbours()))


class CachedCells:
    """Starts from the choosing cells, and never visits those that judge the blend."""

    def __init__(self, known: Container[str], budget: Budget) -> None:
        space, cells = Space201(), shuffled_cells()
        self.cost = space.cost
        usable = cells[:SAMPLE] + cells[2 * SAMPLE :]
        self._allowed = {cell for cell in usable if cell in known and budget.allows(space.cost(cell))}
        self._first = [cell for cell in cells[:SAMPLE] if cell in self._allowed]

    def sample(self, rng: Random, seen: Container[str]) -> str | None:
        return rng.choice([cell for cell in self._first if cell not in seen])

    def mutate(self, genome: str, rng: Random, seen: Container[str]) -> str | None:
        children = [cell for cell in _neighbours(genome) if cell in self._allowed and cell not in seen]
        return rng.choice(children) if children else None


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--tables", type=Path, required=True)
    given = arguments.parse_args()
    accuracy = table_of(given.tables, "nasbench201").scores["cifar10_valid"]
    # Searches cache only the signals of their own fitness.
    known = {cell: got for cell, got in read_cache().items() if isinstance(got, str) or "naswot" in got}
    pool, plan = pool_of("nasbench201", shuffled_cells()[:SAMPLE], given.device), Settings().plan
    spaces = {
        "no budget": CachedCells(known, Budget()),
        "0.5M": CachedCells(known, Budget.of(max_params=500_000)),
    }

    def found(space: CachedCells, ranking: Ranking, seed: int) -> float:
        search = Evolution(space, lambda cells: [(cell, known[cell]) for cell in cells], ranking, plan, seed)
        return accuracy[standings(search.run(SearchState()), ranking)[0].genome]

    figures = {}
    for blend in BLENDS:
        ranking = Ranking(tuple(blend.split()), guard="ntk_condition")
        figures[blend] = {
            "tau": tau(merits_of(ranking, pool), [accuracy[each.genome] for each in pool]),
            **{
                name: mean_and_error([found(each, ranking, n) for n in SEEDS])
                for name, each in spaces.items()
            },
        }
    write_result("blend-choice", given.device, {"seeds": len(SEEDS), "cached": len(known), **figures})


if __name__ == "__main__":
    main()
