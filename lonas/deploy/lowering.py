"""A classifier as TFLite's operators, with BN and ReLU folded into their neighbours.

spaces/footprint.py predicts what this makes of a genome: change the two together.
"""

import math
import operator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, fx, nn

from lonas.errors import LonasError
from lonas.model.file import Classifier
from lonas.network.layers import GlobalMean

SAME, VALID, RELU = 0, 1, 1
_CONVOLUTIONS = ("CONV_2D", "DEPTHWISE_CONV_2D")
_TAKE_A_RELU = (*_CONVOLUTIONS, "FULLY_CONNECTED", "ADD", "MUL")
_ELEMENTWISE = {nn.Hardswish: "HARD_SWISH", nn.Sigmoid: "LOGISTIC"}


@dataclass(eq=False)
class Value:
    """A tensor, channels last: a constant, an operator's result, or the image."""

    shape: tuple[int, ...]
    constant: NDArray[Any] | None = None
    maker: "Operator | None" = None


@dataclass(eq=False)
class Operator:
    name: str
    inputs: list[Value]
    output: Value
    options: dict[str, int] = field(default_factory=dict)


def _constant(values: Any, dtype: type = np.float32) -> Value:
    array: NDArray[Any] = np.array(values.detach().numpy() if isinstance(values, Tensor) else values, dtype)
    return Value(array.shape, array)


def _bias(layer: nn.Conv2d | nn.Linear) -> Value:
    return _constant(torch.zeros(len(layer.weight)) if layer.bias is None else layer.bias)


def _shift_from_same(side: int, stride: int, kernel: int, margin: int) -> int | None:
    """By how much TFLite's SAME pads less than PyTorch at the top or left, if that is all that differs."""
    if kernel != 2 * margin + 1 or stride > 2:
        return None
    return int(stride == 2 and kernel > 1 and side % 2 == 0)


class _Tracer(fx.Tracer):
    def is_leaf_module(self, module: nn.Module, name: str) -> bool:
        return isinstance(module, nn.Conv2d | GlobalMean) or super().is_leaf_module(module, name)


class Lowering(fx.Interpreter):
    """Runs the network once, for the shapes, and lists its operators on the way."""

    def __init__(self, classifier: Classifier) -> None:
        try:
            graph = _Tracer().trace(classifier.network)
        except (fx.proxy.TraceError, TypeError) as error:
            raise LonasError(f"This network cannot be traced for TFLite: {error}. Export ONNX.") from error
        super().__init__(classifier.network, graph=graph)
        self.extra_traceback = False
        self._mean, self._std = classifier.mean.flatten(), classifier.std.flatten()
        self._values: dict[fx.Node, Value] = {}
        self._shared: set[Value] = set()
        self.image = Value((1, *classifier.image_size, len(self._mean)))
        self.operators: list[Operator] = []
        with torch.no_grad():
            self.run(torch.zeros(self.image.shape).movedim(3, 1))

    def run_node(self, node: fx.Node) -> Any:
        result = super().run_node(node)
        if node.op != "output":
            if not isinstance(result, Tensor) or result.dim() < 2:
                raise self._refusal(node)
            self._values[node] = self._lowered(node, (1, *result.shape[2:], result.shape[1]))
            if len(node.users) > 1:
                self._shared.add(self._values[node])
        return result

    def _add(self, name: str, inputs: list[Value], shape: tuple[int, ...], **options: int) -> Value:
        output = Value(shape)
        output.maker = Operator(name, inputs, output, options)
        self.operators.append(output.maker)
        return output

    def _layer(self, node: fx.Node) -> Any:
        return self.module.get_submodule(str(node.target)) if node.op == "call_module" else node.target

    def _lowered(self, node: fx.Node, shape: tuple[int, ...]) -> Value:
        if node.op == "placeholder":
            return self._normalised(node)
        inputs = [self._values[each] for each in node.args if isinstance(each, fx.Node)]
        match layer := self._layer(node):
            case nn.Conv2d(dilation=(1, 1), padding_mode="zeros", padding=(_, _)):
                return self._convolution(layer, inputs[0], shape)
            case nn.BatchNorm2d():
                return self._norm(layer, inputs[0])
            case nn.ReLU() | torch.relu | nn.functional.relu:
                return self._relu(inputs[0])
            case nn.Hardswish() | nn.Sigmoid():
                return self._add(_ELEMENTWISE[type(layer)], inputs, shape)
            case (
                nn.MaxPool2d(kernel_size=2, stride=2, padding=0)
                | nn.AvgPool2d(kernel_size=2, stride=2, padding=0)
            ):
                name = "MAX_POOL_2D" if isinstance(layer, nn.MaxPool2d) else "AVERAGE_POOL_2D"
                window = dict.fromkeys(("strideH", "strideW", "filterHeight", "filterWidth"), 2)
                return self._add(name, inputs, shape, padding=SAME if layer.ceil_mode else VALID, **window)
            case GlobalMean() | nn.AdaptiveAvgPool2d() | nn.functional.adaptive_avg_pool2d if (
                max(shape[:-1]) == 1
            ):
                return self._add("MEAN", [inputs[0], _constant([1, 2], np.int32)], (1, shape[-1]))
            case nn.Linear() if len(shape) == 2:
                return self._add("FULLY_CONNECTED", [inputs[0], _constant(layer.weight), _bias(layer)], shape)
            case operator.add | "add_" | operator.mul if len(inputs) == 2:
                return self._add("MUL" if layer is operator.mul else "ADD", inputs, shape)
            case nn.Identity() | nn.Dropout():
                return inputs[0]
            # Channels last, a vector is flat already, and spreads over a map as it is.
            case nn.Flatten() | "flatten" | "reshape" | operator.getitem if inputs[0].shape == (
                1,
                math.prod(shape),
            ):
                return inputs[0]
        raise self._refusal(node)

    def _refusal(self, node: fx.Node) -> LonasError:
        layer = self._layer(node)
        return LonasError(f"lonas cannot write {getattr(layer, '__name__', layer)} as TFLite. Export ONNX.")

    def _normalised(self, node: fx.Node) -> Value:
        centred = self._add("SUB", [self.image, _constant(self._mean)], self.image.shape)
        if all(isinstance(layer, nn.Conv2d) and layer.groups == 1 for layer in map(self._layer, node.users)):
            return centred  # Those convolutions' weights divide by the deviation.
        return self._add("MUL", [centred, _constant(1 / self._std)], centred.shape)

    def _convolution(self, layer: nn.Conv2d, source: Value, shape: tuple[int, ...]) -> Value:
        weight, is_depthwise = layer.weight, 1 < layer.groups == layer.in_channels == layer.out_channels
        if source is self.operators[0].output:
            weight = weight / self._std[:, None, None]
        margin, padding = [int(each) for each in layer.padding], SAME
        sides = zip(source.shape[1:3], layer.stride, layer.kernel_size, margin, strict=True)
        shifts = [_shift_from_same(*each) for each in sides]
        if is_depthwise and None not in shifts:
            # Zeros in the kernel shift it back. A padded copy of its input would be the peak of RAM.
            weight = nn.functional.pad(weight, (0, shifts[1] or 0, 0, shifts[0] or 0))
        elif shifts != [0, 0]:
            margins = np.array([0, *margin, 0]).repeat(2).reshape(4, 2)
            padded = tuple((source.shape + margins.sum(1)).tolist())
            source, padding = self._add("PAD", [source, _constant(margins, np.int32)], padded), VALID
        options = {"padding": padding, "strideH": layer.stride[0], "strideW": layer.stride[1]}
        if is_depthwise:
            inputs = [source, _constant(weight.permute(1, 2, 3, 0)), _bias(layer)]
            return self._add("DEPTHWISE_CONV_2D", inputs, shape, depthMultiplier=1, **options)
        return self._add("CONV_2D", [source, _constant(weight.movedim(1, 3)), _bias(layer)], shape, **options)

    def _convolution_behind(self, value: Value) -> Operator | None:
        """The one with no ReLU that made this value, directly or through a max-pool, and nothing else."""
        maker = value.maker
        if maker and maker.name == "MAX_POOL_2D":
            maker = None if maker.inputs[0] in self._shared else maker.inputs[0].maker
        is_plain = maker and maker.name in _CONVOLUTIONS and "fusedActivationFunction" not in maker.options
        return maker if is_plain and value not in self._shared else None

    def _norm(self, layer: nn.BatchNorm2d, source: Value) -> Value:
        assert layer.running_mean is not None and layer.running_var is not None
        scale = (layer.weight / (layer.running_var + layer.eps).sqrt()).numpy()
        shift = layer.bias.numpy() - scale * layer.running_mean.numpy()
        if not (convolution := self._convolution_behind(source)):
            scaled = self._add("MUL", [source, _constant(scale)], source.shape)
            return self._add("ADD", [scaled, _constant(shift)], source.shape)
        # Only a positive scale passes through a max-pool, so any signs stay behind it.
        signs = np.where((scale < 0) & (convolution is not source.maker), -1, 1)
        _, weight, bias = (each.constant for each in convolution.inputs)
        by_channel = (signs * scale).reshape((-1, 1, 1, 1) if convolution.name == "CONV_2D" else -1)
        convolution.inputs[1:] = _constant(weight * by_channel), _constant(signs * (bias * scale + shift))
        return source if signs.min() > 0 else self._add("MUL", [source, _constant(signs)], source.shape)

    def _relu(self, source: Value) -> Value:
        maker = self._convolution_behind(source) or source.maker
        if source in self._shared or not maker or maker.name not in _TAKE_A_RELU:
            return self._add("RELU", [source], source.shape)
        maker.options["fusedActivationFunction"] = RELU
        return source
