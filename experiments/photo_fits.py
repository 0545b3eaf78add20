"""`lonas fit` on four small sets of photos, beside another version of lonas. Run it again to carry on."""

import json
import os
import subprocess
import sys
import tempfile
from collections import defaultdict
from functools import partial
from pathlib import Path
from typing import Any

from experiments.common import parser, write_result
from experiments.near_copies import SETS
from experiments.rows import Row, Rows, read_lines
from experiments.trials import CPU

ROWS = "photo-fit-runs"
LIMITS = "--max-flash", "150KiB", "--max-ram", "88KiB"
REPORTED = "genome", "image_size", "epochs", "test_accuracy", "exported_accuracy", "flash", "ram", "seconds"


def fitted(code: Path, photos: Path, *flags: object) -> Row:
    with tempfile.TemporaryDirectory() as folder:
        command = [
            sys.executable,
            "-P",
            "-m",
            "lonas",
            "fit",
            photos,
            *LIMITS,
            *flags,
            "--out",
            folder,
            "--json",
        ]
        output = subprocess.check_output(list(map(str, command)), env=os.environ | {"PYTHONPATH": str(code)})
    return {name: json.loads(output)[name] for name in REPORTED}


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
    arguments.add_argument("--against", type=Path, help="a checkout of release 0.2")
    arguments.add_argument("--data", nargs="*", choices=SETS, default=SETS)
    arguments.add_argument("--time", default="10m")
    arguments.add_argument("--seeds", type=int, default=2)
    given, rows = arguments.parse_args(), Rows(ROWS, CPU)
    arms = {"fit": (Path(__file__).parents[1], "--target", "cortex-m4")} | (
        {"0.2": (given.against,)} if given.against else {}
    )
    for seed in range(given.seeds):
        for name in given.data:
            for arm, (code, *flags) in arms.items():
                run = partial(fitted, code, given.photos / name, *flags, "--time", given.time, "--seed", seed)
                rows.fill({"data": name, "time": given.time, "arm": arm, "seed": seed}, run)
    write_result("photo-fits", CPU, summary())


if __name__ == "__main__":
    main()
