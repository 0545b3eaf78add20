"""The TFLite operators of a genome's layers. deploy/lowering.py makes the same of a trained network."""

from collections.abc import Iterable, Sequence

from lonas.boards.operators import MAX_POOL, Graph, Operator
from lonas.boards.targets import graph_for
from lonas.quantities.shape import Shape
from lonas.spaces.layers import Conv, Layers
from lonas.spaces.spec import NetworkSpec


def _chain(graph: Graph, convs: Iterable[Conv], position: int, swish: bool, like_tflite: bool) -> int:
    """BN and ReLU fold into the convolution."""
    for conv in convs:
        margins = None if like_tflite else (conv.kernel // 2,) * 2
        position = graph.convolution(
            position, conv.outputs, (conv.kernel,) * 2, (1 + conv.stride,) * 2, conv.groups, margins
        )
        if conv.pool:
            position = graph.halving(MAX_POOL, position)
        if conv.activated and swish:
            position = graph.elementwise("HARD_SWISH", position)
        if conv.squeezed:
            hidden = graph.linear(graph.global_mean(position, like_tflite), conv.squeezed)
            gate = graph.elementwise("LOGISTIC", graph.linear(hidden, conv.outputs))
            position = graph.elementwise("MUL", position, gate)
    return position


def operators_of(blocks: Sequence[Layers], spec: NetworkSpec) -> list[Operator]:
    graph, first = graph_for(Shape(spec.channels, *spec.image_size), spec.target), blocks[0]
    position = graph.normalised(spec.centred, first.branch[0].groups == 1 and first.shortcut != ())
    for layers in blocks:
        source, position = position, _chain(graph, layers.branch, position, layers.swish, spec.like_tflite)
        if layers.shortcut is not None:
            shortcut = _chain(graph, layers.shortcut, source, layers.swish, spec.like_tflite)
            position = graph.elementwise("ADD", position, shortcut)
            if layers.activated_after_sum and layers.swish:
                position = graph.elementwise("HARD_SWISH", position)
    graph.linear(graph.global_mean(position, spec.like_tflite), spec.num_classes)
    return graph.operators
