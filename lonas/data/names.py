"""What a data set is called, and where data lives. No torch."""

import os
import re
from difflib import get_close_matches
from pathlib import Path

from lonas.errors import LonasError

BUILTIN = ("digits", "cifar10", "cifar100", "imagenet16")


def canonical_name(dataset: str) -> str:
    """Return a built-in name, whatever its case and hyphens, or an absolute path. `./digits` is a path."""
    plain = re.sub(r"[-_ ]", "", dataset.lower()).replace("imagenet16120", "imagenet16")
    if plain in BUILTIN:
        return plain
    path = Path(dataset).expanduser()
    if dataset and path.exists():
        return storable(os.path.abspath(path))  # noqa: PTH100 (resolve() would take a link's target for its name)
    kind = "file" if path.suffix else "folder"
    hint = "" if os.sep in dataset or path.suffix else f" The built-in data sets are {', '.join(BUILTIN)}."
    if near := get_close_matches(plain, BUILTIN, n=1, cutoff=0.75):
        hint = f" Did you mean '{near[0]}'?"
    raise LonasError(f"The {kind} {dataset or repr('')} does not exist.{hint}")


def storable(path: str) -> str:
    """Runs and models keep their data's path as text."""
    try:
        path.encode()
    except UnicodeEncodeError:
        shown = os.fsencode(path).decode(errors="backslashreplace")
        raise LonasError(
            f"The path {shown} is not valid UTF-8. Rename it, or reach it through a link."
        ) from None
    return path


def data_folder(data_dir: str | None) -> Path:
    return Path(data_dir or os.environ.get("LONAS_DATA_DIR") or "data").expanduser()
