"""Tensors in safetensors, with a versioned JSON document as their metadata."""

from collections.abc import Mapping
from pathlib import Path
from typing import TypeVar

from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from lonas.errors import LonasError
from lonas.files import Stored, write_atomically

Header = TypeVar("Header", bound=Stored)


def write_tensors(path: Path, header: Stored, tensors: Mapping[str, Tensor]) -> None:
    packed = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    write_atomically(path, save(packed, metadata={"lonas": header.dumps()}))


def read_tensors(path: Path, header_type: type[Header]) -> tuple[Header, dict[str, Tensor]]:
    if not path.is_file():
        raise LonasError(f"{path} does not exist.")
    try:
        with safe_open(path, framework="pt") as file:
            header = header_type.loads((file.metadata() or {}).get("lonas", "{}"), path)
            return header, {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (SafetensorError, OSError) as error:
        raise LonasError(f"{path} is truncated, damaged or not a safetensors file: {error}.") from None


def with_prefix(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {f"{prefix}/{name}": tensor for name, tensor in tensors.items()}


def without_prefix(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    start = f"{prefix}/"
    return {name.removeprefix(start): tensor for name, tensor in tensors.items() if name.startswith(start)}
