"""Costs on boards against the measured tables and real files. It also writes the model of instructions."""

import json
from collections import defaultdict
from pathlib import Path
from random import Random
from typing import Any

import numpy as np
from scipy.optimize import nnls
from sklearn.model_selection import GroupKFold

from experiments.board_tables import COLUMNS, Measured, read_measured
from experiments.common import parser, write_result
from experiments.trials import CPU
from lonas.boards.arena import arena_bytes
from lonas.boards.instructions import WEIGHTS_FILE, Weights, instructions_by, work_of
from lonas.boards.operators import CONV, DEPTHWISE, Operator
from lonas.deploy.untrained import untrained_file
from lonas.runs.export_record import About
from lonas.settings.fields import Settings
from lonas.spaces.registry import space_of
from lonas.spaces.spec import NetworkSpec

FOLDS, FILES = 8, 40
# The four recorded winners of `fit`, and four networks with strided layers throughout.
COMPARED = "w0", "w1", "w2", "hand", "g60", "g61", "g62", "g63"


def _spread(errors: list[float]) -> dict[str, float]:
    percent = 100 * np.array(errors)
    return {
        "count": len(errors),
        "median": np.median(abs(percent)),
        "lowest": percent.min(),
        "highest": percent.max(),
    }


def fitted_weights(models: list[Measured]) -> Weights:
    """For each kernel, by least squares between absolute and relative errors."""
    samples = defaultdict(list)
    for model in models:
        for operator, row in zip(model.operators, model.operator_rows, strict=True):
            kernel, work = work_of(operator)
            samples[kernel].append((work, float(row["m4_instructions"])))
    weights = {}
    for kernel, pairs in sorted(samples.items()):
        turns, counted = (
            np.array([list(work.values()) for work, _ in pairs]),
            np.array([each for _, each in pairs]),
        )
        found = nnls(turns / counted[:, None] ** 0.75, counted**0.25)[0]
        weights[kernel] = {
            loop: float(f"{each:.4g}") for loop, each in zip(pairs[0][0], found, strict=True) if each
        }
    return weights


def held_out_errors(models: list[Measured]) -> list[float]:
    """Variants of one genome are held out together. Single layers always help to fit."""
    networks, errors = [each for each in models if each.is_network], []
    families = [each.row["genome"].replace("-swish", "") for each in networks]
    for _, held in GroupKFold(FOLDS).split(networks, groups=families):
        names = {networks[at].row["model"] for at in held}
        weights = fitted_weights([each for each in models if each.row["model"] not in names])
        for network in (networks[at] for at in held):
            modelled = sum(instructions_by(weights, each) for each in network.operators)
            errors.append(modelled / float(network.row["m4_instructions"]) - 1)
    return errors


def flash_error(seed: int) -> float:
    rng = Random(seed)
    about = About(classes=[f"class {number}" for number in range(rng.randint(2, 20))], aspects=(0.667, 1.778))
    label_bytes, side = (
        len(json.dumps(about.classes, separators=(",", ":"))),
        rng.choice((16, 28, 48, 96, 128)),
    )
    spec = NetworkSpec(
        rng.choice((1, 3)),
        (side, side),
        len(about.classes),
        like_tflite=True,
        centred=seed % 4 == 0,
        label_bytes=label_bytes,
    )
    space = Settings.model_validate({"max_flash": int(20_000 * 16 ** rng.random())}).space_for(spec)
    genome = space.random_genome(rng)
    return space.cost(genome)["flash"] / len(untrained_file(genome, spec, about, "tflite")) - 1


def then_and_now(model: Measured, weights: Weights) -> dict[str, Any]:
    """The measured file's operators, and those that the same genome has today."""
    channels, height, width, classes = (
        int(model.row[name]) for name in ("channels", "height", "width", "classes")
    )
    spec = NetworkSpec(channels, (height, width), classes, like_tflite=True, centred=False)
    today = space_of(model.row["genome"], spec).operators(model.row["genome"])

    def count(operators: list[Operator]) -> float:
        return sum(instructions_by(weights, each) for each in operators if each.name != "HARD_SWISH")

    convolutions = [each for each in model.operators if each.name in (CONV, DEPTHWISE)]
    return {
        "fewer instructions, percent": 100 * (1 - count(today) / count(model.operators)),
        "share of convolutions, percent": 100 * count(convolutions) / count(model.operators),
        **{name: [arena_bytes(each, name) for each in (model.operators, today)] for name in COLUMNS},
    }


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--tables", type=Path, required=True, help="the folder of board_models.csv")
    models = read_measured(arguments.parse_args().tables)
    weights, networks = fitted_weights(models), [each for each in models if each.is_network]
    lines = (
        f" {json.dumps(kernel, ensure_ascii=False)}: {json.dumps(each)}" for kernel, each in weights.items()
    )
    WEIGHTS_FILE.write_text("{\n" + ",\n".join(lines) + "\n}\n", "utf-8")
    figures = {
        "arena": {
            name: _spread(
                [
                    arena_bytes(each.operators, name) / int(each.row[f"{column}_arena"]) - 1
                    for each in networks
                ]
            )
            for name, column in COLUMNS.items()
        },
        "instructions": _spread(held_out_errors(models)),
        "flash": _spread(list(map(flash_error, range(FILES)))),
        "then and now": {
            each.row["model"]: then_and_now(each, weights)
            for each in networks
            if each.row["model"] in COMPARED
        },
    }
    write_result("boards", CPU, figures)


if __name__ == "__main__":
    main()
