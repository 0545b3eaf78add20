"""`predict`: the labels that a saved model or an exported file gives to image files."""

import os
from collections.abc import Iterable
from pathlib import Path

from lonas.deploy.exported import read_model_or_export
from lonas.errors import LonasError
from lonas.model.predict import Prediction, label_files
from lonas.runtime.hardware import choose_device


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
