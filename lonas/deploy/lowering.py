"""A classifier as TFLite's operators with their weights. BN and ReLU fold into their neighbours."""

import math
import operator
from collections import defaultdict
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, fx, nn

from lonas.boards.operators import AVERAGE_POOL, CONV, DEPTHWISE, IMAGE, LINEAR, MAX_POOL
from lonas.boards.targets import graph_for
from lonas.errors import LonasError
from lonas.model.file import Classifier
from lonas.network.channels import LayerTracer
from lonas.network.layers import GlobalMean, SameConv
from lonas.quantities.shape import Shape

_TAKE_A_RELU = (CONV, DEPTHWISE, LINEAR, "ADD", "MUL")
_ELEMENTWISE = {nn.Hardswish: "HARD_SWISH", nn.Sigmoid: "LOGISTIC"}


def _bias(layer: nn.Conv2d | nn.Linear) -> Tensor:
    return torch.zeros(len(layer.weight)) if layer.bias is None else layer.bias


class Lowering(fx.Interpreter):
    """Runs the network once, and adds its operators on the way. Everything is known by its position."""

    def __init__(self, classifier: Classifier) -> None:
        try:
            traced = LayerTracer().trace(classifier.network)
        except (fx.proxy.TraceError, TypeError, RuntimeError) as error:
            raise LonasError(f"This network cannot be traced for TFLite: {error}. Export ONNX.") from error
        super().__init__(classifier.network, graph=traced)
        self.extra_traceback = False
        self._mean, self._std = classifier.mean.flatten(), classifier.std.flatten()
        self._graph = graph_for(image := Shape(len(self._mean), *classifier.image_size), classifier.target)
        self._positions: dict[fx.Node, int] = {}
        self._shared: set[int] = set()
        self._unscaled: int | None = None
        self.operators = self._graph.operators
        self.constants: dict[int, list[NDArray[Any]]] = defaultdict(list)
        self.with_relu: set[int] = set()
        with torch.no_grad():
            self.run(torch.zeros(1, *image))

    @property
    def results(self) -> set[fx.Node]:
        """The nodes whose values an operator puts out, with all that folds into it."""
        return set({at: node for node, at in self._positions.items() if at != IMAGE}.values())

    def run_node(self, node: fx.Node) -> Any:
        result = super().run_node(node)
        if node.op != "output":
            if not isinstance(result, Tensor) or result.dim() < 2:
                raise self._refusal(node)
            self._positions[node] = self._lowered(node, result.shape)
            if len(node.users) > 1:
                self._shared.add(self._positions[node])
        return result

    def _with(self, position: int, *constants: Any, dtype: type = np.float32) -> int:
        arrays = (each.detach().numpy() if isinstance(each, Tensor) else each for each in constants)
        self.constants[position] = [np.array(each, dtype) for each in arrays]
        return position

    def _layer(self, node: fx.Node) -> Any:
        return self.module.get_submodule(str(node.target)) if node.op == "call_module" else node.target

    def _lowered(self, node: fx.Node, shape: torch.Size) -> int:
        if node.op == "placeholder":
            return self._normalised(node)
        graph, inputs = (
            self._graph,
            [self._positions[each] for each in node.args if isinstance(each, fx.Node)],
        )
        match layer := self._layer(node):
            case nn.Conv2d(dilation=(1, 1), padding_mode="zeros", padding=(_, _)):
                return self._convolution(layer, inputs[0])
            case nn.BatchNorm2d(affine=True, track_running_stats=True):
                return self._norm(layer, inputs[0])
            case nn.ReLU() | torch.relu | nn.functional.relu:
                return self._relu(inputs[0])
            case nn.Hardswish() | nn.Sigmoid():
                return graph.elementwise(_ELEMENTWISE[type(layer)], inputs[0])
            case (
                nn.MaxPool2d(kernel_size=2, stride=2, padding=0)
                | nn.AvgPool2d(kernel_size=2, stride=2, padding=0)
            ):
                name = MAX_POOL if isinstance(layer, nn.MaxPool2d) else AVERAGE_POOL
                return graph.halving(name, inputs[0], layer.ceil_mode)
            case GlobalMean() | nn.AdaptiveAvgPool2d() | nn.functional.adaptive_avg_pool2d if (
                math.prod(shape[2:]) == 1
            ):
                position = graph.global_mean(inputs[0], getattr(self.module, "like_tflite", False))
                return self._with(position, *[[1, 2]] * self.operators[position].constants, dtype=np.int32)
            case nn.Linear() if len(shape) == 2:
                return self._with(graph.linear(inputs[0], shape[1]), layer.weight, _bias(layer))
            case operator.add | "add_" | operator.mul if len(inputs) == 2:
                return graph.elementwise("MUL" if layer is operator.mul else "ADD", *inputs)
            case nn.Identity() | nn.Dropout():
                return inputs[0]
            # Channels last, a vector is flat already, and spreads over a map as it is.
            case nn.Flatten() | "flatten" | "reshape" | operator.getitem if graph.shape(inputs[0]) == (
                math.prod(shape),
                1,
                1,
            ):
                return inputs[0]
        raise self._refusal(node)

    def _refusal(self, node: fx.Node) -> LonasError:
        layer = self._layer(node)
        return LonasError(f"lonas cannot write {getattr(layer, '__name__', layer)} as TFLite. Export ONNX.")

    def _normalised(self, node: fx.Node) -> int:
        by_weights = all(
            isinstance(each, nn.Conv2d) and each.groups == 1 for each in map(self._layer, node.users)
        )
        position = self._graph.normalised(bool(self._mean.any()), by_weights)
        for at, each in enumerate(self.operators):
            self._with(at, self._mean if each.name == "SUB" else 1 / self._std)
        self._unscaled = position if by_weights else None
        return position

    def _convolution(self, layer: nn.Conv2d, source: int) -> int:
        weight = layer.weight / self._std[:, None, None] if source == self._unscaled else layer.weight
        (height, width), (down, across) = layer.kernel_size, layer.stride
        margins = None if isinstance(layer, SameConv) else (int(layer.padding[0]), int(layer.padding[1]))
        position = self._graph.convolution(
            source, layer.out_channels, (height, width), (down, across), layer.groups, margins
        )
        made = self.operators[position]
        if not made.is_same:
            self._with(pad := made.sources[0], [(0, 0), *self._graph.paddings[pad], (0, 0)], dtype=np.int32)
        weight = nn.functional.pad(weight, (0, made.kernel[1] - width, 0, made.kernel[0] - height))
        weight = weight.permute(1, 2, 3, 0) if made.name == DEPTHWISE else weight.movedim(1, 3)
        return self._with(position, weight, _bias(layer))

    def _name_at(self, position: int) -> str | None:
        """Of the operator, if nothing else reads its result."""
        return None if position == IMAGE or position in self._shared else self.operators[position].name

    def _convolution_behind(self, position: int) -> int | None:
        """The one with no ReLU that made this value, directly or through a max-pool, and nothing else."""
        if self._name_at(position) == MAX_POOL:
            position = self.operators[position].sources[0]
        is_plain = self._name_at(position) in (CONV, DEPTHWISE) and position not in self.with_relu
        return position if is_plain else None

    def _by_channel(self, name: str, source: int, constant: Any) -> int:
        return self._with(self._graph.elementwise(name, source), constant)

    def _norm(self, layer: nn.BatchNorm2d, source: int) -> int:
        assert layer.running_mean is not None and layer.running_var is not None
        scale = (layer.weight / (layer.running_var + layer.eps).sqrt()).numpy()
        shift = layer.bias.numpy() - scale * layer.running_mean.numpy()
        if (convolution := self._convolution_behind(source)) is None:
            return self._by_channel("ADD", self._by_channel("MUL", source, scale), shift)
        # Only a positive scale passes through a max-pool, so any signs stay behind it.
        signs = np.where((scale < 0) & (convolution != source), -1, 1)
        weight, bias = self.constants[convolution]
        by_channel = (signs * scale).reshape(
            (-1, 1, 1, 1) if self.operators[convolution].name == CONV else -1
        )
        self._with(convolution, weight * by_channel, signs * (bias * scale + shift))
        return source if signs.min() > 0 else self._by_channel("MUL", source, signs)

    def _relu(self, source: int) -> int:
        maker = source if (behind := self._convolution_behind(source)) is None else behind
        if self._name_at(maker) not in _TAKE_A_RELU:
            return self._graph.elementwise("RELU", source)
        self.with_relu.add(maker)
        return source
