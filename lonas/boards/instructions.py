"""The instructions that a Cortex-M4 runs for one image, with CMSIS-NN's kernels.

`python -m experiments.boards` fits the weights to operators that were counted in an emulator.
"""

import json
from collections.abc import Iterable, Mapping
from functools import cache, lru_cache
from pathlib import Path

from lonas.boards.operators import CONV, DEPTHWISE, LINEAR, Operator
from lonas.quantities.shape import Shape

WEIGHTS_FILE = Path(__file__).with_name("instructions.json")
Weights = Mapping[str, Mapping[str, float]]
# No measured file has a lone ReLU. It requantises each value, as hard-swish does.
_STAND_INS = {"RELU": "HARD_SWISH"}
# `python -m experiments.frame_cost` fits these, and checks them.
RESIZING_WEIGHTS = {"reads": 8.6, "columns": 75, "pixels": 98}


def work_of(operator: Operator) -> tuple[str, dict[str, int]]:
    """The kernel that runs it, and how often each of that kernel's loops turns."""
    source, result, name = operator.source, operator.result, operator.name
    taps = operator.kernel[0] * operator.kernel[1]
    work = {"calls": 1, "outputs": result.size}
    if name not in (CONV, DEPTHWISE, LINEAR):
        return _STAND_INS.get(name, name), work | {"inputs": source.size, "pixels": source.pixels}
    work |= {"macs": result.size * operator.window, "pixels": result.pixels}
    if name == DEPTHWISE:
        # Windows that hang over the border skip their padding, or copy it.
        work |= {
            "taps": taps * result.pixels,
            "border": (result.height + result.width) * taps * result.channels,
        }
        work |= {"odd channels": result.channels % 4 * taps * result.pixels}
        return f"{name} 3×3" if operator.kernel == (3, 3) else name, work
    # What does not fill the widest loop, and a last pixel without a partner, go through slower ones.
    work |= {"weights": operator.weights, "odd pixel": result.pixels % 2 * operator.weights}
    work |= {"odd values": operator.window % 4 * result.size}
    if taps == 1:
        work |= {
            "odd fours": operator.window % 16 // 4 * result.size,
            "inputs": source.channels * result.pixels,
        }
        return f"{name} 1×1{' strided' * (operator.stride != (1, 1))}", work
    return name, work | {"taps": taps * result.pixels, "unfolded": operator.window * result.pixels}


def instructions_by(weights: Weights, operator: Operator) -> float:
    kernel, work = work_of(operator)
    return sum(weights[kernel].get(loop, 0) * turns for loop, turns in work.items())


@cache
def _shipped_weights() -> Weights:
    return json.loads(WEIGHTS_FILE.read_bytes())


@lru_cache(maxsize=2**16)
def _of_one(operator: Operator) -> float:
    return instructions_by(_shipped_weights(), operator)


def instructions(operators: Iterable[Operator]) -> int:
    return round(sum(map(_of_one, operators)))


def resizing_work(frame: tuple[int, int], image: Shape) -> dict[str, int]:
    """How often each loop of the header's resize turns. When it shrinks, it reads each pixel twice."""
    columns = image.height * (frame[1] if frame[1] >= image.width else 2 * image.width)
    return {
        "reads": round(2 * columns * max(1, frame[0] / image.height)),
        "columns": columns,
        "pixels": image.pixels,
    }


def resizing_instructions(frame: tuple[int, int], image: Shape) -> int:
    """For RGB565, to two digits."""
    count = sum(RESIZING_WEIGHTS[loop] * turns for loop, turns in resizing_work(frame, image).items())
    return int(float(f"{count:.2g}"))
