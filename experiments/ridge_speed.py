"""The seconds that `ntk-ridge` takes for a pruned genome, with its pruning, beside release 0.3."""

import json
import time
from pathlib import Path

from experiments.common import WORK, parser, write_result
from experiments.fits import BOARD, THIS_CODE, output_of
from experiments.trials import CPU

FEW, MANY = 5, 65


def seconds_for(code: Path, photos: Path, genomes: int) -> float:
    """Of a whole search that only scores its first population."""
    folder = WORK / "ridge-speed" / str(time.time_ns())
    flags = "--space", "pretrained", "--image-size", 96, "--fitness", "ntk-ridge", *BOARD
    size = "--population", genomes, "--generations", 0
    began = time.monotonic()
    output_of(code, "search", "--dataset", photos, *flags, *size, "--threads", 1, "--out", folder)
    return time.monotonic() - began


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--photos", type=Path, required=True, help="one set of photos")
    arguments.add_argument("--against", type=Path, required=True, help="a checkout of release 0.3")
    given, seconds = arguments.parse_args(), {}
    for name, code in ("0.3", given.against), ("this", THIS_CODE):
        _, few, many = (
            seconds_for(code, given.photos, each) for each in (FEW, FEW, MANY)
        )  # The first fills caches.
        seconds[name] = round((many - few) / (MANY - FEW), 3)
    print(json.dumps(seconds))
    write_result("ridge-speed", CPU, {"seconds_per_genome": seconds})


if __name__ == "__main__":
    main()
