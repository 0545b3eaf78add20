"""From the name or path that a user gave to a data set."""

from dataclasses import replace
from pathlib import Path

from lonas.data import builtin
from lonas.data.arrays import load_npz, resized
from lonas.data.dataset import ImageData, Split, assemble
from lonas.data.imagenet16 import load_imagenet16
from lonas.data.images import Size
from lonas.data.names import BUILTIN, canonical_name, data_folder
from lonas.data.own import load_folder
from lonas.errors import LonasError


def load_data(
    dataset: str,
    data_dir: str | None = None,
    image_size: Size | None = None,
    flips: bool | None = None,
    skip_damaged: bool = False,
) -> ImageData:
    name, folder = canonical_name(dataset), data_folder(data_dir)
    if name in BUILTIN:
        data = _at_size(_load_builtin(name, folder), image_size)
    elif Path(name).is_dir():
        data = load_folder(Path(name), image_size, folder, skip_damaged)
    elif name.lower().endswith(".npz"):
        data = load_npz(Path(name), image_size)
    else:
        raise LonasError(f"{dataset} is neither a folder of class folders nor an .npz.")
    return data if flips is None else replace(data, flips=flips)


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
    return replace(fresh, flips=data.flips, cutout=data.cutout, epochs=data.epochs)
