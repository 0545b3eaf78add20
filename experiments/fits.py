"""Whole commands of this code or of an earlier release, as a user would run them."""

import json
import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from experiments.common import WORK
from experiments.rows import Row

THIS_CODE = Path(__file__).parents[1]
BOARD = "--max-flash", "150KiB", "--max-ram", "88KiB", "--target", "cortex-m4"
# On a Cortex-M4 at 80 MHz.
LIMITS = {f"{each} ms": {"max_latency": str(each)} for each in (50, 150, 450)}
LIMITS["150 KiB"] = {"max_flash": "150KiB", "max_ram": "88KiB"}


def output_of(code: Path, *arguments: object, module: Sequence[str] = ("lonas",)) -> bytes:
    command = [sys.executable, "-P", "-m", *module, *map(str, arguments)]
    ended = subprocess.run(command, stdout=subprocess.PIPE, env=os.environ | {"PYTHONPATH": str(code)})
    if ended.returncode > 1:  # A fit that is no better than chance ends with 1, and is a result too.
        raise SystemExit(f"Failed: {' '.join(command)}")
    return ended.stdout


def fitted(
    code: Path,
    images: Path,
    name: str,
    time: str,
    seed: int,
    *flags: object,
    module: Sequence[str] = ("lonas",),
) -> Row:
    """Its folder is kept, so a fit that was stopped carries on, and one that has ended is not run again."""
    folder = WORK / "fits" / f"{images.name}-{time}-{name}-{seed}"
    flags += "--time", time, "--seed", seed, "--out", folder, "--json"
    return json.loads(output_of(code, "fit", images, *flags, module=module))
