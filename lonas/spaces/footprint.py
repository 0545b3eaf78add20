"""Estimates of a network's int8 TFLite file, and of its arena in TFLite Micro. No torch.

They count the operators that deploy/lowering.py writes. `python -m experiments.footprints` fits the weights.
"""

from collections import Counter
from collections.abc import Iterable

from lonas.costs import Costs
from lonas.spaces.layers import Layers, Placed, placed_blocks
from lonas.spaces.spec import NetworkSpec, Shape

# The bytes for each thing that `counts_of` counts.
BYTES: dict[str, dict[str, float]] = {
    "flash": {"weights": 1, "channels": 28, "operators": 118, "constants": 113, "classes": 9, "once": 710},
    "ram": {"peak": 1.01, "channels": 8, "operators": 109, "constants": 68, "once": 1100},
}


def _size(shape: Shape) -> int:
    return shape.channels * shape.pixels


class _Tally(Counter[str]):
    def operator(self, live: int, constants: int = 0, count: int = 1) -> None:
        self.update(operators=count, constants=constants)
        self["peak"] = max(self["peak"], live)

    def chain(self, convs: Iterable[Placed], swish: bool, kept: int, source_is_kept: bool) -> None:
        """`kept` is what waits meanwhile for the sum with the shortcut."""
        for conv, source, convolved, result in convs:
            held, kernel_area = _size(source) * (not source_is_kept), conv.kernel**2
            even_sides = (
                [side % 2 == 0 for side in source[1:]] if conv.stride and conv.kernel > 1 else [False]
            )
            if any(even_sides) and conv.is_depthwise:
                kernel_area = (conv.kernel + even_sides[0]) * (conv.kernel + even_sides[1])
            elif any(even_sides):
                padded = (
                    source.channels * (source.height + conv.kernel - 1) * (source.width + conv.kernel - 1)
                )
                self.operator(kept + held + padded, 1)
                held = padded
            self.operator(kept + held + _size(convolved), 2)
            self.update(weights=conv.weights // conv.kernel**2 * kernel_area, channels=conv.outputs)
            if conv.pool:
                self.operator(kept + _size(convolved) + _size(result), 1, 2)
            if conv.activated and swish:
                self.operator(kept + 2 * _size(result))
            if conv.squeezed:
                self.operator(kept + 2 * _size(result), 5, 5)
                self.update(weights=2 * conv.outputs * conv.squeezed + 4 * (conv.outputs + conv.squeezed))
            source_is_kept = False


def counts_of(blocks: Iterable[Layers], spec: NetworkSpec) -> Counter[str]:
    tally = _Tally(once=1, classes=spec.num_classes)
    tally.operator(2 * _size(Shape(spec.channels, *spec.image_size)), 1)
    for layers, branch, shortcut in placed_blocks(blocks, spec):
        has_shortcut, result = layers.shortcut is not None, _size(branch[-1].result)
        tally.chain(branch, layers.swish, _size(branch[0].source) * has_shortcut, has_shortcut)
        tally.chain(shortcut, layers.swish, result, False)
        if has_shortcut:
            tally.operator(3 * result, count=1 + (layers.activated_after_sum and layers.swish))
    last = branch[-1].conv.outputs
    tally.operator(result + 5 * last, 3, 2)
    tally.update(weights=(last + 4) * spec.num_classes)
    return tally


def footprint_of(blocks: Iterable[Layers], spec: NetworkSpec) -> Costs:
    counts = counts_of(blocks, spec)
    return {
        cost: round(sum(weight * counts[name] for name, weight in weights.items()))
        for cost, weights in BYTES.items()
    }
