"""What an exported file says of itself, and the record beside it. No torch."""

import hashlib
from pathlib import Path
from typing import Literal

from pydantic import Field

from lonas.data.reading import FIRST_RULES, PixelRange, StoredRules
from lonas.files import Stored
from lonas.training.model_card import ModelCard

Format = Literal["onnx", "tflite"]


class About(Stored):
    """Inside the file, so it is all that `predict` needs, and has no path."""

    KIND = "lonas-exported"

    classes: list[str]
    genome: str = ""
    data_rules: StoredRules = FIRST_RULES
    pixel_range: PixelRange | None = None


class ExportRecord(Stored):
    KIND = "lonas-export-record"
    IF_DAMAGED = "Delete it, or export again."

    file: str
    sha256: str
    card: ModelCard
    int8: bool
    flash: int
    ram: int | None = None
    """TFLite Micro's arena."""
    operators: list[str] = Field(default_factory=list)
    difference: float
    """The largest one between PyTorch's logits and those of the file before it was quantised."""
    test_accuracy: float | None = None
    exported_accuracy: float | None = None


def record_path(exported: Path) -> Path:
    return exported.with_name(f"{exported.name}.json")


def record_of(exported: Path) -> ExportRecord | None:
    """None if there is none, or it is of another file."""
    if not (exported.is_file() and record_path(exported).exists()):
        return None
    record = ExportRecord.read(record_path(exported))
    return record if record.sha256 == hashlib.sha256(exported.read_bytes()).hexdigest() else None
