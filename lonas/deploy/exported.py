"""Making an exported file's bytes, and running them in the place of the model."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from lonas.data.dedup.seen_images import SeenImages
from lonas.deploy.formats import RUNTIMES, converter, format_of
from lonas.errors import LonasError
from lonas.model.decision import leeway
from lonas.model.file import Classifier, read_model
from lonas.runs.export_record import About, record_of, record_path
from lonas.runs.model_card import ModelCard
from lonas.runs.thresholds import Thresholds
from lonas.spaces.spec import NetworkSpec

CHECKED_BATCHES = (1, 5)
# Of an int8 output.
NEAR_TIE_STEPS = 12
TOLERANCE = 1e-3
"""Of the largest logit."""


class InRuntime(nn.Module):
    """An exported file as a module. It runs on the CPU, wherever its images are.

    With `as_on_a_board`, an int8 TFLite file gives the labels that a microcontroller's rounding does.
    """

    seen_images = SeenImages()
    thresholds = Thresholds()

    def __init__(self, format_name: str, content: bytes, as_on_a_board: bool = False) -> None:
        super().__init__()
        runtime = converter(format_name)
        self.runner = runtime.Runner(content, torch.get_num_threads())
        is_for_a_board = as_on_a_board and format_name == "tflite" and runtime.runs_like_a_board(content)
        self._reference = runtime.Runner(content, 1, by_reference=True) if is_for_a_board else None

    def forward(self, images: Tensor) -> Tensor:
        logits = self.runner(images := images.cpu())
        if not self._reference:
            return logits
        # The reference kernels are fifty times as slow, and rounding decides only near a tie or a threshold.
        near = NEAR_TIE_STEPS * self.runner.output_quantisation[0]
        if (close := leeway(logits, self.thresholds) <= near).any():
            logits[close] = self._reference(images[close])
        return logits


def random_images(classifier: Classifier, count: int) -> Tensor:
    generator = torch.Generator().manual_seed(count)
    return torch.rand(count, len(classifier.mean), *classifier.image_size, generator=generator)


@torch.no_grad()
def exported_bytes(
    classifier: Classifier, about: About, format_name: str, calibration: Iterable[Tensor] | None
) -> tuple[bytes, float]:
    """Return the file, in int8 if there are images to calibrate on, and its float logits' largest error."""
    content = converter(format_name).convert(classifier, about)
    batches = [random_images(classifier, count) for count in CHECKED_BATCHES]
    found, expected = (
        torch.cat(list(map(InRuntime(format_name, content), batches))),
        classifier(torch.cat(batches)),
    )
    difference = (found - expected).abs().max().item()
    if not difference <= TOLERANCE * max(1.0, expected.abs().max().item()):
        raise LonasError(
            f"{RUNTIMES[format_name]}'s logits differ from PyTorch's by {difference:.2g}. Nothing was "
            "written."
        )
    return content if calibration is None else converter(format_name).quantise(
        content, calibration
    ), difference


def read_model_or_export(source: str | Path) -> tuple[Classifier | InRuntime, ModelCard]:
    """The card of a file that has no record beside it names no data set."""
    if not (format_name := format_of(path := Path(source))):
        return read_model(path)
    if not path.exists():
        raise LonasError(f"{path} does not exist.")
    if not (record := record_of(path)) and record_path(path).exists():
        raise LonasError(
            f"{path} is damaged, or was changed: it does not match the checksum in {record_path(path).name}. "
            "Run `lonas export` with --force, or if you changed it yourself, delete that record."
        )
    converter(format_name)
    try:
        module = InRuntime(format_name, path.read_bytes(), as_on_a_board=True)
    except Exception as error:  # Each runtime has its own, with no common base.
        raise LonasError(f"{path} is truncated, damaged or not a {format_name} file: {error}") from None
    if record:
        module.seen_images = SeenImages.unpacked(record.trained_on, record_path(path))
        module.thresholds = record.card.thresholds
        return module, record.card
    if not module.runner.about:
        raise LonasError(f"{path} was not exported by lonas: it does not name its classes.")
    about, (channels, *size) = About.loads(module.runner.about, path), module.runner.shape
    spec = NetworkSpec(channels, tuple(size), len(about.classes))
    module.thresholds = about.thresholds
    unknown: dict[str, Any] = {
        "mean": [],
        "std": [],
        "dataset": "",
        "data_dir": None,
        "skip_damaged": False,
        "data_fingerprint": "",
    }
    return module, ModelCard(network=spec, **about.model_dump(exclude={"donor"}), **unknown)
