"""An upper bound on the size of the int8 TFLite file."""

from collections.abc import Sequence
from functools import lru_cache

from lonas.boards.operators import CONV, DEPTHWISE, LINEAR, Operator
from lonas.boards.scratch import rounded_up

# The flatbuffer's tables, with the most that alignment can add. `python -m experiments.boards` checks them.
ONCE, PER_KIND, PER_OPERATOR, PER_CONSTANT = 816, 24, 124, 124
# A convolution's weights and bias each have a float32 scale for each channel. Their int64 zero points are
# stored once for each width.
PER_CHANNEL, PER_ZERO_POINT = 8, 8


@lru_cache(maxsize=2**16)
def _bytes_of(operator: Operator) -> int:
    return PER_OPERATOR + PER_CONSTANT * operator.constants + _constants_bytes(operator)


def _constants_bytes(operator: Operator) -> int:
    channels = operator.result.channels
    if operator.name in (CONV, DEPTHWISE, LINEAR):
        scales = PER_CHANNEL * channels * (operator.name != LINEAR)
        return rounded_up(operator.weights) + rounded_up(4 * channels) + scales
    return operator.constants * (32 if operator.name in ("PAD", "MEAN") else rounded_up(channels))


def flash_bytes(operators: Sequence[Operator], label_bytes: int) -> int:
    kinds = len({each.name for each in operators})
    widths = {each.result.channels for each in operators if each.name in (CONV, DEPTHWISE)}
    shared = ONCE + label_bytes + PER_KIND * kinds + PER_ZERO_POINT * sum(widths)
    return shared + sum(map(_bytes_of, operators))
