"""ONNX files: exported by PyTorch, and quantised and run by ONNX Runtime."""

import io
import json
import logging
import tempfile
import warnings
from collections.abc import Iterable
from pathlib import Path
from types import SimpleNamespace

import onnx
import onnxruntime
import torch
from torch import Tensor

from lonas.deploy.quiet import unlogged
from lonas.model.file import Classifier
from lonas.runs.export_record import About

INPUT, OUTPUT = "images", "logits"
# ONNX Runtime 1.17 reads nothing newer than IR 9 and opset 20.
IR_VERSION, OPSET = 8, 18
# Without VNNI, x86 sums pairs of products in 16 bits, which 7-bit weights cannot overflow.
WEIGHT_STEPS = 64
onnxruntime.disable_telemetry_events()  # Windows ignores the variable that `import lonas` sets.


def _blank(classifier: Classifier, count: int) -> tuple[Tensor]:
    return (torch.zeros(count, len(classifier.mean), *classifier.image_size),)


def convert(classifier: Classifier, about: About) -> bytes:
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            classifier,
            _blank(classifier, 2),
            input_names=[INPUT],
            output_names=[OUTPUT],
            dynamic_shapes=({0: torch.export.Dim("batch")},),
            opset_version=OPSET,
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    proto = program.model_proto
    graph, proto.ir_version = proto.graph, IR_VERSION
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.value_info, *graph.initializer):
        del part.metadata_props[:]  # These need IR 10, and hold stack hashes with this machine's paths.
    return with_about(proto.SerializeToString(), about)


def with_about(content: bytes, about: About) -> bytes:
    proto = onnx.load_model_from_string(content)
    metadata = {
        "classes": json.dumps(about.classes, ensure_ascii=False),
        "genome": about.genome,
        "pixel_range": json.dumps(about.pixel_range),
        "aspects": json.dumps(about.aspects),
        "input": "float32 (batch, channels, height, width), 0 to 1; resize the whole image bilinearly",
        "donor": about.donor or "",
        "thresholds": about.thresholds.model_dump_json(),
        "lonas": about.dumps(),
    }
    onnx.helper.set_model_props(proto, metadata)
    return proto.SerializeToString()


def convert_to_time(classifier: Classifier, int8: bool) -> bytes:
    """By the older exporter, which gives the same layers in a fraction of a second."""
    file = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(classifier, _blank(classifier, 1), file, input_names=[INPUT], dynamo=False)  # type: ignore[arg-type]
    return quantise(file.getvalue(), [_blank(classifier, 1)[0] + 1]) if int8 else file.getvalue()


def quantise(content: bytes, batches: Iterable[Tensor]) -> bytes:
    from onnxruntime.quantization import quantize_static

    feeds = ({INPUT: batch.contiguous().numpy()} for batch in batches)
    reader = SimpleNamespace(get_next=lambda: next(feeds, None))
    with unlogged(), tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "model.onnx")).write_bytes(content)
        quantize_static(path, path, reader, per_channel=True, reduce_range=True)
        return path.read_bytes()


class Runner:
    def __init__(self, content: bytes, threads: int) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        self._session = onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])
        self.shape = tuple(self._session.get_inputs()[0].shape[1:])

    @property
    def about(self) -> str | None:
        metadata = self._session.get_modelmeta().custom_metadata_map
        if "lonas" not in metadata and "classes" in metadata:  # From lonas 0.1.
            return About(classes=json.loads(metadata["classes"])).dumps()
        return metadata.get("lonas")

    def __call__(self, images: Tensor) -> Tensor:
        return torch.from_numpy(self._session.run(None, {INPUT: images.contiguous().numpy()})[0])
