"""TFLite's operators, without weights. A search's costs and an exported file both come from these."""

from collections.abc import Callable
from typing import NamedTuple

from lonas.quantities.shape import Shape

Pair = tuple[int, int]
IMAGE = -1
CONV, DEPTHWISE, LINEAR = "CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED"
MAX_POOL, AVERAGE_POOL = "MAX_POOL_2D", "AVERAGE_POOL_2D"
# Unless the channels are a multiple of four, ESP-NN sums a pool's window in 16 bits.
MOST_PIXELS_IN_16_BITS = 256


def same_margins(side: int, kernel: int, stride: int) -> Pair:
    """What TFLite's SAME adds before and after. An odd pixel goes after."""
    total = max(0, (side - 1) // stride * stride + kernel - side)
    return total // 2, total - total // 2


class Operator(NamedTuple):
    name: str
    sources: tuple[int, ...]
    """The positions of the operators that make its inputs, or IMAGE. Constants are not among them."""
    source: Shape
    result: Shape
    kernel: Pair = (1, 1)
    stride: Pair = (1, 1)
    is_same: bool = True
    """Its padding, which is otherwise VALID."""
    groups: int = 1

    @property
    def margins(self) -> Pair:
        """The padding at the top and at the left."""
        if not self.is_same:
            return 0, 0
        top, left = (
            same_margins(*each)[0] for each in zip(self.source[1:], self.kernel, self.stride, strict=True)
        )
        return top, left

    @property
    def trailing_margins(self) -> Pair:
        """The padding at the bottom and at the right."""
        axes = zip(self.source[1:], self.kernel, self.stride, strict=True)
        bottom, right = (same_margins(*each)[1] * self.is_same for each in axes)
        return bottom, right

    @property
    def window(self) -> int:
        """The input values behind one output value."""
        return self.kernel[0] * self.kernel[1] * self.source.channels // self.groups

    @property
    def weights(self) -> int:
        return self.window * self.result.channels if self.name in (CONV, DEPTHWISE, LINEAR) else 0

    @property
    def constants(self) -> int:
        if self.name in (CONV, DEPTHWISE, LINEAR):
            return 2
        return 2 - len(self.sources) if self.name in ("ADD", "SUB", "MUL", "PAD", "MEAN") else 0


class Graph:
    """Each method adds the operators of one layer, and returns the position of its result.

    A convolution that the target's kernels would get wrong is given its padding by a PAD before it.
    """

    def __init__(self, image: Shape, is_mishandled: Callable[[Operator], bool]) -> None:
        self.operators: list[Operator] = []
        self.paddings: dict[int, tuple[Pair, Pair]] = {}
        """What each PAD adds above and below, and to the left and right."""
        self._is_mishandled = is_mishandled
        self._shapes = {IMAGE: image}

    def shape(self, position: int) -> Shape:
        return self._shapes[position]

    def _add(self, operator: Operator) -> int:
        self._shapes[position := len(self.operators)] = operator.result
        self.operators.append(operator)
        return position

    def elementwise(self, name: str, *sources: int) -> int:
        """ADD, SUB and MUL with one source take a constant for each channel."""
        shape = max(map(self._shapes.__getitem__, sources))
        return self._add(Operator(name, sources, shape, shape))

    def normalised(self, is_centred: bool, is_scaled_by_weights: bool) -> int:
        """A subtraction cannot go into a convolution, whose padding would then stand for another colour."""
        position = self.elementwise("SUB", IMAGE) if is_centred else IMAGE
        return position if is_scaled_by_weights else self.elementwise("MUL", position)

    def convolution(
        self, position: int, outputs: int, kernel: Pair, stride: Pair, groups: int, margins: Pair | None
    ) -> int:
        """`margins` are added on both sides, as PyTorch does. None is SAME."""
        source, needs_a_pad = self._shapes[position], False
        name = DEPTHWISE if 1 < groups == source.channels == outputs else CONV
        result = Shape(outputs, -(-source.height // stride[0]), -(-source.width // stride[1]))
        operator = same = Operator(name, (position,), source, result, kernel, stride, True, groups)
        if margins is not None:
            axes = list(zip(source[1:], kernel, stride, margins, strict=True))
            sides = [(side + 2 * margin - size) // step + 1 for side, size, step, margin in axes]
            shifts = [margin - own for margin, own in zip(margins, same.margins, strict=True)]
            keeps_sides, result = tuple(sides) == result[1:], Shape(outputs, *sides)
            if keeps_sides and name == DEPTHWISE and max(stride) <= 2 and {*shifts} <= {0, 1}:
                # Zeros in the kernel shift it back. A padded copy of its input would be the peak of RAM.
                operator = same._replace(kernel=(kernel[0] + shifts[0], kernel[1] + shifts[1]))
            else:
                needs_a_pad = not keeps_sides or any(shifts)
        if needs_a_pad or self._is_mishandled(operator):
            operator = self._after_a_pad(same._replace(result=result), margins or same.margins)
        return self._add(operator)

    def _after_a_pad(self, operator: Operator, margins: Pair) -> Operator:
        """It pads to the largest sides that give the same result. ESP-NN would copy smaller ones again."""
        source, axes = (
            operator.source,
            zip(operator.result[1:], operator.kernel, operator.stride, strict=True),
        )
        padded = Shape(source.channels, *(outputs * step + size - 1 for outputs, size, step in axes))
        position = self._add(Operator("PAD", operator.sources, source, padded))
        (top, left), (rows, columns) = margins, (padded.height - source.height, padded.width - source.width)
        self.paddings[position] = (top, rows - top), (left, columns - left)
        return operator._replace(sources=(position,), source=padded, is_same=False)

    def halving(self, name: str, position: int, is_same: bool = True) -> int:
        source = self._shapes[position]
        result = Shape(source.channels, (source.height + is_same) // 2, (source.width + is_same) // 2)
        return self._add(Operator(name, (position,), source, result, (2, 2), (2, 2), is_same))

    def global_mean(self, position: int, may_pool: bool) -> int:
        """A pool takes a twenty-fifth of MEAN's instructions, but keeps its input's coarser scale."""
        source = self._shapes[position]
        result = Shape(source.channels, 1, 1)
        if may_pool and (source.channels % 4 == 0 or source.pixels <= MOST_PIXELS_IN_16_BITS):
            window = source.height, source.width
            return self._add(Operator(AVERAGE_POOL, (position,), source, result, window, is_same=False))
        return self._add(Operator("MEAN", (position,), source, result))

    def linear(self, position: int, outputs: int) -> int:
        return self._add(Operator(LINEAR, (position,), self._shapes[position], Shape(outputs, 1, 1)))
