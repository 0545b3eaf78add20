"""Tensors in safetensors, with a versioned JSON document as their metadata."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from safetensors import SafetensorError, safe_open

from lonas.errors import LonasError
from lonas.storage.files import Stored, write_atomically

if TYPE_CHECKING:
    from torch import Tensor

_SEAL = re.compile(r',"checksum":"([^"]*)"}$')
Header = TypeVar("Header", bound=Stored)


def _checksum(document: str, tensors: Mapping[str, Tensor]) -> str:
    digest = hashlib.sha256(document.encode())
    for name, tensor in sorted(tensors.items()):
        digest.update(f"{name} {tensor.dtype} {tuple(tensor.shape)}".encode())
        digest.update(tensor.numpy().tobytes())
    return digest.hexdigest()


def write_tensors(path: Path, header: Stored, tensors: Mapping[str, Tensor]) -> None:
    from safetensors.torch import save

    packed = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    # It goes inside the document, because safetensors writes several metadata keys in a random order.
    document = header.dumps()
    sealed = f'{document[:-1]},"checksum":"{_checksum(document, packed)}"}}'
    write_atomically(path, save(packed, metadata={"lonas": sealed}))


@contextmanager
def _opened(path: Path, header_type: type[Header], framework: str) -> Iterator[tuple[str, Any]]:
    if not path.is_file():
        raise LonasError(f"{path} does not exist.")
    try:
        with safe_open(path, framework=framework) as file:
            yield (file.metadata() or {}).get("lonas", "{}"), file
    except (SafetensorError, OSError) as error:
        cause = f"{path} is truncated, damaged or not a safetensors file: {error}. {header_type.IF_DAMAGED}"
        raise LonasError(cause.rstrip()) from None


def read_header(path: Path, header_type: type[Header]) -> Header:
    """This needs no torch, and does not check the tensors."""
    with _opened(path, header_type, "numpy") as (document, _):
        return header_type.loads(document, path)


def stated_checksum(path: Path, header_type: type[Stored]) -> str | None:
    """None for a file of lonas 0.1."""
    with _opened(path, header_type, "numpy") as (document, _):
        return seal[1] if (seal := _SEAL.search(document)) else None


def read_tensors(path: Path, header_type: type[Header]) -> tuple[Header, dict[str, Tensor]]:
    with _opened(path, header_type, "pt") as (document, file):
        header = header_type.loads(document, path)
        tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    if (seal := _SEAL.search(document)) and seal[1] != _checksum(document[: seal.start()] + "}", tensors):
        raise LonasError(
            f"{path} is damaged: it does not match its checksum. {header_type.IF_DAMAGED}".rstrip()
        )
    return header, tensors


def with_prefix(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {f"{prefix}/{name}": tensor for name, tensor in tensors.items()}


def without_prefix(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    start = f"{prefix}/"
    return {name.removeprefix(start): tensor for name, tensor in tensors.items() if name.startswith(start)}
