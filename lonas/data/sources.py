"""From the name or path that a user gave to a data set."""

from dataclasses import replace

from lonas.data import builtin
from lonas.data.dataset import ImageData
from lonas.data.names import canonical_name, data_folder


def load_data(
    dataset: str,
    data_dir: str | None = None,
    image_size: tuple[int, int] | None = None,
    flips: bool | None = None,
    skip_damaged: bool = False,
) -> ImageData:
    name = canonical_name(dataset)
    data = builtin.load_digits() if name == "digits" else builtin.load_cifar(name, data_folder(data_dir))
    return data if flips is None else replace(data, flips=flips)
