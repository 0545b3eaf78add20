"""scikit-learn's digits, and CIFAR through torchvision."""

import socket
import tarfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from http.client import HTTPException
from pathlib import Path

import torch

from lonas.data.dataset import ImageData, Split, assemble
from lonas.data.splits import TEST_SHARE, hold_out
from lonas.errors import LonasError

DOWNLOAD_TIMEOUT_SECONDS = 10.0


def load_digits() -> ImageData:
    from sklearn import datasets

    digits = datasets.load_digits()
    pixels = (torch.from_numpy(digits.images)[:, None] * (255 / 16)).round().to(torch.uint8)
    train, test = hold_out(Split.whole(pixels, torch.from_numpy(digits.target)), TEST_SHARE, "test")
    return replace(
        assemble("digits", list("0123456789"), train, test), flips=False, held_out_test=True, epochs=40
    )


@contextmanager
def _socket_timeout() -> Iterator[None]:
    """torchvision's downloads have no timeout of their own."""
    before = socket.getdefaulttimeout()
    socket.setdefaulttimeout(DOWNLOAD_TIMEOUT_SECONDS)
    try:
        yield
    finally:
        socket.setdefaulttimeout(before)


def load_cifar(name: str, data_dir: Path) -> ImageData:
    from torchvision import datasets

    source = datasets.CIFAR10 if name == "cifar10" else datasets.CIFAR100
    try:
        with _socket_timeout():
            # download=True also unpacks an archive that was put there by hand.
            parts = [source(str(data_dir), train=True, download=True), source(str(data_dir), train=False)]
    except (OSError, RuntimeError, HTTPException, tarfile.TarError) as error:
        raise LonasError(
            f"{name} is not in {data_dir}, and fetching it failed ({error}). "
            f"Download {source.url} and put it at {(data_dir / source.filename).absolute()}"
        ) from None
    train, test = (
        Split.whole(torch.from_numpy(part.data).permute(0, 3, 1, 2).contiguous(), torch.tensor(part.targets))
        for part in parts
    )
    data = assemble(name, list(parts[0].classes), train, test)
    return replace(data, cutout=0.5 if name == "cifar10" else 0.25, epochs=300)


def needs_download(name: str, data_dir: Path) -> bool:
    unpacked = {"cifar10": "cifar-10-batches-py", "cifar100": "cifar-100-python"}
    return name in unpacked and not (data_dir / unpacked[name]).is_dir()
