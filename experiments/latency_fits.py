"""Whole fits of the four sets of photos within limits, beside other ways. Start it once for each core."""

from functools import partial
from itertools import product
from pathlib import Path

from experiments.common import parser
from experiments.fits import LIMITS, THIS_CODE, fitted
from experiments.near_copies import SETS
from experiments.rows import Row, Rows
from experiments.trials import CPU

ROWS = "latency-fits"
REPORTED = "genome", "image_size", "epochs", "exported_accuracy", "instructions", "flash", "ram", "seconds"
ARMS = "fit", "0.3"


def measure(code: Path, photos: Path, limit: str, arm: str, time: str, seed: int) -> Row:
    flags = [f"--{name.replace('_', '-')}={each}" for name, each in LIMITS[limit].items()]
    figures = fitted(code, photos, f"{limit} {arm}", time, seed, "--target=cortex-m4", *flags)
    return {name: figures.get(name) for name in REPORTED}


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--photos", type=Path, required=True, help=f"a folder with {', '.join(SETS)}")
    arguments.add_argument("--against", type=Path, help="a checkout of release 0.3, for its arm")
    arguments.add_argument("--limits", nargs="*", choices=LIMITS, default=LIMITS)
    arguments.add_argument("--arms", nargs="*", choices=ARMS, default=ARMS)
    arguments.add_argument("--time", default="90s")
    arguments.add_argument("--seeds", type=int, default=2)
    given, rows = arguments.parse_args(), Rows(ROWS, CPU)
    if "0.3" in given.arms and not given.against:
        arguments.error("The arm 0.3 needs --against.")
    for seed, limit, name, arm in product(range(given.seeds), given.limits, SETS, given.arms):
        code = given.against if arm == "0.3" else THIS_CODE
        key = {"data": name, "limit": limit, "time": given.time, "arm": arm, "seed": seed}
        rows.fill(key, partial(measure, code, given.photos / name, limit, arm, given.time, seed))


if __name__ == "__main__":
    main()
