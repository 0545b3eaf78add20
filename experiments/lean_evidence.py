"""The winners of lean searches against hand designs, chance, K_N and the Reg space, on test images.

Start it once for each core, and again to carry on. It then sums up whatever rows there are.
"""

import tempfile
import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from random import Random
from statistics import fmean
from typing import Any

import torch

import lonas
from experiments.common import parser, write_result
from experiments.plain_sgd import plain_sgd
from experiments.rows import Row, Rows, read_lines
from experiments.summaries import mean_and_error
from experiments.table_rows import DATA, designs_at, limits, read_table
from experiments.trials import CPU, Trial, data_named
from lonas.evolution.spaces import sample_distinct
from lonas.fitness.learned_fit import shipped_fit
from lonas.runtime.hardware import keep_freed_memory
from lonas.settings.fields import Settings
from lonas.spaces.base import Space
from lonas.spaces.registry import space_of

PICKS, TRAININGS = "lean-picks", "lean-trainings"
SEARCHES: dict[str, dict[str, Any]] = {
    "lean": {"space": "lean"},
    "lean by ntk": {"space": "lean", "fitness": "ntk"},
    "Reg": {"min_product": 8},
}
ARMS = ("lean", "best design", "resnet8", "random lean", "lean by ntk", "Reg")


@dataclass(frozen=True)
class Contest:
    data: str
    budget: str
    epochs: int
    arms: tuple[str, ...] = ARMS
    lifted: str | None = None
    """A limit of the budget that does not hold here."""

    @property
    def limits(self) -> dict[str, Any]:
        return {name: most for name, most in limits(self.budget).items() if name != self.lifted}

    @property
    def space(self) -> Space:
        return Settings(space="lean", **self.limits).space_for(DATA[f"{self.data}-tuning"][0])

    def best_design(self) -> str:
        """By validation accuracy in the trained table, on the longest schedule that it has for designs."""
        designs = {genome: name for name, genome in designs_at(self.budget, self.space.spec).items()}
        rows = [e for e in read_table() if e.genome in designs and e.row["data"].startswith(self.data)]
        return designs[max(rows, key=lambda each: (each.epochs, each.accuracy)).genome]

    def pick(self, arm: str, seed: int, flowers: Path) -> Row:
        if arm == "random lean":
            return {"genome": sample_distinct(self.space, 1, Random(seed))[0]}
        if arm not in SEARCHES:
            name = self.best_design() if arm == "best design" else arm
            return {"genome": designs_at(self.budget, self.space.spec)[name], "design": name}
        data = {"dataset": flowers, "image_size": 64} if self.data == "flowers" else {"dataset": self.data}
        began = time.process_time()
        with tempfile.TemporaryDirectory() as folder:
            best = lonas.search(out=folder, seed=seed, **data | self.limits | SEARCHES[arm]).best
        return {"genome": best.genome, "search_seconds": round(time.process_time() - began)}


CONTESTS = {
    "cifar10-80k": Contest("cifar10", "80k", 18),
    "cifar10-10k": Contest("cifar10", "10k", 18),
    "flowers-80k": Contest("flowers", "80k", 60),
    "cifar10-30m": Contest("cifar10", "250k", 18, arms=("lean",), lifted="max_params"),
}


def _key(contest: str, arm: str, seed: int) -> Row:
    return {
        "contest": contest,
        "arm": arm,
        "seed": seed,
        "fit": shipped_fit().name if arm == "lean" else None,
    }


def schedule_name(data: str, recipe: str, epochs: int) -> str:
    return f"{data}, {recipe}, {epochs} epochs"


def summary(contest: str) -> dict[str, Any]:
    """For each schedule and arm, over the seeds that have been trained."""
    trainings, figures = read_lines(TRAININGS), dict[str, Any]()
    for pick in read_lines(PICKS):
        if _key(contest, pick["arm"], pick["seed"]).items() <= pick.items():
            for row in trainings:
                if (row["contest"], row["network"], row["seed"]) == (contest, pick["genome"], pick["seed"]):
                    schedule = schedule_name(row["data"], row["recipe"]["name"], row["recipe"]["epochs"])
                    figures.setdefault(schedule, {}).setdefault(pick["arm"], []).append(pick | row)
    return {
        schedule: {
            arm: mean_and_error([row["accuracy"] for row in rows])
            | {name: [row.get(name) for row in rows] for name in ("accuracy", "design", "genome")}
            | {
                name: fmean(row[name] for row in rows)
                for name in ("params", "macs", "cpu_seconds", "search_seconds")
                if all(row.get(name) for row in rows)
            }
            for arm, rows in arms.items()
        }
        for schedule, arms in figures.items()
    }


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--flowers", type=Path, required=True, help="TensorFlow's flower photos")
    arguments.add_argument("--contests", nargs="*", choices=CONTESTS, default=list(CONTESTS))
    arguments.add_argument("--arms", nargs="+", choices=ARMS, default=ARMS)
    arguments.add_argument("--seeds", nargs="+", type=int, default=(0, 1, 2))
    arguments.add_argument("--recipe", default="fast", help="or plain-sgd, on the flowers at 32 pixels")
    arguments.add_argument("--epochs", type=int, help="in place of the contest's own")
    given = arguments.parse_args()
    torch.set_num_threads(1)
    keep_freed_memory()
    picks, trainings = Rows(PICKS, CPU), Rows(TRAININGS, CPU)
    for name in given.contests:
        contest, data = CONTESTS[name], data_named(CONTESTS[name].data, given.flowers)
        for seed, arm in ((seed, arm) for seed in given.seeds for arm in given.arms if arm in contest.arms):
            picks.fill(_key(name, arm, seed), partial(contest.pick, arm, seed, given.flowers))
            if not (pick := picks.find(_key(name, arm, seed))):
                continue
            trial = Trial(pick["genome"], contest.data, given.recipe, given.epochs or contest.epochs, seed)
            key, measure = (
                plain_sgd(trial, given.flowers)
                if given.recipe == "plain-sgd"
                else (trial.key(data), partial(trial.measure, data))
            )
            costs = space_of(trial.network, contest.space.spec).count(trial.network)
            trainings.fill({"contest": name, **key, **costs}, measure)
    write_result("lean-evidence", CPU, {name: summary(name) for name in CONTESTS})


if __name__ == "__main__":
    main()
