"""Train small networks by `fast`, and record their costs, signals and validation accuracy, a row each.

Start it once for each core, and again to carry on. With no genomes, it trains the hand designs and random
lean and Reg genomes at four budgets.
"""

from contextlib import suppress
from functools import partial
from pathlib import Path
from random import Random

import torch

from experiments.common import parser
from experiments.rows import Row, Rows
from experiments.trials import CPU, TUNING_SHARES, Trial, data_named
from lonas.api.loading import network_spec
from lonas.api.scorer import Scorer, Scoring, ScoringJob
from lonas.data.dataset import ImageData
from lonas.errors import LonasError
from lonas.evolution.spaces import sample_distinct
from lonas.hardware import keep_freed_memory
from lonas.seeds import derive_seed
from lonas.signals import SIGNALS
from lonas.spaces.registry import space_of
from lonas.spaces.spec import NetworkSpec
from lonas.store.settings import Settings

# The most parameters and MACs, and how many lean and Reg genomes are drawn there.
BUDGETS = (("10k", "2M", 30, 0), ("25k", "5M", 14, 10), ("80k", "12.5M", 8, 5), ("250k", "30M", 4, 2))
SHORT_EPOCHS = 4


def first_round(spec: NetworkSpec) -> list[str]:
    """The cheapest budget first, each in a shuffled order."""
    genomes = []
    for params, macs, lean, reg in BUDGETS:
        drawn = []
        for rules, count in (({"space": "lean"}, lean), ({"min_product": 8}, reg)):
            space = Settings.model_validate(rules | {"max_params": params, "max_macs": macs}).space_for(spec)
            for name in space.designs:
                with suppress(LonasError):
                    drawn.append(space.parse(name))
            drawn += sample_distinct(space, count, Random(derive_seed("table", space.name, params)))
        genomes += Random(0).sample(drawn, len(drawn))
    return genomes


def measure(trial: Trial, data: ImageData, job: ScoringJob) -> Row:
    signals = job.averaged(Scorer(job, CPU)(Scoring(trial.network, range(job.settings.draws))))
    costs = space_of(trial.network, job.spec).cost(trial.network)
    return {**costs, "signals": signals, **trial.measure(data)}


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("genomes", nargs="*")
    arguments.add_argument("--flowers", type=Path, required=True, help="TensorFlow's flower photos")
    arguments.add_argument("--data", choices=TUNING_SHARES, default="cifar10-tuning")
    arguments.add_argument("--epochs", type=int, default=SHORT_EPOCHS)
    arguments.add_argument("--seed", type=int, default=0)
    given = arguments.parse_args()
    torch.set_num_threads(1)
    keep_freed_memory()
    data, settings, rows = (
        data_named(given.data, given.flowers),
        Settings(finalists=0),
        Rows("trained-table", CPU),
    )
    spec, job = network_spec(data, settings), ScoringJob.create(settings, data, signals=tuple(SIGNALS))
    for text in given.genomes or first_round(spec):
        trial = Trial(space_of(text, spec).parse(text), given.data, "fast", given.epochs, given.seed)
        rows.fill(trial.key(data), partial(measure, trial, data, job))


if __name__ == "__main__":
    main()
