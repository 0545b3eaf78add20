"""Tensors in safetensors, with a versioned JSON document as their metadata."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from safetensors import SafetensorError, safe_open

from lonas.errors import LonasError
from lonas.files import Stored, write_atomically

if TYPE_CHECKING:
    from torch import Tensor

Header = TypeVar("Header", bound=Stored)


def write_tensors(path: Path, header: Stored, tensors: Mapping[str, Tensor]) -> None:
    from safetensors.torch import save

    packed = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    write_atomically(path, save(packed, metadata={"lonas": header.dumps()}))


@contextmanager
def _opened(path: Path, header_type: type[Header], framework: str) -> Iterator[tuple[Header, Any]]:
    if not path.is_file():
        raise LonasError(f"{path} does not exist.")
    try:
        with safe_open(path, framework=framework) as file:
            yield header_type.loads((file.metadata() or {}).get("lonas", "{}"), path), file
    except (SafetensorError, OSError) as error:
        raise LonasError(f"{path} is truncated, damaged or not a safetensors file: {error}.") from None


def read_header(path: Path, header_type: type[Header]) -> Header:
    """This needs no torch."""
    with _opened(path, header_type, "numpy") as (header, _):
        return header


def read_tensors(path: Path, header_type: type[Header]) -> tuple[Header, dict[str, Tensor]]:
    with _opened(path, header_type, "pt") as (header, file):
        return header, {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118


def with_prefix(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {f"{prefix}/{name}": tensor for name, tensor in tensors.items()}


def without_prefix(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    start = f"{prefix}/"
    return {name.removeprefix(start): tensor for name, tensor in tensors.items() if name.startswith(start)}
