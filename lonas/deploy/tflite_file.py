"""Lowered operators as a flatbuffer of LiteRT's schema."""

from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.tools import flatbuffer_utils

from lonas.boards.operators import AVERAGE_POOL, CONV, DEPTHWISE, IMAGE, LINEAR, MAX_POOL, Operator
from lonas.deploy.lowering import Lowering

INPUT, OUTPUT, METADATA = "images", "logits", b"lonas"
BUFFER_ALIGNMENT = 16
_OPTIONS = {CONV: "Conv2D", DEPTHWISE: "DepthwiseConv2D", LINEAR: "FullyConnected", "MEAN": "Reducer"}
_OPTIONS |= {MAX_POOL: "Pool2D", AVERAGE_POOL: "Pool2D", "ADD": "Add", "SUB": "Sub", "MUL": "Mul"}
# As LiteRT's op_version.cc has them. Other int8 operators are of version 2, and float ones of version 1.
_INT8_VERSIONS = {CONV: 3, DEPTHWISE: 3, LINEAR: 4, "HARD_SWISH": 1}
_GROUPED_CONV_VERSION, _ENLARGING_MUL_VERSION = 6, 3


def _with_buffer(model: Any, content: bytes) -> int:
    model.buffers.append(schema.BufferT(np.frombuffer(content, np.uint8)))
    return len(model.buffers) - 1


def _with_options(written: Any, operator: Operator, has_relu: bool) -> Any:
    options = {"fusedActivationFunction": schema.ActivationFunctionType.RELU} if has_relu else {}
    if operator.name in (CONV, DEPTHWISE, MAX_POOL, AVERAGE_POOL):
        padding = schema.Padding.SAME if operator.is_same else schema.Padding.VALID
        options |= {"padding": padding, "strideH": operator.stride[0], "strideW": operator.stride[1]}
    if operator.name in (MAX_POOL, AVERAGE_POOL):
        options |= {"filterHeight": operator.kernel[0], "filterWidth": operator.kernel[1]}
    if operator.name == DEPTHWISE:
        options["depthMultiplier"] = 1
    if kind := _OPTIONS.get(operator.name):
        written.builtinOptionsType = getattr(schema.BuiltinOptions, f"{kind}Options")
        written.builtinOptions = getattr(schema, f"{kind}OptionsT")(**options)
    return written


def model_of(lowered: Lowering, metadata: bytes) -> Any:
    """Results keep the order of their operators, by which TFLite Micro breaks ties in its arena."""
    model, tensors, steps = schema.ModelT(version=3, buffers=[schema.BufferT()]), list[Any](), []
    names = sorted({each.name for each in lowered.operators})

    def tensor(shape: tuple[int, ...], **fields: Any) -> int:
        # Names take flash, so they are numbers.
        tensors.append(schema.TensorT(list(shape), name=str(len(tensors)).encode(), **fields))
        return len(tensors) - 1

    channels, height, width = lowered.operators[0].source
    places = {IMAGE: tensor((1, height, width, channels))}
    for position, operator in enumerate(lowered.operators):
        inputs = [places[each] for each in operator.sources]
        is_flat = operator.name in (LINEAR, "MEAN") or all(len(tensors[each].shape) == 2 for each in inputs)
        for constant in lowered.constants[position]:
            kind = getattr(schema.TensorType, constant.dtype.name.upper())
            inputs.append(tensor(constant.shape, type=kind, buffer=_with_buffer(model, constant.tobytes())))
        channels, height, width = operator.result
        places[position] = tensor((1, channels) if is_flat else (1, height, width, channels))
        written = schema.OperatorT(names.index(operator.name), inputs, [places[position]])
        steps.append(_with_options(written, operator, position in lowered.with_relu))
    first, last = 0, len(tensors) - 1
    tensors[first].name, tensors[last].name = INPUT.encode(), OUTPUT.encode()
    codes = [getattr(schema.BuiltinOperator, name) for name in names]
    model.operatorCodes = [schema.OperatorCodeT(code, builtinCode=code) for code in codes]
    model.subgraphs = [schema.SubGraphT(tensors, [first], [last], steps)]
    model.signatureDefs = [
        schema.SignatureDefT(
            [schema.TensorMapT(INPUT, first)], [schema.TensorMapT(OUTPUT, last)], "serving_default"
        )
    ]
    model.metadata = [schema.MetadataT(METADATA, _with_buffer(model, metadata))]
    return model


def _version(name: str, inputs: list[Any], output: Any) -> int:
    if name == CONV and inputs[0].shape[3] != inputs[1].shape[3]:
        return _GROUPED_CONV_VERSION
    if output.type != schema.TensorType.INT8:
        return 1
    if name == "MUL":
        first, second, product = (each.quantization.scale[0] for each in (*inputs, output))
        if first * second >= product:
            return _ENLARGING_MUL_VERSION
    return _INT8_VERSIONS.get(name, 2)


class _AlignedBuffer(schema.BufferT):  # type: ignore[misc]
    """The schema asks for this alignment, which the generated Python leaves out."""

    def Pack(self, builder: Any) -> Any:
        if self.data is not None:
            builder.Prep(BUFFER_ALIGNMENT, len(self.data))
        return super().Pack(builder)


class _SharingBuilder(flatbuffers.Builder):  # type: ignore[misc]
    """Weights and biases have an int64 zero point of 0 for each channel. Those of one width share a list."""

    def __init__(self) -> None:
        super().__init__()
        self._zeros: dict[int, int] = {}

    def CreateNumpyVector(self, values: Any) -> Any:
        if values.dtype != np.int64 or values.any():
            return super().CreateNumpyVector(values)
        if len(values) not in self._zeros:
            self._zeros[len(values)] = super().CreateNumpyVector(values)
        return self._zeros[len(values)]


def packed(model: Any) -> bytes:
    graph = model.subgraphs[0]
    for step in graph.operators:
        code, name = (
            model.operatorCodes[step.opcodeIndex],
            flatbuffer_utils.opcode_to_name(model, step.opcodeIndex),
        )
        needed = _version(name, [graph.tensors[each] for each in step.inputs], graph.tensors[step.outputs[0]])
        code.version = max(code.version, needed)
    model.buffers = [
        _AlignedBuffer(None if each.data is None else np.frombuffer(bytes(each.data), np.uint8))
        for each in model.buffers
    ]
    builder = _SharingBuilder()
    builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
    return bytes(builder.Output())
