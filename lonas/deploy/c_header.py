"""A TFLite file as a header for C and C++."""

import re
from collections.abc import Mapping

from lonas.boards.targets import TARGETS
from lonas.data.readers.shapes import TOLERATED_STRETCH
from lonas.deploy.formats import converter
from lonas.deploy.output_files import FIRST_WORDS
from lonas.deploy.self_test import telling_pattern
from lonas.deploy.templates import rendered
from lonas.runs.export_record import ExportRecord

BYTES_PER_LINE = 24
# By how much the test's output may differ: in steps of an int8 output, and in logits of a float one.
TOLERATED_STEPS, TOLERATED_LOGITS = 3, 0.01


def _literal(text: str) -> str:
    """Octal escapes end by themselves, so no name can leave its quotes or form a trigraph."""
    return (
        '"'
        + re.sub(
            r"[^\w .-]", lambda odd: f"\\{ord(odd[0]):03o}", text.encode().decode("latin-1"), flags=re.ASCII
        )
        + '"'
    )


def c_header(stem: str, content: bytes, record: ExportRecord, faults: Mapping[str, str]) -> str:
    """`faults` has the layer that each target's kernels would get wrong."""
    runner, card = converter("tflite").Runner(content, 1, by_reference=True), record.card
    scale, zero = runner.output_quantisation
    tolerance = TOLERATED_STEPS * scale if record.int8 else TOLERATED_LOGITS
    pattern = telling_pattern(converter("tflite").Runner(content, 1), card.network, tolerance)
    expected = (runner(pattern.image(card.network))[0] / scale + zero).tolist()
    rows = (content[start : start + BYTES_PER_LINE] for start in range(0, len(content), BYTES_PER_LINE))
    return rendered(
        "header.h",
        stem,
        first_words=FIRST_WORDS,
        record=record,
        card=card,
        arenas={target.macro: record.arenas[target.name] for target in TARGETS.values()},
        faults=[(TARGETS[name], fault.replace("×", "x")) for name, fault in faults.items()],
        stretch=round(10 * TOLERATED_STRETCH),
        aspects=card.aspects and [round(1000 * each) for each in card.aspects],
        scale=f"{scale:.8e}f",
        zero=zero,
        pattern=pattern,
        expected=[round(each) if record.int8 else f"{each:.6e}f" for each in expected],
        tolerance=TOLERATED_STEPS if record.int8 else f"{TOLERATED_LOGITS}f",
        classes=map(_literal, card.classes),
        rows=("".join(f"0x{byte:02x}," for byte in row) for row in rows),
        size=len(content),
    )
