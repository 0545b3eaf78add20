"""From a saved model to a file for a device, measured in its own runtime."""

import hashlib
import logging
from collections.abc import Iterator
from pathlib import Path

import torch
from torch import Tensor, nn

from lonas.api.evaluate import data_settings_of
from lonas.api.loading import quietly_read
from lonas.costs import COSTS
from lonas.data.builtin import needs_download
from lonas.data.dataset import ImageData
from lonas.data.names import data_folder
from lonas.deploy.c_header import c_header as header_text
from lonas.deploy.exported import InRuntime, exported_bytes
from lonas.deploy.formats import converter, format_of, require_format
from lonas.deploy.micro import arena_bytes
from lonas.deploy.record import About, ExportRecord, record_path
from lonas.errors import LonasError, visible
from lonas.files import write_atomically
from lonas.spaces.registry import space_of
from lonas.training.evaluation import predicted_labels, tally
from lonas.training.model_card import MODEL_FILE, ModelCard
from lonas.training.model_file import read_model

logger = logging.getLogger(__name__)

CALIBRATION_IMAGES, CALIBRATED_AT_ONCE = 512, 16
NOTABLE_LOSS = 1.0


def export_model(
    model: Path,
    out: Path | None,
    int8: bool = False,
    c_header: bool = False,
    dataset: str | Path | None = None,
    data_dir: str | Path | None = None,
) -> tuple[Path, ExportRecord]:
    out = out or (model / MODEL_FILE if model.is_dir() else model).with_suffix(
        ".tflite" if c_header else ".onnx"
    )
    if not (format_name := format_of(out)):
        raise LonasError(f"--out must end in .onnx or .tflite, and {out} does not.")
    if c_header and format_name != "tflite":
        raise LonasError("--c-header is for TFLite Micro, so --out must end in .tflite.")
    require_format(format_name)
    card = read_model(model)[1]
    try:
        data = _data_of(card, dataset, data_dir)
    except LonasError as error:
        if dataset or int8:
            raise LonasError(
                f"{error} Export reads the model's images: say where they are with --dataset."
            ) from None
        logger.warning("The exported file's accuracy is not measured. %s", error)
        data = None
    return out, write_export(model, out, data, int8, c_header)


def _data_of(card: ModelCard, dataset: str | Path | None, data_dir: str | Path | None) -> ImageData:
    settings = data_settings_of(card, dataset, data_dir)
    if not dataset and needs_download(settings.dataset, data_folder(settings.data_dir)):
        raise LonasError(f"{settings.dataset} is not on this machine.")
    data = quietly_read(settings, card.reading)
    if data.classes != card.classes:
        raise LonasError(f"{settings.dataset} does not have the model's classes.")
    if data.fingerprint != card.data_fingerprint:
        logger.warning("This is not the data that the model was trained on, so the accuracy may mislead.")
    return data


def about_of(card: ModelCard) -> About:
    return About(**card.model_dump(include=set(About.model_fields)))


def _calibration_batches(data: ImageData) -> Iterator[Tensor]:
    order = torch.randperm(len(data.train), generator=torch.Generator().manual_seed(0))
    drawn = data.train.subset(order[:CALIBRATION_IMAGES])
    if not (fresh := drawn.unlike(data.test)).all():
        logger.warning(
            "%d of the images for calibration are also test images, and are left out.", (~fresh).sum()
        )
    if not fresh.any():
        raise LonasError("Every training image is also a test image, so none can calibrate int8.")
    return (drawn.images(each) / 255 for each in fresh.nonzero().flatten().split(CALIBRATED_AT_ONCE))


def _accuracy(module: nn.Module, data: ImageData) -> float:
    return tally(
        data.classes, data.test.labels, predicted_labels(module, data.test, torch.device("cpu"))
    ).accuracy


def write_export(model: Path, out: Path, data: ImageData | None, int8: bool, c_header: bool) -> ExportRecord:
    (classifier, card), format_name = read_model(model), str(format_of(out))
    calibration = _calibration_batches(data) if int8 and data else None
    content, difference = exported_bytes(classifier, about_of(card), format_name, calibration)
    digest = hashlib.sha256(content).hexdigest()
    record = ExportRecord(
        file=out.name, sha256=digest, card=card, int8=int8, flash=len(content), difference=difference
    )
    if data:
        record.test_accuracy = _accuracy(classifier, data)
        record.exported_accuracy = _accuracy(InRuntime(format_name, content), data)
        if (loss := record.test_accuracy - record.exported_accuracy) > NOTABLE_LOSS:
            logger.warning("The exported file is %.1f points less accurate than the model.", loss)
    if format_name == "tflite":
        record.ram, record.operators = arena_bytes(content), converter(format_name).operators(content)
        if any(
            isinstance(each, nn.Conv2d) and 1 < each.groups < each.in_channels
            for each in classifier.modules()
        ):
            logger.warning("This network has grouped convolutions, which some boards' kernels refuse.")
        labels = "".join(f"{visible(name)}\n" for name in card.classes)
        write_atomically(out.with_suffix(".labels.txt"), labels.encode())
    if c_header:
        arena = record.ram or _estimated_arena(card) * (1 if int8 else 4)
        write_atomically(out.with_suffix(".h"), header_text(out.stem, content, record, arena).encode())
    write_atomically(out, content)
    record.write(record_path(out))
    return record


def _estimated_arena(card: ModelCard) -> int:
    logger.warning("tflite-micro is not installed, so the arena's size is an estimate.")
    measure = COSTS["ram"].measure
    assert measure
    return measure(space_of(card.genome, card.network), card.genome)
