"""The values that a float TFLite file's tensors take, from which int8 gets its ranges."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from ai_edge_litert.tools import flatbuffer_utils
from torch import Tensor

from lonas.boards.operators import AVERAGE_POOL, CONV, DEPTHWISE, LINEAR, MAX_POOL

# As the quantiser takes them: by the tensor's name, an array for "min" and one for "max".
Ranges = dict[str, dict[str, Any]]
# TFLite Micro refuses the scale of a tensor that was always zero, such as a dead ReLU's.
SMALLEST_RANGE = 0.01
# XNNPACK refuses to multiply a kernel's sums by 256 or more, which a dead layer after a large one needs.
LARGEST_MULTIPLIER, STEPS = 128, 255
HARD_SWISH_FLOOR = -3.0
# Of each image's values in a tensor, so many of the least and of the greatest are kept.
TAIL = 256


class Activations:
    def __init__(self, content: bytes, images: Iterable[Tensor]) -> None:
        interpreter = Interpreter(
            model_content=content,
            experimental_preserve_all_tensors=True,
            experimental_op_resolver_type=OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
        )
        interpreter.allocate_tensors()
        self._model = flatbuffer_utils.convert_bytearray_to_object(content)
        self._graph, self._images = self._model.subgraphs[0], 0
        tails: dict[int, list[Any]] = {int(step.outputs[0]): [] for step in self._graph.operators}
        for image in images:
            self._images += 1
            interpreter.set_tensor(self._graph.inputs[0], image.movedim(0, 2)[None].numpy())
            interpreter.invoke()
            for place, kept in tails.items():
                values = np.sort(interpreter.get_tensor(place), None)
                kept.append(values if len(values) <= 2 * TAIL else np.r_[values[:TAIL], values[-TAIL:]])
        self._sorted = {place: np.sort(np.concatenate(kept)) for place, kept in tails.items()}

    def _only_feeds_hard_swish(self, place: int) -> bool:
        readers = [step for step in self._graph.operators if place in step.inputs]
        names = [flatbuffer_utils.opcode_to_name(self._model, step.opcodeIndex) for step in readers]
        return names == ["HARD_SWISH"] or (
            names == [MAX_POOL] and self._only_feeds_hard_swish(readers[0].outputs[0])
        )

    def _range(self, place: int, clipped: float) -> tuple[float, float]:
        values, size = self._sorted[place], np.prod(self._graph.tensors[place].shape)
        skipped = (
            0
            if place in self._graph.outputs
            else min(int(clipped * size * self._images), len(values) // 2 - 1)
        )
        low, high = min(0, values[max(0, skipped)]), max(SMALLEST_RANGE, values[-1 - max(0, skipped)])
        return max(low, HARD_SWISH_FLOOR) if self._only_feeds_hard_swish(place) else low, high

    def _span_of(self, place: int, pairs: dict[int, tuple[float, float]]) -> float:
        if place in pairs:
            return pairs[place][1] - pairs[place][0]
        content = self._model.buffers[self._graph.tensors[place].buffer].data
        return 2 * float(np.abs(np.frombuffer(bytes(content), np.float32)).max())

    def _least_span(self, step: Any, pairs: dict[int, tuple[float, float]]) -> float:
        """Of its result, so that the kernel can scale its sums up to it."""
        name = flatbuffer_utils.opcode_to_name(self._model, step.opcodeIndex)
        if name in (MAX_POOL, AVERAGE_POOL):  # The quantiser gives them their input's.
            return self._span_of(step.inputs[0], pairs)
        if name not in (CONV, DEPTHWISE, LINEAR, "MUL", "ADD", "SUB"):
            return 0
        first, second = (self._span_of(place, pairs) for place in step.inputs[:2])
        return (max(first, second) if name in ("ADD", "SUB") else first * second / STEPS) / LARGEST_MULTIPLIER

    def ranges(self, clipped: float) -> Ranges:
        """Leaving out that share of each tensor's values at either end. The logits keep their extremes."""
        pairs = {int(self._graph.inputs[0]): (0.0, 1.0)}
        for step in self._graph.operators:
            low, high = self._range(place := int(step.outputs[0]), clipped)
            pairs[place] = low, max(high, low + self._least_span(step, pairs))
        return {
            self._graph.tensors[place].name.decode(): {
                name: np.full([1] * len(self._graph.tensors[place].shape), value, np.float32)
                for name, value in zip(("min", "max"), pair, strict=True)
            }
            for place, pair in pairs.items()
        }
