"""Whole fits of the four sets of photos within limits, beside other ways. Start it once for each core."""

from functools import partial
from itertools import product
from pathlib import Path
from statistics import fmean

import torch

from experiments.common import parser
from experiments.fits import LIMITS, THIS_CODE, fitted
from experiments.latency_table import ROWS as TABLE
from experiments.latency_table import SECONDS, data_at, space_for, trained
from experiments.near_copies import SETS
from experiments.rows import Row, Rows, read_lines
from experiments.trials import CPU

ROWS, TRANSFERS = "latency-fits", "latency-transfers"
REPORTED = "genome", "image_size", "epochs", "exported_accuracy", "instructions", "flash", "ram", "seconds"
# The last is about two thirds of the latency of release 0.3's networks within that flash and RAM.
FIT_LIMITS = LIMITS | {"150 KiB, 300 ms": LIMITS["150 KiB"] | {"max_latency": "300"}}
# These arms fix the space and the longer side, for each limit on latency in turn.
HINDSIGHT = {
    "smaller": ("pretrained", (48, 64, 96)),
    "larger": ("pretrained", (64, 96, 128)),
    "lean": ("lean", (32, 48, 64)),
}
ARMS = "fit", "0.3", "fixed", "pareto", *HINDSIGHT
# The signs have too few validation images, and too few mistakes, to tell designs apart.
JUDGES = [each for each in SETS if each != "signs-20"]


def _transferred(photos: Path, limit: str, design: Row) -> float:
    """The validation accuracy of a design of the table on a set, to whose images it is scaled."""
    if design["data"] == photos.name:
        return design["accuracy"]
    genome = space_for(data_at(photos, design["side"]), design["space"], limit).resized(design["genome"])
    key = {"data": photos.name, "limit": limit, "genome": genome, "seconds": SECONDS, "seed": 0}
    return Rows(TRANSFERS, CPU).value(key, partial(trained, photos, key, design | key))["accuracy"]


def fixed_design(photos: Path, limit: str) -> Row:
    """Of each other set's best design in the table, the one that does best on those sets together."""
    others = [each for each in JUDGES if each != photos.name]
    table = [row for row in read_lines(TABLE) if (row["limit"], row["seconds"]) == (limit, SECONDS)]
    best = [
        max((row for row in table if row["data"] == each), key=lambda row: row["accuracy"]) for each in others
    ]
    return max(
        best, key=lambda design: fmean(_transferred(photos.parent / each, limit, design) for each in others)
    )


def _fixing(photos: Path, space: str, side: int) -> list[str]:
    return [f"--space={space}", "--image-size={}x{}".format(*data_at(photos, side).image_size)]


def measure(code: Path, photos: Path, limit: str, arm: str, time: str, seed: int) -> Row:
    flags, module = (
        [f"--{name.replace('_', '-')}={each}" for name, each in FIT_LIMITS[limit].items()],
        ["lonas"],
    )
    if arm == "fixed":
        design = fixed_design(photos, limit)
        flags += _fixing(photos, design["space"], design["side"])
        module = ["experiments.fixed_design", design["genome"]]
    elif arm in HINDSIGHT:
        space, sides = HINDSIGHT[arm]
        flags += _fixing(photos, space, sides[[*LIMITS].index(limit)])
    flags += ["--pareto"] * (arm == "pareto")
    figures = fitted(code, photos, f"{limit} {arm}", time, seed, "--target=cortex-m4", *flags, module=module)
    front = [{name: each[name] for name in REPORTED} for each in figures.get("front", ())]
    return {name: figures[name] for name in REPORTED} | ({"front": front} if front else {})


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--photos", type=Path, required=True, help=f"a folder with {', '.join(SETS)}")
    arguments.add_argument("--against", type=Path, help="a checkout of release 0.3, for its arm")
    arguments.add_argument("--limits", nargs="*", choices=FIT_LIMITS, default=[*LIMITS][:3])
    arguments.add_argument("--arms", nargs="*", choices=ARMS, default=("fit", "0.3"))
    arguments.add_argument("--time", default="90s")
    arguments.add_argument("--seeds", type=int, default=2)
    given, rows = arguments.parse_args(), Rows(ROWS, CPU)
    if "0.3" in given.arms and not given.against:
        arguments.error("The arm 0.3 needs --against.")
    torch.set_num_threads(1)
    for seed, limit, name, arm in product(range(given.seeds), given.limits, SETS, given.arms):
        code = given.against if arm == "0.3" else THIS_CODE
        key = {"data": name, "limit": limit, "time": given.time, "arm": arm, "seed": seed}
        rows.fill(key, partial(measure, code, given.photos / name, limit, arm, given.time, seed))


if __name__ == "__main__":
    main()
