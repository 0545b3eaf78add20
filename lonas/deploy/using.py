"""What users do with a saved model, besides measuring it."""

import os
from collections.abc import Iterable
from pathlib import Path

from lonas.deploy.exported import read_model_or_export
from lonas.deploy.exporting import export_model
from lonas.errors import LonasError
from lonas.hardware import choose_device
from lonas.model.predict import Prediction, label_files


def predict(
    model: str | Path,
    images: str | Path | Iterable[str | Path],
    top: int = 1,
    *,
    skip_damaged: bool = False,
    device: str = "auto",
) -> list[Prediction]:
    """Label image files, or folders of them. Each prediction's `top` has so many likeliest labels."""
    if top < 1:
        raise LonasError(f"--top must be 1 or more, not {top}.")
    sources = [images] if isinstance(images, str | os.PathLike) else list(images)
    if not all(isinstance(source, str | os.PathLike) for source in sources):
        raise LonasError("predict takes paths. For images in memory, call the module from lonas.load_model.")
    return label_files(
        *read_model_or_export(model), list(map(Path, sources)), top, choose_device(device), skip_damaged
    )


def export(
    model: str | Path,
    out: str | Path | None = None,
    *,
    int8: bool | None = None,
    c_header: bool = False,
    dataset: str | Path | None = None,
    data_dir: str | Path | None = None,
    force: bool = False,
    target: str | None = None,
    clock: float | None = None,
    example: str | None = None,
) -> Path:
    """Write a model as .onnx or .tflite, by default beside it, once its runtime has agreed with PyTorch.

    `dataset` says where the model's images are now: they calibrate `int8`, and measure the file. A fit's
    model keeps the fit's format unless told. `force` replaces files that lonas did not write. `target` and
    `clock` say which board it is for, and default to those of the model's search. `example`, "arduino" or
    "esp-idf", also writes a project for an ESP32-S3 camera board.
    """
    return export_model(
        Path(model),
        Path(out) if out else None,
        int8,
        c_header,
        dataset,
        data_dir,
        force,
        target,
        clock,
        example,
    )[0]
