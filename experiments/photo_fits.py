"""`lonas fit` on small sets of photos, beside an earlier release. Start it once for each core."""

from functools import partial
from itertools import product
from pathlib import Path

from experiments.common import parser
from experiments.fits import BOARD, THIS_CODE, fitted
from experiments.near_copies import SETS
from experiments.rows import Row, Rows
from experiments.trials import CPU
from lonas.network.origin import EXAMPLE_TEACHER

REPORTED = "genome", "image_size", "epochs", "test_accuracy", "exported_accuracy", "flash", "ram", "seconds"
# Further images of each set, beside its folder. Their labels are not read.
UNLABELLED = {"clothing-50": "clothing-more", "flowers-60": "../flowers/train"}
ARMS = "fit", "0.3", "scratch", "teacher", "unlabelled", "teacher, unlabelled"


def measure(arm: str, code: Path, photos: Path, time: str, seed: int) -> Row:
    flags = [*BOARD] + ["--space", "lean"] * (arm == "scratch")
    flags += ["--teacher", EXAMPLE_TEACHER] * ("teacher" in arm)
    if "unlabelled" in arm:
        flags += "--unlabelled", str(photos.parent / UNLABELLED[photos.name])
    figures = fitted(code, photos, arm, time, seed, *flags)
    return {name: figures.get(name) for name in REPORTED}


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--photos", type=Path, required=True, help=f"a folder with {', '.join(SETS)}")
    arguments.add_argument("--against", type=Path, help="a checkout of release 0.3, for its arm")
    arguments.add_argument("--data", nargs="*", choices=SETS, default=SETS)
    arguments.add_argument("--arms", nargs="*", choices=ARMS, default=("fit", "0.3"))
    arguments.add_argument("--time", default="90s")
    arguments.add_argument("--seeds", type=int, default=2)
    given, rows = arguments.parse_args(), Rows("photo-fits", CPU)
    if "0.3" in given.arms and not given.against:
        arguments.error("The arm 0.3 needs --against.")
    for seed, name, arm in product(range(given.seeds), given.data, given.arms):
        code = given.against if arm == "0.3" else THIS_CODE
        key = {"data": name, "time": given.time, "arm": arm, "seed": seed}
        rows.fill(key, partial(measure, arm, code, given.photos / name, given.time, seed))


if __name__ == "__main__":
    main()
