"""`lonas fit` on small sets of photos, beside release 0.2 and a plain timm loop. Run it again to carry on."""

import json
import os
import subprocess
import sys
import tempfile
from collections import defaultdict
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

from experiments.common import parser, write_result
from experiments.near_copies import SETS
from experiments.rows import Row, Rows, read_lines
from experiments.trials import CPU
from lonas.counts import parse_duration

ROWS, THIS_CODE = "photo-fit-runs", Path(__file__).parents[1]
ALL_FLOWERS = "flowers"
REPORTED = "genome", "image_size", "epochs", "test_accuracy", "exported_accuracy", "flash", "ram", "seconds"
RAM, TARGET = ("--max-ram", "88KiB"), ("--target", "cortex-m4")
FLAGS = {
    "fit": ("--max-flash", "150KiB", *RAM, *TARGET),
    "fit, 50 KiB": ("--max-flash", "50KiB", *RAM, *TARGET),
    "0.2": ("--max-flash", "150KiB", *RAM),
    "fit, no limits": (),
}
ARMS = *FLAGS, "timm"


def figures_from(code: Path, *arguments: object) -> Row:
    command = [sys.executable, "-P", "-m", *map(str, arguments)]
    figures = json.loads(subprocess.check_output(command, env=os.environ | {"PYTHONPATH": str(code)}))
    return {name: figures.get(name) for name in REPORTED}


def measure(arm: str, code: Path, photos: Path, time: str, seed: int) -> Row:
    if arm == "timm":
        return figures_from(
            code, "experiments.plain_timm", photos, "--seconds", parse_duration(time), "--seed", seed
        )
    with tempfile.TemporaryDirectory() as folder:
        flags = *FLAGS[arm], "--time", time, "--seed", seed, "--out", folder, "--json"
        return figures_from(code, "lonas", "fit", photos, *flags)


def summary() -> dict[str, Any]:
    arms = defaultdict(list)
    for row in read_lines(ROWS):
        arms[f"{row['data']}, {row['time']}, {row['arm']}"].append(row)
    return {
        arm: {name: [row[name] for row in rows] for name in REPORTED[1:]}
        for arm, rows in sorted(arms.items())
    }


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--photos", type=Path, required=True, help=f"a folder with {', '.join(SETS)}")
    arguments.add_argument("--flowers", type=Path, help="TensorFlow's flower photos, for --data flowers")
    arguments.add_argument("--against", type=Path, help="a checkout of release 0.2, for its arm")
    arguments.add_argument("--data", nargs="*", choices=(*SETS, ALL_FLOWERS), default=SETS)
    arguments.add_argument("--arms", nargs="*", choices=ARMS, default=("fit", "0.2"))
    arguments.add_argument("--time", default="10m")
    arguments.add_argument("--seeds", type=int, default=2)
    given, rows = arguments.parse_args(), Rows(ROWS, CPU)
    if ("0.2" in given.arms and not given.against) or (ALL_FLOWERS in given.data and not given.flowers):
        arguments.error("The arm 0.2 needs --against, and the data flowers needs --flowers.")
    for seed, name, arm in product(range(given.seeds), given.data, given.arms):
        photos = given.flowers if name == ALL_FLOWERS else given.photos / name
        run = partial(measure, arm, given.against if arm == "0.2" else THIS_CODE, photos, given.time, seed)
        rows.fill({"data": name, "time": given.time, "arm": arm, "seed": seed}, run)
    write_result("photo-fits", CPU, summary())


if __name__ == "__main__":
    main()
