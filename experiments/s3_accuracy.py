"""What avoiding the ESP32-S3's faulty shapes costs a fit, beside a checkout that does not."""

import tempfile
from functools import partial
from itertools import product
from pathlib import Path

from experiments.common import parser
from experiments.near_copies import SETS
from experiments.photo_fits import THIS_CODE, figures_from
from experiments.rows import Row, Rows
from experiments.trials import CPU

FLAGS = "--target", "esp32-s3", "--max-flash", "150KiB", "--max-ram", "160KiB", "--json"


def measure(code: Path, photos: Path, time: str, seed: int) -> Row:
    with tempfile.TemporaryDirectory() as folder:
        return figures_from(
            code, "lonas", "fit", photos, *FLAGS, "--time", time, "--seed", seed, "--out", folder
        )


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--photos", type=Path, required=True, help=f"a folder with {', '.join(SETS)}")
    arguments.add_argument("--against", type=Path, required=True, help="a checkout of release 0.3")
    arguments.add_argument("--time", default="90s")
    arguments.add_argument("--seeds", type=int, default=1)
    given, rows = arguments.parse_args(), Rows("s3-accuracy", CPU)
    for seed, name, (arm, code) in product(
        range(given.seeds), SETS, {"fit": THIS_CODE, "0.3": given.against}.items()
    ):
        key = {"data": name, "time": given.time, "arm": arm, "seed": seed}
        rows.fill(key, partial(measure, code, given.photos / name, given.time, seed))


if __name__ == "__main__":
    main()
