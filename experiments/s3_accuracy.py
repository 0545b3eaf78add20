"""What avoiding the ESP32-S3's faulty shapes costs a fit, beside a checkout that does not."""

from functools import partial
from itertools import product
from pathlib import Path

from experiments.common import parser
from experiments.fits import THIS_CODE, fitted
from experiments.near_copies import SETS
from experiments.rows import Rows
from experiments.trials import CPU

FLAGS = "--target", "esp32-s3", "--max-flash", "150KiB", "--max-ram", "160KiB"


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
        rows.fill(key, partial(fitted, code, given.photos / name, f"s3-{arm}", given.time, seed, *FLAGS))


if __name__ == "__main__":
    main()
