"""A saved model as ONNX, checked in ONNX Runtime before it is written."""

import json
import logging
import warnings
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import torch
from torch import nn

from lonas.errors import LonasError, missing_extra
from lonas.files import write_atomically
from lonas.training.model_card import ModelCard
from lonas.training.model_file import read_model

CHECKED_BATCHES = (1, 5)
TOLERANCE = 1e-3
"""Of the largest logit."""


class Exported(NamedTuple):
    path: Path
    difference: float
    """The largest one between the file's logits and PyTorch's."""


def export_onnx(model: Path, out: Path | None) -> Exported:
    out = out or (model / "model.onnx" if model.is_dir() else model.with_suffix(".onnx"))
    if not all(map(find_spec, ("onnx", "onnxruntime", "onnxscript"))):
        raise missing_extra("export", "onnx")
    if out.suffix.lower() != ".onnx":
        raise LonasError(f"--out must end in .onnx, and {out} does not.")
    classifier, card = read_model(model)
    content = _as_onnx(classifier, card)
    difference = _checked_difference(content, classifier, card)
    write_atomically(out, content)
    return Exported(out, difference)


def _images(count: int, card: ModelCard) -> torch.Tensor:
    generator = torch.Generator().manual_seed(count)
    return torch.rand(count, card.network.channels, *card.network.image_size, generator=generator)


def _as_onnx(classifier: nn.Module, card: ModelCard) -> bytes:
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            classifier,
            (_images(2, card),),
            input_names=["images"],
            output_names=["logits"],
            dynamic_shapes=({0: torch.export.Dim("batch")},),
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    proto = program.model_proto
    for node in proto.graph.node:
        del node.metadata_props[:]  # Stack traces, with this machine's paths.
    metadata = {
        "classes": json.dumps(card.classes, ensure_ascii=False),
        "genome": card.genome,
        "pixel_range": json.dumps(card.pixel_range),
        "input": "float32 (batch, channels, height, width), 0 to 1; resize the whole image bilinearly",
    }
    for key, value in metadata.items():
        proto.metadata_props.add(key=key, value=value)
    return proto.SerializeToString()


@torch.no_grad()
def _checked_difference(content: bytes, classifier: nn.Module, card: ModelCard) -> float:
    import onnxruntime

    onnxruntime.disable_telemetry_events()  # Windows ignores the variable that `import lonas` sets.
    session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
    batches = [_images(count, card) for count in CHECKED_BATCHES]
    found = torch.cat([torch.from_numpy(session.run(None, {"images": each.numpy()})[0]) for each in batches])
    expected = classifier(torch.cat(batches))
    difference = (found - expected).abs().max().item()
    if not difference <= TOLERANCE * max(1.0, expected.abs().max().item()):
        raise LonasError(
            f"ONNX Runtime's logits differ from PyTorch's by {difference:.2g}. Nothing was written."
        )
    return difference
