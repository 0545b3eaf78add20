"""From the name or path that a user gave to a data set."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from lonas.data import builtin
from lonas.data.arrays import array_rows, resized
from lonas.data.dataset import ImageData, Split, assemble
from lonas.data.folder import folder_rows
from lonas.data.imagenet16 import load_imagenet16
from lonas.data.images import Size
from lonas.data.label_files import LABEL_SUFFIXES
from lonas.data.names import BUILTIN, canonical_name, data_folder
from lonas.data.own import Rows
from lonas.data.reading import Reading
from lonas.errors import LonasError

ARCHIVES = (".zip", ".tar", ".gz", ".tgz", ".bz2", ".xz", ".7z", ".rar")


def load_data(
    dataset: str,
    data_dir: str | None = None,
    image_size: Size | None = None,
    flips: bool | None = None,
    skip_damaged: bool = False,
    reading: Reading | None = None,
) -> ImageData:
    name, folder = canonical_name(dataset), data_folder(data_dir)
    if name in BUILTIN:
        data = _at_size(_load_builtin(name, folder), image_size)
    else:
        data = own_rows(Path(name), image_size, folder, skip_damaged, reading or Reading()).as_data()
    return data if flips is None else replace(data, flips=flips)


def own_rows(
    path: Path,
    size: Size | None,
    data_dir: Path,
    skip_damaged: bool,
    reading: Reading,
    known_classes: Collection[str] | None = None,
) -> Rows:
    if path.is_dir() or path.suffix.lower() in LABEL_SUFFIXES:
        return folder_rows(path, size, data_dir, skip_damaged, reading, known_classes)
    if path.suffix.lower() == ".npz":
        return array_rows(path, size, reading)
    if path.suffix.lower() in ARCHIVES:
        raise LonasError(f"{path} is an archive. Unpack it, and pass the folder.")
    raise LonasError(f"{path} is not a folder of images, a CSV of their labels or an .npz.")


def _load_builtin(name: str, folder: Path) -> ImageData:
    if name == "digits":
        return builtin.load_digits()
    return load_imagenet16(folder) if name == "imagenet16" else builtin.load_cifar(name, folder)


def _at_size(data: ImageData, size: Size | None) -> ImageData:
    if size is None or size == data.image_size:
        return data
    train, test = (
        Split(resized(split.pixels.permute(0, 2, 3, 1).numpy(), size), split.rows, split.labels)
        for split in (data.train, data.test)
    )
    fresh = assemble(data.name, data.classes, train, test)
    return replace(
        fresh, flips=data.flips, cutout=data.cutout, epochs=data.epochs, held_out_test=data.held_out_test
    )
