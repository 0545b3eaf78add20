"""Where an export's files go, and whether lonas may replace what is there. No torch."""

import re
from contextlib import suppress
from pathlib import Path

from lonas.errors import LonasError, a_few, visible
from lonas.runs.export_record import About, ExportRecord, digest_of, record_path

LABELS, HEADER = ".labels.txt", ".h"
# Where each kind of example project keeps its sources.
EXAMPLE_SOURCES = {"arduino": ".", "esp-idf": "main"}
FIRST_WORDS = "/* Written by lonas."
# What lonas 0.1 wrote into an ONNX file, which had no record.
_FIRST_MARK = b"resize the whole image bilinearly"


def labels_text(classes: list[str]) -> bytes:
    return "".join(f"{visible(name)}\n" for name in classes).encode()


def _earlier_record(out: Path) -> ExportRecord | None:
    with suppress(LonasError):
        return ExportRecord.read(record_path(out))
    return None


def c_name(stem: str) -> str:
    return re.sub(r"^(?![a-z])", "model_", re.sub(r"[^a-z0-9]+", "_", stem.lower()))


def example_folder(out: Path, kind: str) -> Path:
    return out.with_name(f"{c_name(out.stem)}_{c_name(kind)}")


def example_header(out: Path, kind: str) -> Path:
    """A copy, since Arduino builds a sketch away from its neighbours."""
    return example_folder(out, kind) / EXAMPLE_SOURCES[kind] / f"{c_name(out.stem)}{HEADER}"


def examples_of(out: Path, asked: str | None) -> list[str]:
    """With those that an earlier export wrote."""
    record = _earlier_record(out)
    earlier = [kind for kind in EXAMPLE_SOURCES if record and kind in record.examples]
    return [
        kind
        for kind in EXAMPLE_SOURCES
        if kind == asked or (kind in earlier and example_header(out, kind).exists())
    ]


def files_of(out: Path, c_header: bool, example: str | None = None) -> list[Path]:
    """A header that lonas wrote for this file before is written again, or it would hold the older model."""
    suffixes, duplicates = [LABELS] if out.suffix.lower() == ".tflite" else [], []
    if suffixes and (c_header or (out.exists() and is_own(out.with_suffix(HEADER), out, []))):
        suffixes.append(HEADER)
        duplicates = [example_header(out, kind) for kind in examples_of(out, example)]
    return [out, *map(out.with_suffix, suffixes), *duplicates, record_path(out)]


def is_own(path: Path, out: Path, classes: list[str]) -> bool:
    """Whether the file is as an export to `out` left it."""
    if not path.is_file():
        return False
    content, record = path.read_bytes(), _earlier_record(out)
    if path == record_path(out):
        return ExportRecord.KIND.encode() in content[:100]
    if path == out:
        return (
            record.sha256 == digest_of(content)
            if record
            else About.KIND.encode() in content or _FIRST_MARK in content
        )
    if record and record.companions and (digest := record.companions.get(path.name.removeprefix(out.stem))):
        return digest == digest_of(content)
    if path.suffix == HEADER:
        return content.startswith(FIRST_WORDS.encode())
    return content in (labels_text(classes), record and labels_text(record.card.classes))


def require_room(out: Path, files: list[Path], classes: list[str], advice: str, force: bool = False) -> None:
    if folders := [path for path in files if path.is_dir()]:
        raise LonasError(f"{folders[0]} is a folder. Give another --out.")
    if not force and (
        foreign := [path for path in files if path.exists() and not is_own(path, out, classes)]
    ):
        raise LonasError(
            f"This would replace what lonas did not write, or what has changed since: "
            f"{a_few(map(str, foreign))}. Nothing was written. {advice}"
        )
