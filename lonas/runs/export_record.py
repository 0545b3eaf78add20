"""What an exported file says of itself, and the record beside it. No torch."""

import hashlib
from pathlib import Path
from typing import Self

from pydantic import Base64Bytes, Field, model_validator

from lonas.data.reading import Aspects, PixelRange, StoredRules
from lonas.quantities.intervals import Interval
from lonas.runs.assessment import Assessment
from lonas.runs.model_card import ModelCard
from lonas.runs.summary import TrainingSummary
from lonas.runs.thresholds import Thresholds, require_a_class
from lonas.storage.files import Stored


class About(Stored):
    """Inside the file, so it is all that `predict` needs, and has no path."""

    KIND = "lonas-exported"

    classes: list[str]
    genome: str = ""
    data_rules: StoredRules = 1
    pixel_range: PixelRange | None = None
    aspects: Aspects | None = None
    donor: str | None = None
    thresholds: Thresholds = Thresholds()

    @model_validator(mode="after")
    def _is_sound(self) -> Self:
        require_a_class(self.thresholds, self.classes)
        return self


class ExportRecord(Stored):
    KIND = "lonas-export-record"
    IF_DAMAGED = "Delete it, or export again."

    file: str
    sha256: str
    card: ModelCard
    """The model's, with the file's own thresholds."""
    int8: bool
    flash: int
    ram: int | None = None
    """TFLite Micro's arena on the target, or the largest."""
    target: str | None = None
    arenas: dict[str, int] = Field(default_factory=dict)
    instructions: int | None = None
    """For one image, on the one target that has an estimate."""
    megahertz: float | None = None
    operators: list[str] = Field(default_factory=list)
    difference: float
    """The largest one between PyTorch's logits and those of the file before it was quantised."""
    test_accuracy: float | None = None
    exported_accuracy: float | None = None
    test_images: int | None = None
    test_interval: Interval | None = None
    exported_interval: Interval | None = None
    assessment: Assessment | None = None
    """Of the file itself, in its runtime. Records of 0.3 and earlier have only its accuracy."""
    model_checksum: str | None = None
    companions: dict[str, str] | None = None
    """The SHA-256 of each other file that was written with it, by its suffix."""
    examples: list[str] = Field(default_factory=list)
    """The kinds of example project beside it, which have its header."""
    trained_on: dict[str, Base64Bytes] = Field(default_factory=dict)
    """The model's hashes of its training images."""

    def as_exported(self, summary: TrainingSummary) -> TrainingSummary:
        """Its model's summary, with the file's own figures where the record has them."""
        return summary.model_copy(update=dict(self.assessment or {}))

    def is_of(self, card: ModelCard, summary: TrainingSummary | None, checksum: str | None) -> bool:
        """Whether it was exported from that model. Older records have only its card and its accuracy."""
        if self.model_checksum:
            return self.model_checksum == checksum
        has_figures = summary and self.test_accuracy is not None
        return self.card == card and not (
            has_figures and summary and summary.test.accuracy != self.test_accuracy
        )


def digest_of(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def record_path(exported: Path) -> Path:
    return exported.with_name(f"{exported.name}.json")


def record_of(exported: Path) -> ExportRecord | None:
    """None if there is none, or it is of another file."""
    if not (exported.is_file() and record_path(exported).exists()):
        return None
    record = ExportRecord.read(record_path(exported))
    return record if record.sha256 == digest_of(exported.read_bytes()) else None
