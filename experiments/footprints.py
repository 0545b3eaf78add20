"""The estimates of flash and RAM, against real int8 files and TFLite Micro's arena.

It fits the estimates' weights on some lean genomes, for spaces/footprint.py, and measures the errors of the
weights that are there now on 30 others.
"""

from random import Random
from typing import Any

import numpy as np
from scipy.optimize import nnls

from experiments.common import parser, write_result
from experiments.trials import CPU
from lonas.deploy.rehearsal import untrained_footprint
from lonas.runs.export_record import About
from lonas.settings.fields import Settings
from lonas.spaces.footprint import BYTES, counts_of
from lonas.spaces.spec import NetworkSpec

FITTED, TESTED = 60, 30


def specimen(seed: int) -> dict[str, Any]:
    rng = Random(seed)
    spec = NetworkSpec(
        rng.choice((1, 3, 3)), (rng.choice((16, 28, 32, 48, 64, 96, 128)),) * 2, rng.randint(2, 20)
    )
    space = Settings(max_flash=int(30_000 * 16 ** rng.random())).space_for(spec)  # type: ignore[call-arg]
    genome = space.sample(rng, ())
    assert genome
    about = About(classes=[f"class {number}" for number in range(spec.num_classes)])
    return {
        "counts": counts_of(space.layers(genome), spec),
        "estimated": space.footprint(genome),
        "true": untrained_footprint(genome, spec, about, "tflite"),
    }


def main() -> None:
    parser(__doc__).parse_args()
    specimens = list(map(specimen, range(FITTED + TESTED)))
    figures = {}
    for cost, weights in BYTES.items():
        shares = np.array(
            [[each["counts"][name] / each["true"][cost] for name in weights] for each in specimens]
        )
        fitted = nnls(shares[:FITTED] / shares.mean(0), np.ones(FITTED))[0] / shares.mean(0)
        errors = np.array(
            [100 * (each["estimated"][cost] / each["true"][cost] - 1) for each in specimens[FITTED:]]
        )
        figures[cost] = {
            "fitted_weights": dict(zip(weights, fitted, strict=True)),
            "bytes": [
                min(each["true"][cost] for each in specimens[FITTED:]),
                max(each["true"][cost] for each in specimens[FITTED:]),
            ],
            "error_percent": {
                "median_size": np.median(abs(errors)),
                "mean_size": abs(errors).mean(),
                "lowest": errors.min(),
                "highest": errors.max(),
            },
        }
    write_result("footprints", CPU, figures)


if __name__ == "__main__":
    main()
