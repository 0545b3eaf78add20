"""Exported files as plain data and as text."""

from pathlib import Path
from typing import Any, Literal, NamedTuple

from lonas.deploy.formats import RUNTIMES, format_of
from lonas.deploy.output_files import example_folder
from lonas.quantities.intervals import accuracy_in_words, interval_of, span
from lonas.quantities.shape import Shape
from lonas.quantities.units import format_size
from lonas.report.boards import arenas_in_words, frame_in_words, speed_in_words
from lonas.report.training import evaluation_record
from lonas.runs.export_record import ExportRecord, record_of, record_path
from lonas.runs.model_card import MODEL_FILE, ModelCard
from lonas.runs.trainings import finished_training
from lonas.storage.tensor_files import read_header, stated_checksum

_FIGURES = {"int8", "flash", "ram", "operators", "test_accuracy", "exported_accuracy"}
_FIGURES |= {
    "target",
    "examples",
    "arenas",
    "instructions",
    "megahertz",
    "test_images",
    "test_interval",
    "exported_interval",
}


class Export(NamedTuple):
    path: Path
    record: ExportRecord
    status: Literal["current", "outdated", "damaged"] = "current"

    @property
    def files(self) -> list[Path]:
        return [self.path, *map(self.path.with_suffix, self.record.companions or ()), record_path(self.path)]


def export_at(path: Path) -> Export:
    """As it stands to the model beside it."""
    if not (record := record_of(path)):
        return Export(path, ExportRecord.read(record_path(path)), "damaged")
    model, training = path.with_name(MODEL_FILE), finished_training(path.parent)
    summary = training.summary if training else None
    if model.exists() and not record.is_of(
        read_header(model, ModelCard), summary, stated_checksum(model, ModelCard)
    ):
        return Export(path, record, "outdated")
    if summary and record.exported_accuracy is not None and not record.test_images:  # An older record.
        record.test_images, record.test_interval = summary.test.images, summary.test.interval
        record.exported_interval = interval_of(record.exported_accuracy, summary.test.images)
    return Export(path, record)


def exports_in(folder: Path) -> list[Export]:
    return [
        export_at(path) for path in sorted(folder.iterdir()) if format_of(path) and record_path(path).exists()
    ]


def export_record(export: Export) -> dict[str, Any]:
    about: dict[str, Any] = {
        "export": str(export.path),
        "files": list(map(str, export.files)),
        "status": export.status,
    }
    about["classes"] = export.record.card.classes
    about["evaluation"] = export.record.assessment and evaluation_record(export.record.assessment.test)
    about["thresholds"] = export.record.card.thresholds.model_dump()
    return about | export.record.model_dump(include=_FIGURES)


def frame_of(record: ExportRecord) -> str:
    spec = record.card.network
    image = Shape(spec.channels, *spec.image_size)
    return (
        frame_in_words(image, record.card.aspects, record.megahertz, record.target) if record.arenas else ""
    )


def files_in_words(export: Export, with_costs: bool = True) -> str:
    """A fit has its costs in a table, and leaves them out here."""
    path, record, status = export
    if status != "current":
        cause = "is of an earlier model" if status == "outdated" else "does not match its checksum"
        return (
            f"{path} is {status}: it {cause}. Run `lonas export{' --force' * (status == 'damaged')}` again."
        )
    arena = f", with an arena of {format_size(record.ram)} in TFLite Micro" if record.ram else ""
    costs = f", {format_size(record.flash)}{arena}" * with_costs
    beside = ", ".join(each.name for each in export.files[1:])
    lines = [f"Saved {path}: {'int8' if record.int8 else 'float'}{costs}. Beside it: {beside}."]
    lines.append(arenas_in_words(record.arenas, record.target))
    if with_costs:
        lines += speed_in_words(record.instructions, record.megahertz, record.target), frame_of(record)
    if donor := record.card.origin and record.card.origin.donor:
        lines.append(f"Its weights come from {donor}.")
    lines += [f"A project to start from is in {example_folder(path, kind)}." for kind in record.examples]
    return "\n".join(filter(None, lines))


def accuracy_of_export(export: Export) -> str:
    if export.status != "current":
        return ""
    record, runtime = export.record, RUNTIMES[str(format_of(export.path))]
    lines = [f"In {runtime} its logits are within {record.difference:.1g} of PyTorch's."] * (not record.int8)
    if record.exported_accuracy is not None:
        test = record.assessment and record.assessment.test
        exported = accuracy_in_words(record.exported_accuracy, record.test_images, record.exported_interval)
        plain = f"{record.test_accuracy:.2f}%" + (
            f" ({span(each)})" if (each := record.test_interval) else ""
        )
        lines.append(
            f"Test accuracy in {runtime}: {test.in_words if test else exported}. In PyTorch: {plain}."
        )
        if assessment := record.assessment:
            lines += *assessment.test.classes_in_words, *assessment.field_in_words
    return "\n".join(lines)


def export_summary(export: Export) -> str:
    return f"{files_in_words(export)}\n{accuracy_of_export(export)}".strip()
