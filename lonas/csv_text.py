"""The text of a CSV file, plain or gzipped."""

import gzip
import io
import zlib
from pathlib import Path

from lonas.errors import LonasError

MAX_BYTES = 2**28


def read_csv_text(path: Path) -> io.StringIO:
    try:
        with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as file:
            content = file.read(MAX_BYTES + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise LonasError(f"Cannot read {path}: {getattr(error, 'strerror', None) or error}.") from None
    if len(content) > MAX_BYTES:
        raise LonasError(f"{path} is larger than the 256 MiB limit for a table.")
    try:
        return io.StringIO(content.decode("utf-8-sig"), newline=None)
    except UnicodeDecodeError:
        raise LonasError(f"{path} is not UTF-8 text. Save it as CSV UTF-8.") from None
