"""TFLite files: made int8 by LiteRT's quantiser, and run by its interpreter."""

import math
from collections.abc import Iterable
from itertools import chain, islice

import numpy as np
import torch
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from ai_edge_litert.schema_py_generated import TensorType
from ai_edge_litert.tools import flatbuffer_utils
from torch import Tensor

from lonas.boards.operators import CONV, DEPTHWISE
from lonas.deploy.activations import STEPS, Activations, Ranges
from lonas.deploy.lowering import Lowering
from lonas.deploy.quiet import captured_stderr, unlogged
from lonas.deploy.tflite_file import METADATA, model_of, packed
from lonas.errors import LonasError
from lonas.model.file import Classifier
from lonas.runs.export_record import About

# A few outliers can stretch a tensor's range until its other values all round alike. So unless the logits'
# error is small beside their spread, these shares of each tensor's values are clipped in turn.
CLIPPED_SHARES, SMALL_ERROR, JUDGED_IMAGES = (0, 1e-5, 1e-4, 1e-3), 0.04, 96
WEIGHT_STEPS = 127
# Well within int32, to which the products are added.
MOST_BIAS_STEPS = 2**28
# The reference kernels take about a second for each two billion.
MOST_REFERENCE_MACS = 100_000_000


def _metadata(about: About) -> bytes:
    return about.model_copy(update={"genome": ""}).dumps().encode()


def convert(classifier: Classifier, about: About) -> bytes:
    return packed(model_of(Lowering(classifier), _metadata(about)))


def with_about(content: bytes, about: About) -> bytes:
    model = flatbuffer_utils.convert_bytearray_to_object(content)
    for each in model.metadata:
        if each.name == METADATA:
            model.buffers[each.buffer].data = _metadata(about)
    return packed(model)


def convert_to_time(classifier: Classifier, int8: bool) -> bytes:
    """Always as int8, which is what a TFLite file is for."""
    blank = torch.ones(1, len(classifier.mean), *classifier.image_size)
    return quantise(convert(classifier, About(classes=[])), [blank])


def _with_room_for_biases(content: bytes, ranges: Ranges) -> bytes:
    """A bias is stored in steps of its input's times its filter's, so a filter of nearly zero overflows it.

    Such a filter gets one weight that is large enough, which moves its output by 0.01% of the bias.
    """
    model = flatbuffer_utils.convert_bytearray_to_object(content)
    tensors = model.subgraphs[0].tensors
    for step in model.subgraphs[0].operators:
        if (name := flatbuffer_utils.opcode_to_name(model, step.opcodeIndex)) in (CONV, DEPTHWISE):
            source, filters, bias = (tensors[place] for place in step.inputs)
            weights, biases = (
                np.frombuffer(bytes(model.buffers[each.buffer].data), np.float32).copy()
                for each in (filters, bias)
            )
            rows = weights.reshape(len(biases), -1) if name == CONV else weights.reshape(-1, len(biases)).T
            ends = ranges[source.name.decode()]
            input_step = (ends["max"] - ends["min"]).item() / STEPS
            least = np.abs(biases) * WEIGHT_STEPS / (input_step * MOST_BIAS_STEPS)
            rows[:, 0] = np.where(np.abs(rows).max(1) < least, least, rows[:, 0])
            model.buffers[filters.buffer].data = weights.view(np.uint8)
    return packed(model)


def _with_ranges(content: bytes, ranges: Ranges) -> bytes:
    from ai_edge_quantizer import qtyping, quantizer, recipe

    maker = quantizer.Quantizer(bytearray(_with_room_for_biases(content, ranges)), recipe.static_wi8_ai8())
    # Many boards' kernels take only one scale for a linear layer.
    maker.add_static_config(
        ".*", qtyping.TFLOperationName.FULLY_CONNECTED, 8, 8, qtyping.QuantGranularity.TENSORWISE
    )
    with captured_stderr():
        result = maker.quantize(ranges, enable_progress_bar=False, enable_progress_report=False)
    # It puts a larger model's weights behind the flatbuffer, where TFLite Micro silently does not find them.
    return packed(flatbuffer_utils.read_model_from_bytearray(result.quantized_model))


@unlogged()
def quantise(content: bytes, batches: Iterable[Tensor]) -> bytes:
    """With the ranges that keep the logits nearest to the float ones on those images."""
    rest = (image for batch in batches for image in batch)
    first = list(islice(rest, JUDGED_IMAGES))
    activations, judged = Activations(content, chain(first, rest)), torch.stack(first)
    expected = Runner(content, 1)(judged)
    best = math.inf, b""
    for clipped in CLIPPED_SHARES:
        file = _with_ranges(content, activations.ranges(clipped))
        error = (Runner(file, 1)(judged) - expected).square().mean().sqrt().item()
        if (best := min(best, (error, file)))[0] <= SMALL_ERROR * expected.std(correction=0):
            break
    return best[1]


def runs_like_a_board(content: bytes) -> bool:
    """Whether the reference kernels are worth their time: the file is int8, and small enough for a board."""
    model = flatbuffer_utils.convert_bytearray_to_object(content)
    tensors, macs = (graph := model.subgraphs[0]).tensors, 0
    for step in graph.operators:
        if flatbuffer_utils.opcode_to_name(model, step.opcodeIndex) in (CONV, DEPTHWISE):
            macs += math.prod(
                [*tensors[step.inputs[1]].shape.tolist(), *tensors[step.outputs[0]].shape[1:3].tolist()]
            )
    return tensors[graph.inputs[0]].type == TensorType.INT8 and macs <= MOST_REFERENCE_MACS


class Runner:
    """Takes and gives floats, whatever is inside. The slow reference kernels round as a board's do."""

    def __init__(self, content: bytes, threads: int, by_reference: bool = False) -> None:
        self._content, kernels = content, OpResolverType.BUILTIN_REF if by_reference else OpResolverType.AUTO
        with captured_stderr():
            self._interpreter = Interpreter(
                model_content=content, num_threads=threads, experimental_op_resolver_type=kernels
            )
            try:
                self._interpreter.allocate_tensors()
            except RuntimeError as error:
                raise LonasError(f"LiteRT cannot run this network: {error}") from None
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

    @property
    def output_quantisation(self) -> tuple[float, int]:
        """The scale and the zero point."""
        scale, zero = self._output["quantization"]
        return scale or 1.0, zero

    def __call__(self, images: Tensor) -> Tensor:
        pixels, (scale, zero) = images.movedim(1, 3).numpy(), self._input["quantization"]
        rows = []
        for image in (pixels / scale + zero).round().clip(-128, 127).astype(np.int8) if scale else pixels:
            self._interpreter.set_tensor(self._input["index"], image[None])
            self._interpreter.invoke()
            rows.append(self._interpreter.get_tensor(self._output["index"]))
        scale, zero = self.output_quantisation
        return (torch.from_numpy(np.concatenate(rows)).float() - zero) * scale
