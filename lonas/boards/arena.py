"""The tensor arena that TFLite Micro needs on a 32-bit board, planned as it plans it."""

from collections.abc import Sequence
from functools import lru_cache
from operator import itemgetter

from lonas.boards.operators import AVERAGE_POOL, CONV, DEPTHWISE, IMAGE, LINEAR, MAX_POOL, Operator
from lonas.boards.scratch import rounded_up
from lonas.boards.targets import KERNELS, targets_of

# What lasts as long as the interpreter: each operator's node, options and state, and its tensors' records.
# `python -m experiments.boards` checks that these never fall short.
LASTING = {CONV: 168, DEPTHWISE: 156, LINEAR: 152, MAX_POOL: 132, AVERAGE_POOL: 132, "MEAN": 108, "PAD": 128}
LASTING |= {"ADD": 96, "SUB": 116, "MUL": 106, "HARD_SWISH": 77, "LOGISTIC": 64, "RELU": 96}
LASTING_ONCE = 404
# While it plans, the tensors' place holds a record of each tensor and buffer, and the planner's own of each
# that it places. A tiny network's tensors are smaller than those.
RECORD_BYTES, PLANNER_BYTES, PLANNING_ONCE = 24, 40, 512
FLOAT_BYTES = 4


@lru_cache(maxsize=2**16)
def scratch_buffers(operator: Operator, target: str) -> tuple[int, ...]:
    if operator.name == "MEAN":  # The reference kernel, on every target: sums, an index and the axes.
        return 4 * operator.result.channels, 16, 8
    size = KERNELS[target].scratch(operator)
    return (size,) if size else ()


def planned_bytes(buffers: Sequence[tuple[int, int, int]], steps: int) -> int:
    """A buffer has a size, and a first and a last step. The largest goes first, and on a tie the latest."""
    taken: list[list[tuple[int, int]]] = [[] for _ in range(steps)]
    top = 0
    by_size = sorted(buffers, key=itemgetter(0))
    for size, first, last in reversed(by_size):
        alive, offset = taken[first : last + 1], 0
        for start, end in sorted([each for step in alive for each in step]):
            if start - offset >= size:
                break
            offset = max(offset, end)
        for step in alive:
            step.append((offset, offset + size))
        top = max(top, offset + size)
    return top


def lasting_bytes(operators: Sequence[Operator]) -> int:
    # Convolutions keep a multiplier and a shift for each channel.
    return LASTING_ONCE + sum(
        LASTING[each.name] + 2 * rounded_up(4 * each.result.channels) * (each.name in (CONV, DEPTHWISE))
        for each in operators
    )


def arena_bytes(operators: Sequence[Operator], target: str, int8: bool = True) -> int:
    """Float operators run in the reference kernels, which borrow next to nothing."""
    last_use = {source: step for step, each in enumerate(operators) for source in each.sources}
    width, steps = 1 if int8 else FLOAT_BYTES, len(operators)
    buffers = [(rounded_up(width * operators[0].source.size), 0, last_use[IMAGE])]
    buffers += [
        (rounded_up(width * each.result.size), step, last_use.get(step, steps - 1))
        for step, each in enumerate(operators)
    ]
    buffers += [
        (rounded_up(size), step, step)
        for step, each in enumerate(operators)
        if int8 or each.name == "MEAN"
        for size in scratch_buffers(each, target)
    ]
    records = len(buffers) + sum(each.constants for each in operators)
    planning = PLANNING_ONCE + RECORD_BYTES * records + PLANNER_BYTES * len(buffers)
    kept = sum(map(rounded_up, map(KERNELS[target].kept, operators))) if int8 else 0
    return rounded_up(max(planning, planned_bytes(buffers, steps)) + lasting_bytes(operators) + kept)


@lru_cache(maxsize=2**16)
def _needs(operator: Operator, target: str) -> tuple[int, int, int]:
    """Its result, the most scratch on any such target, and what lasts."""
    scratch = max(sum(scratch_buffers(operator, each.name)) for each in targets_of(target))
    return operator.result.size, scratch, lasting_bytes([operator]) - LASTING_ONCE


def least_arena_bytes(operators: Sequence[Operator], target: str) -> int:
    """A quick lower bound for int8, which takes the plan to leave no gaps."""
    last_use = {source: step for step, each in enumerate(operators) for source in each.sources}
    freed = [0] * len(operators)
    alive = freed[last_use[IMAGE]] = operators[0].source.size
    peak, lasting = 0, LASTING_ONCE
    for step, operator in enumerate(operators):
        size, scratch, own = _needs(operator, target)
        freed[last_use.get(step, -1)] += size
        peak, alive, lasting = max(peak, alive + size + scratch), alive + size - freed[step], lasting + own
    return peak + lasting
