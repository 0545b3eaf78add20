"""Decoded images on disk, mapped into memory as they are used."""

import hashlib
import io
import os
import tempfile
import warnings
import zlib
from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from lonas.data.dedup.near_duplicates import Duplicates
from lonas.data.dedup.seen_images import KEY_BYTES
from lonas.data.dedup.similarity import SIDE
from lonas.data.readers.images import decode_all
from lonas.data.readers.scale import Array
from lonas.data.readers.shapes import Size
from lonas.data.reading import Reading
from lonas.errors import LonasError
from lonas.storage.files import Stored, atomic_writer, sole_writer, write_atomically

# Hidden, so that it is never a class when the data folder is also the data set.
CACHE_FOLDER = ".lonas-cache"
INDEX, PIXELS, FACTS = "index.json", "pixels.u8", "facts.npz"
CHECKED_AT_ONCE = 2**22


class CacheIndex(Stored):
    KIND = "lonas-image-cache"

    stamp: str
    damaged: dict[int, str] = Field(default_factory=dict)
    notes: dict[str, list[int]] = Field(default_factory=dict)
    sizes: list[tuple[int, int, int]] = Field(default_factory=list)
    """(height, width, files)."""
    checksum: int | None = None
    """CRC-32 of the pixels, then the facts."""


@dataclass(frozen=True)
class Cached:
    pixels: Tensor
    """A row for each file. Those of damaged files, and of deep ones that have no range yet, are blank."""
    index: CacheIndex
    keys: Array
    sampled_rows: Array
    sampled_values: Array
    duplicates: Duplicates | None


def _stamp(files: Sequence[Path], reading: Reading, labels: Sequence[str] | None) -> str:
    digest = hashlib.sha256(repr((reading, labels, Duplicates._fields)).encode())
    for path in files:
        digest.update(os.fsencode(path) + b"\0")
        with suppress(OSError):
            status = path.stat()
            # The change time catches a replacement that keeps the size and the modification time.
            digest.update(f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}".encode())
    return digest.hexdigest()


def cached_images(
    root: Path,
    files: Sequence[Path],
    size: Size,
    reading: Reading,
    data_dir: Path,
    notices: list[str],
    labels: Sequence[str] | None = None,
) -> Cached:
    """With `labels`, it also finds the duplicates."""
    shape, stamp = (len(files), reading.channels or 3, *size), _stamp(files, reading, labels)
    # One place for each reading, so that a new range replaces the old one's pixels.
    kind = f"{reading.rules}-{reading.channels or 0}-{bool(reading.pixel_range):d}"
    kind += f"{reading.is_settled:d}{bool(labels):d}-{reading.shrinking}"
    folder = (
        data_dir
        / CACHE_FOLDER
        / f"{hashlib.sha256(os.fsencode(root)).hexdigest()[:16]}-{size[0]}x{size[1]}-{kind}"
    )
    with ExitStack() as stack:
        try:
            stack.enter_context(sole_writer(folder, wait=True))
            tempfile.TemporaryFile(dir=folder).close()
        except (LonasError, OSError):
            notices.append(
                f"Cannot write to {data_dir}, so images are decoded each time. --data-dir moves the cache."
            )
            # The map outlives its file.
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True)))
        index = _intact_index(folder, stamp) or _fill(folder, files, size, reading, labels, stamp)
        # Read-only, which torch warns of: the system refuses a writable private map larger than memory.
        with warnings.catch_warnings(action="ignore"), np.load(folder / FACTS) as facts:
            pixels = torch.from_numpy(np.memmap(folder / PIXELS, np.uint8, "r", shape=shape))
            duplicates = Duplicates(*(facts[name] for name in Duplicates._fields)) if labels else None
            return Cached(pixels, index, facts["keys"], facts["rows"], facts["values"], duplicates)


def _intact_index(folder: Path, stamp: str) -> CacheIndex | None:
    with suppress(LonasError, OSError):
        index, checksum = CacheIndex.read(folder / INDEX), 0
        for name in (PIXELS, FACTS) if index.stamp == stamp else ():
            with (folder / name).open("rb") as file:
                while block := file.read(CHECKED_AT_ONCE):
                    checksum = zlib.crc32(block, checksum)
        if (index.stamp, index.checksum) == (stamp, checksum):
            return index
    return None


def _fill(
    folder: Path,
    files: Sequence[Path],
    size: Size,
    reading: Reading,
    labels: Sequence[str] | None,
    stamp: str,
) -> CacheIndex:
    (folder / INDEX).unlink(missing_ok=True)
    index, blank = CacheIndex(stamp=stamp), bytes((reading.channels or 3) * size[0] * size[1])
    keys, checksum, sizes = bytearray(), 0, Counter[Size]()
    rows, values = [np.empty(0, np.int32)], [np.empty(0)]
    thumbnails = bytearray()
    with atomic_writer(folder / PIXELS) as output:
        for row, image in enumerate(decode_all(files, size, reading, "Decode", bool(labels))):
            content = blank if isinstance(image, str) or image.pixels is None else image.pixels.tobytes()
            output.write(content)
            checksum = zlib.crc32(content, checksum)
            if isinstance(image, str):
                index.damaged[row] = image.encode(errors="replace").decode()
                keys += bytes(KEY_BYTES)
                thumbnails += bytes(SIDE * SIDE)
                continue
            keys += image.key
            thumbnails += image.thumbnail
            sizes[image.size] += 1
            for note in image.notes:
                index.notes.setdefault(note, []).append(row)
            if image.sample is not None:
                rows.append(np.full(len(image.sample), row, np.int32))
                values.append(image.sample)
    arrays: dict[str, Any] = {
        "keys": np.frombuffer(keys, f"V{KEY_BYTES}"),
        "rows": np.concatenate(rows),
        "values": np.concatenate(values),
    }
    if labels:
        small = np.frombuffer(thumbnails, np.uint8).reshape(-1, SIDE, SIDE)
        arrays |= reading.duplicates_among(
            small, arrays["keys"], labels, [path.name for path in files]
        )._asdict()
    np.savez(facts := io.BytesIO(), **arrays)
    write_atomically(folder / FACTS, facts.getvalue())
    index.sizes = [(*each, count) for each, count in sizes.items()]
    index.checksum = zlib.crc32(facts.getvalue(), checksum)
    index.write(folder / INDEX)
    return index
