"""Exported files as plain data and as text."""

from pathlib import Path
from typing import Any

from lonas.counts import format_size
from lonas.deploy.formats import RUNTIMES, format_of
from lonas.deploy.record import ExportRecord


def export_record(path: Path, record: ExportRecord) -> dict[str, Any]:
    return {"export": str(path), "classes": record.card.classes} | record.model_dump(
        include={"int8", "flash", "ram", "operators", "test_accuracy", "exported_accuracy"}
    )


def export_summary(path: Path, record: ExportRecord) -> str:
    runtime, precision = RUNTIMES[str(format_of(path))], "int8" if record.int8 else "float"
    arena = f", with an arena of {format_size(record.ram)} in TFLite Micro" if record.ram else ""
    lines = [f"Saved {path}: {precision}, {format_size(record.flash)}{arena}."]
    if not record.int8:
        lines.append(f"In {runtime} its logits are within {record.difference:.1g} of PyTorch's.")
    if record.exported_accuracy is not None:
        lines.append(
            f"Test accuracy: {record.exported_accuracy:.2f}% in {runtime}, and {record.test_accuracy:.2f}% "
            "in PyTorch."
        )
    return "\n".join(lines)
