"""Train small networks by `fast`, and record their costs, signals and validation accuracy, a row each.

Start it once for each core, and again to carry on. It trains, at each budget:

    drawn    the hand designs, and random lean and Reg genomes
    liked    the winners of searches by the present fit; refit with experiments.learned_fit between rounds
    better   the better ones of every kind so far, again: give other --epochs, --seed or --data
"""

import tempfile
from collections import Counter
from dataclasses import replace
from functools import partial
from pathlib import Path
from random import Random
from typing import Any

import torch

import lonas
from experiments.common import parser
from experiments.rows import Row, Rows
from experiments.table_rows import (
    BUDGETS,
    CIFAR,
    DATA,
    FLOWERS,
    SHORT_EPOCHS,
    TABLE,
    designs_at,
    limits,
    read_table,
)
from experiments.trials import CPU, Trial, data_named
from lonas.data.dataset import ImageData
from lonas.evolution.ranking import Ranking
from lonas.evolution.spaces import sample_distinct
from lonas.fitness.base import Fitness
from lonas.fitness.learned_fit import shipped_fit
from lonas.runtime.hardware import keep_freed_memory
from lonas.runtime.seeds import derive_seed
from lonas.scoring.catalogue import SIGNALS
from lonas.searching.scorer import Scorer, Scoring, ScoringJob
from lonas.settings.fields import Settings
from lonas.spaces.lean.genome import as_text, parse_blocks
from lonas.spaces.registry import space_of
from lonas.spaces.spec import NetworkSpec

# How many lean and Reg genomes are drawn.
DRAWN = {"10k": (30, 0), "25k": (14, 13), "80k": (8, 2), "250k": (4, 2)}
RULES: tuple[dict[str, Any], ...] = ({"space": "lean", "depth": (3, 12)}, {"min_product": 8})
# Short searches differ more from each other than long ones would.
SHORT_SEARCH: dict[str, Any] = {"population": 12, "generations": 20, "screen": 32, "draws": 1, "finalists": 0}


def drawn(budget: str, spec: NetworkSpec) -> list[str]:
    genomes = list(designs_at(budget, spec).values())
    for rules, count in zip(RULES, DRAWN[budget], strict=True):
        space = Settings.model_validate(rules | limits(budget)).space_for(spec)
        genomes += sample_distinct(space, count, Random(derive_seed("table", space.name, budget)))
    return Random(0).sample(genomes, len(genomes))


def liked(budget: str, number: int, flowers: Path | None) -> str:
    seed = derive_seed(shipped_fit().name, budget, number) % 2**31
    data = {"dataset": flowers, "image_size": 64} if flowers else {"dataset": "cifar10"}
    with tempfile.TemporaryDirectory() as folder:
        found = lonas.search(out=folder, space="lean", seed=seed, **data | limits(budget) | SHORT_SEARCH)
    return found.best.genome


def _kind(genome: str) -> str:
    if space_of(genome).name != "lean":
        return "Reg"
    return Counter(block.kind for block in parse_blocks(genome)[1:]).most_common(1)[0][0]


def better(budget: str) -> list[str]:
    """The best of each kind, then the second best of each, and so on."""
    contest = f"cifar10, {budget}, {SHORT_EPOCHS} epochs"
    rows = [each for each in read_table() if each.contest == contest and each.row["seed"] == 0]
    ranked = [each.genome for each in sorted(rows, key=lambda each: -each.accuracy)]
    kinds = list(map(_kind, ranked))
    return [ranked[at] for at in sorted(range(len(ranked)), key=lambda at: kinds[:at].count(kinds[at]))]


def for_flowers(genomes: list[str], budget: str) -> list[str]:
    """Those whose stem can take a stride, for images of twice the side."""
    space = Settings(space="lean", **limits(budget)).space_for(DATA[FLOWERS][0])
    lean = [parse_blocks(genome) for genome in genomes if _kind(genome) != "Reg"]
    return [
        space.resized(as_text((replace(stem, stride=True), *rest))) for stem, *rest in lean if not stem.stride
    ]


def measure(trial: Trial, data: ImageData, job: ScoringJob) -> Row:
    signals = job.averaged(Scorer(job, CPU)(Scoring(trial.network, range(job.settings.draws))))
    costs = space_of(trial.network, job.spec).cost(trial.network)
    return {**costs, "signals": signals, **trial.measure(data)}


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("which", nargs="+", help="drawn, liked, better, genomes, or designs' names")
    arguments.add_argument("--flowers", type=Path, required=True, help="TensorFlow's flower photos")
    arguments.add_argument("--budgets", nargs="+", choices=BUDGETS, default=list(BUDGETS))
    arguments.add_argument("--count", type=int, help="at each budget")
    arguments.add_argument("--data", choices=DATA, default=CIFAR)
    arguments.add_argument("--epochs", type=int, default=SHORT_EPOCHS)
    arguments.add_argument("--seed", type=int, default=0)
    given = arguments.parse_args()
    torch.set_num_threads(1)
    keep_freed_memory()
    data, spec, rows = data_named(given.data, given.flowers), DATA[given.data][0], Rows(TABLE, CPU)
    job = ScoringJob.create(Settings(finalists=0), data, Fitness("signals", Ranking(tuple(SIGNALS))))
    flowers = given.flowers if given.data == FLOWERS else None
    for budget in given.budgets:
        match given.which:
            case ["drawn"]:
                genomes = drawn(budget, spec)[: given.count]
            case ["liked"]:
                genomes = [liked(budget, number, flowers) for number in range(given.count or 4)]
            case ["better"]:
                ranked = better(budget)
                genomes = (for_flowers(ranked, budget) if flowers else ranked)[: given.count or 8]
            case _:
                designs = designs_at(budget, spec)
                genomes = [designs.get(text) or space_of(text, spec).parse(text) for text in given.which]
        for genome in genomes:
            trial = Trial(genome, given.data, "fast", given.epochs, given.seed)
            rows.fill(trial.key(data), partial(measure, trial, data, job))


if __name__ == "__main__":
    main()
