"""TFLite files: written with LiteRT's schema, made int8 by its quantiser, and run by its interpreter."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from ai_edge_litert.tools import flatbuffer_utils
from torch import Tensor

from lonas.deploy.lowering import Lowering, Operator, Value
from lonas.deploy.quiet import captured_stderr, unlogged
from lonas.model.file import Classifier
from lonas.runs.export_record import About

INPUT, OUTPUT, METADATA = "images", "logits", b"lonas"
# TFLite Micro refuses the scale of a tensor that was always zero, such as a dead ReLU's.
SMALLEST_RANGE = 0.01
_OPTIONS = {
    "CONV_2D": "Conv2DOptions",
    "DEPTHWISE_CONV_2D": "DepthwiseConv2DOptions",
    "FULLY_CONNECTED": "FullyConnectedOptions",
    "MAX_POOL_2D": "Pool2DOptions",
    "AVERAGE_POOL_2D": "Pool2DOptions",
    "MEAN": "ReducerOptions",
    "ADD": "AddOptions",
    "SUB": "SubOptions",
    "MUL": "MulOptions",
}


def _with_buffer(model: Any, content: bytes) -> int:
    model.buffers.append(schema.BufferT(np.frombuffer(content, np.uint8)))
    return len(model.buffers) - 1


def _operator(step: Operator, names: list[str], places: dict[Value, int]) -> Any:
    written = schema.OperatorT(
        names.index(step.name), [places[each] for each in step.inputs], [places[step.output]]
    )
    if kind := _OPTIONS.get(step.name):
        written.builtinOptionsType = getattr(schema.BuiltinOptions, kind)
        written.builtinOptions = getattr(schema, f"{kind}T")(**step.options)
    return written


def convert(classifier: Classifier, about: About) -> bytes:
    lowered = Lowering(classifier)
    steps, model = lowered.operators, schema.ModelT(version=3, buffers=[schema.BufferT()])
    values = dict.fromkeys(each for step in steps for each in (*step.inputs, step.output))
    places, names = {value: at for at, value in enumerate(values)}, sorted({step.name for step in steps})
    # Names take flash, so they are numbers.
    tensors = [schema.TensorT(list(value.shape), name=str(at).encode()) for value, at in places.items()]
    for value, tensor in zip(values, tensors, strict=True):
        if value.constant is not None:
            tensor.type = getattr(schema.TensorType, value.constant.dtype.name.upper())
            tensor.buffer = _with_buffer(model, value.constant.tobytes())
    first, last = places[lowered.image], places[steps[-1].output]
    tensors[first].name, tensors[last].name = INPUT.encode(), OUTPUT.encode()
    codes = [getattr(schema.BuiltinOperator, name) for name in names]
    model.operatorCodes = [schema.OperatorCodeT(code, builtinCode=code) for code in codes]
    model.subgraphs = [
        schema.SubGraphT(tensors, [first], [last], [_operator(each, names, places) for each in steps])
    ]
    model.signatureDefs = [
        schema.SignatureDefT(
            [schema.TensorMapT(INPUT, first)], [schema.TensorMapT(OUTPUT, last)], "serving_default"
        )
    ]
    document = about.model_copy(update={"genome": ""}).dumps()
    model.metadata = [schema.MetadataT(METADATA, _with_buffer(model, document.encode()))]
    return bytes(flatbuffer_utils.convert_object_to_bytearray(model))


def convert_to_time(classifier: Classifier) -> bytes:
    blank = torch.ones(1, len(classifier.mean), *classifier.image_size)
    return quantise(convert(classifier, About(classes=[])), [blank])


def _ranges(content: bytes, batches: Iterable[Tensor]) -> dict[str, dict[str, Any]]:
    """The true extremes of each tensor. The quantiser's own moving average clips them."""
    interpreter = Interpreter(
        model_content=content,
        experimental_preserve_all_tensors=True,
        experimental_op_resolver_type=OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
    )
    interpreter.allocate_tensors()
    graph = flatbuffer_utils.convert_bytearray_to_object(content).subgraphs[0]
    extremes = {int(step.outputs[0]): (0.0, SMALLEST_RANGE) for step in graph.operators}
    for image in (image for batch in batches for image in batch.movedim(1, 3).split(1)):
        interpreter.set_tensor(graph.inputs[0], image.numpy())
        interpreter.invoke()
        for place, (low, high) in extremes.items():
            values = interpreter.get_tensor(place)
            extremes[place] = min(low, values.min()), max(high, values.max())
    return {
        graph.tensors[place].name.decode(): {
            name: np.full([1] * len(graph.tensors[place].shape), value, np.float32)
            for name, value in zip(("min", "max"), pair, strict=True)
        }
        for place, pair in (extremes | {graph.inputs[0]: (0.0, 1.0)}).items()
    }


@unlogged()
def quantise(content: bytes, batches: Iterable[Tensor]) -> bytes:
    from ai_edge_quantizer import qtyping, quantizer, recipe

    maker = quantizer.Quantizer(bytearray(content), recipe.static_wi8_ai8())
    # Many boards' kernels take only one scale for a linear layer.
    maker.add_static_config(
        ".*", qtyping.TFLOperationName.FULLY_CONNECTED, 8, 8, qtyping.QuantGranularity.TENSORWISE
    )
    with captured_stderr():
        result = maker.quantize(
            _ranges(content, batches), enable_progress_bar=False, enable_progress_report=False
        )
    # It puts a larger model's weights behind the flatbuffer, where TFLite Micro silently does not find them.
    inlined = flatbuffer_utils.read_model_from_bytearray(result.quantized_model)
    return bytes(flatbuffer_utils.convert_object_to_bytearray(inlined))


def operators(content: bytes) -> list[str]:
    model = flatbuffer_utils.convert_bytearray_to_object(content)
    return sorted({flatbuffer_utils.opcode_to_name(model, at) for at in range(len(model.operatorCodes))})


class Runner:
    """Takes and gives floats, whatever is inside."""

    def __init__(self, content: bytes, threads: int) -> None:
        self._content = content
        with captured_stderr():
            self._interpreter = Interpreter(model_content=content, num_threads=threads)
            self._interpreter.allocate_tensors()
        self._input, self._output = (
            self._interpreter.get_input_details()[0],
            self._interpreter.get_output_details()[0],
        )
        height, width, channels = self._input["shape"].tolist()[1:]
        self.shape = channels, height, width

    @property
    def about(self) -> str | None:
        model = flatbuffer_utils.convert_bytearray_to_object(self._content)
        own = [each.buffer for each in model.metadata or () if each.name == METADATA]
        return bytes(model.buffers[own[0]].data).decode() if own else None

    def __call__(self, images: Tensor) -> Tensor:
        pixels, (scale, zero) = images.movedim(1, 3).numpy(), self._input["quantization"]
        rows = []
        for image in (pixels / scale + zero).round().clip(-128, 127).astype(np.int8) if scale else pixels:
            self._interpreter.set_tensor(self._input["index"], image[None])
            self._interpreter.invoke()
            rows.append(self._interpreter.get_tensor(self._output["index"]))
        logits, (scale, zero) = torch.from_numpy(np.concatenate(rows)).float(), self._output["quantization"]
        return (logits - zero) * scale if scale else logits
