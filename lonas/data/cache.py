"""Decoded images on disk, mapped into memory as they are used."""

import hashlib
import math
import os
import warnings
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from lonas.data.images import Size, decode_all
from lonas.errors import LonasError
from lonas.files import Stored, atomic_writer, sole_writer

# Hidden, so that it is never a class when the data folder is also the data set.
CACHE_FOLDER = ".lonas-cache"
CHANNELS = 3


class CacheIndex(Stored):
    KIND = "lonas-image-cache"

    stamp: str
    damaged: dict[int, str]


def _stamp(files: Sequence[Path]) -> str:
    digest = hashlib.sha256()
    for path in files:
        digest.update(os.fsencode(path) + b"\0")
        with suppress(OSError):
            status = path.stat()
            # The change time catches a replacement that keeps the size and the modification time.
            digest.update(f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}".encode())
    return digest.hexdigest()


def cached_pixels(
    root: Path, files: Sequence[Path], size: Size, data_dir: Path
) -> tuple[Tensor, dict[int, str]]:
    """Return a row of pixels for each file, and why each damaged file's row is blank."""
    name = f"{hashlib.sha256(os.fsencode(root)).hexdigest()[:16]}-{size[0]}x{size[1]}"
    folder = data_dir / CACHE_FOLDER / name
    index_path, pixels_path = folder / "index.json", folder / "pixels.u8"
    shape, stamp = (len(files), CHANNELS, *size), _stamp(files)
    with sole_writer(folder, wait=True):
        index = None
        with suppress(LonasError, OSError):  # A cache that cannot be read is made again.
            if pixels_path.stat().st_size == math.prod(shape):
                index = CacheIndex.read(index_path)
        if index is None or index.stamp != stamp:
            index_path.unlink(missing_ok=True)
            index = CacheIndex(stamp=stamp, damaged={})
            with atomic_writer(pixels_path) as output:
                for row, pixels in enumerate(decode_all(files, size, CHANNELS, "Decode")):
                    if isinstance(pixels, str):
                        index.damaged[row] = pixels.encode(errors="replace").decode()
                    output.write(bytes(math.prod(shape[1:])) if isinstance(pixels, str) else pixels.tobytes())
            index.write(index_path)
        # Read-only, which torch warns of: the system refuses a writable private map larger than memory.
        with warnings.catch_warnings(action="ignore"):
            return torch.from_numpy(np.memmap(pixels_path, np.uint8, "r", shape=shape)), index.damaged
