"""A TFLite file as a header for C and C++."""

import re

from lonas.runs.export_record import ExportRecord

BYTES_PER_LINE = 24
FIRST_WORDS = "/* Written by lonas."


def _literal(text: str) -> str:
    """Octal escapes end by themselves, so no name can leave its quotes or form a trigraph."""
    return (
        '"'
        + re.sub(
            r"[^\w .-]", lambda odd: f"\\{ord(odd[0]):03o}", text.encode().decode("latin-1"), flags=re.ASCII
        )
        + '"'
    )


def c_header(stem: str, content: bytes, record: ExportRecord, arena: int) -> str:
    name = re.sub(r"^(?![a-z])", "model_", re.sub(r"[^a-z0-9]+", "_", stem.lower()))
    macro, spec = name.upper(), record.card.network
    sizes = {
        "DATA_SIZE": len(content),
        "ARENA_SIZE": arena,
        "INPUT_HEIGHT": spec.image_size[0],
        "INPUT_WIDTH": spec.image_size[1],
        "INPUT_CHANNELS": spec.channels,
        "CLASS_COUNT": spec.num_classes,
        "OPERATOR_COUNT": len(record.operators),
    }
    calls = (f"    (resolver).Add{each.title().replace('_', '')}(); \\" for each in record.operators)
    rows = (content[start : start + BYTES_PER_LINE] for start in range(0, len(content), BYTES_PER_LINE))
    pixel = "an int8: its value from 0 to 255, less 128" if record.int8 else "a float from 0 to 1"
    lines = [
        f"{FIRST_WORDS} The input is one image, row by row, with each channel of a pixel as {pixel}.",
        "   Shrink the whole frame to it, with no crop. Averaging its pixels is the most accurate way. */",
        f"#ifndef {macro}_H",
        f"#define {macro}_H",
        "#ifndef __cplusplus\n#include <stdalign.h>\n#endif\n",
        *(f"#define {macro}_{key} {value}" for key, value in sizes.items()),
        f"\n/* For a tflite::MicroMutableOpResolver<{macro}_OPERATOR_COUNT>: {', '.join(record.operators)}. "
        "*/",
        f"#define {macro}_ADD_OPERATORS(resolver) do {{ \\",
        *calls,
        "} while (0)\n",
        f"static const char *const {name}_classes[{macro}_CLASS_COUNT] = {{",
        *(f"    {_literal(each)}," for each in record.card.classes),
        "};\n",
        f"alignas(16) static const unsigned char {name}_data[{macro}_DATA_SIZE] = {{",
        *("    " + "".join(f"0x{byte:02x}," for byte in row) for row in rows),
        "};\n#endif\n",
    ]
    return "\n".join(lines)
