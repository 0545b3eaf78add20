"""Time and memory to load folders of 10,000 and 100,000 JPEGs of 64×64, and to feed one epoch from them."""

import sys
import tempfile
from pathlib import Path
from typing import Any

import torch
from PIL import Image

from experiments.common import measured, parser, write_result
from lonas.data.sources import load_data

COUNTS = (10_000, 100_000)
LOAD_AND_FEED = """
import sys, torch
sys.path.insert(0, sys.argv[3])
from lonas.data.sources import load_data
from lonas.training.batches import Recipe, epoch_batches
data = load_data(sys.argv[1], sys.argv[2])
for _ in epoch_batches(data, Recipe(name="", epochs=1), 0, 0, torch.device("cpu")):
    pass
"""


def write_folder(root: Path, count: int) -> None:
    """CIFAR-10's training images enlarged, and then their mirror images."""
    train = load_data("cifar10").train
    for number in range(count):
        mirrored, row = divmod(number, len(train))
        pixels = (train.pixels[row].flip(2) if mirrored else train.pixels[row]).permute(1, 2, 0).numpy()
        (folder := root / str(int(train.labels[row]))).mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).resize((64, 64)).save(folder / f"{number}.jpg")


def timed(folder: str, code: Path, cache: str) -> dict[str, float]:
    command = [sys.executable, "-c", LOAD_AND_FEED, f"{folder}/photos", f"{folder}/{cache}", str(code)]
    first, again = measured(command), measured(command)
    return {
        "first_seconds": first.seconds,
        "cached_seconds": again.seconds,
        "peak_unpageable_mb": max(first.unpageable_mb + again.unpageable_mb),
    }


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--against", type=Path, help="a checkout of another version, to time beside this")
    given = arguments.parse_args()
    figures: dict[str, dict[str, Any]] = {}
    for count in COUNTS:
        with tempfile.TemporaryDirectory() as folder:
            write_folder(Path(folder, "photos"), count)
            figures[str(count)] = timed(folder, Path(), "data") | {"cache_mb": count * 3 * 64 * 64 / 1e6}
            if given.against:
                figures[f"{count}, by the other version"] = timed(folder, given.against, "other-data")
    write_result("folder-scaling", torch.device("cpu"), figures)


if __name__ == "__main__":
    main()
