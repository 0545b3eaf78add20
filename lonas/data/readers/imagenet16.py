"""ImageNet-16-120 (Chrabaszcz et al., 2017; Dong and Yang, 2020), from the official batches."""

import pickle
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from lonas.data.dataset import ImageData, Split, assemble
from lonas.errors import LonasError

TRAIN_FILES = [f"train_data_batch_{number}" for number in range(1, 11)]
TEST_FILE = "val_data"
FOLDERS = ("ImageNet16", "imagenet16", "")
CLASSES = 120
SHAPE = (3, 16, 16)
_CONSTRUCTORS = {
    "numpy": ("ndarray", "dtype"),
    "numpy._core.multiarray": ("_reconstruct", "scalar"),
    "numpy._core.numeric": ("_frombuffer",),
}


class _ArraysOnly(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        module = module.replace("numpy.core.", "numpy._core.")
        if name in _CONSTRUCTORS.get(module, ()):
            return super().find_class(module, name)
        if (module, name) == ("_codecs", "encode"):  # How Python 3 writes bytes in protocol 2.
            return lambda text, encoding: str.encode(text, "latin1")
        raise pickle.UnpicklingError(f"it asks for {module}.{name}, and only NumPy arrays are allowed")


def _read_batch(path: Path) -> tuple[torch.Tensor, torch.Tensor]:
    try:
        with path.open("rb") as file:
            batch = _ArraysOnly(file, encoding="latin1").load()
        labels, rows = np.asarray(batch["labels"], np.int64), np.asarray(batch["data"])
        if rows.dtype != np.uint8 or rows.shape != (len(labels), np.prod(SHAPE)):
            raise ValueError("'data' must have one row of 768 bytes for each label")
    except Exception as error:  # A damaged pickle can raise anything.
        raise LonasError(f"{path} is not an ImageNet16 batch: {error!r}.") from None
    kept = (labels >= 1) & (labels <= CLASSES)
    return torch.from_numpy(rows[kept]).reshape(-1, *SHAPE), torch.from_numpy(labels[kept] - 1)


def load_imagenet16(data_dir: Path) -> ImageData:
    names = [*TRAIN_FILES, TEST_FILE]
    folder = max((data_dir / each for each in FOLDERS), key=lambda at: sum((at / n).exists() for n in names))
    if missing := [name for name in names if not (folder / name).exists()]:
        raise LonasError(
            f"imagenet16 cannot be downloaded. Put your copy of {', '.join(missing)} in {folder.absolute()}"
        )
    train, test = (
        Split.whole(*map(torch.cat, zip(*(_read_batch(folder / name) for name in files), strict=True)))
        for files in (TRAIN_FILES, [TEST_FILE])
    )
    if not (train and test):
        raise LonasError(f"The batches in {folder} have no images with labels from 1 to {CLASSES}.")
    classes = [str(label) for label in range(1, CLASSES + 1)]
    return replace(assemble("imagenet16", classes, train, test), epochs=200)
