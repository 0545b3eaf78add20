"""The hashes that a model keeps of its training images: enough to know one again, too little to show it."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from lonas.data.dedup.perceptual_hash import HASH_LENGTH, nearest
from lonas.data.readers.scale import Array
from lonas.errors import LonasError

KEY_BYTES = 12
# `reach` is how far away a phash is still taken for the same image, in 255ths.
IMAGE_HASH = np.dtype([("key", f"V{KEY_BYTES}"), ("phash", np.int8, HASH_LENGTH), ("reach", np.uint8)])
NO_HASHES = np.empty(0, IMAGE_HASH)
# Of the distance to the nearest distinct image. So a set of look-alikes does not claim every new one.
SHARE_OF_THE_GAP, LONGEST_REACH = 0.55, 0.4


class SeenImages(NamedTuple):
    """The hashes of a model's own training images, and of those of the models that it started from."""

    own: Array = NO_HASHES
    inherited: Array = NO_HASHES

    def packed(self) -> dict[str, bytes]:
        return {name: hashes.tobytes() for name, hashes in self._asdict().items() if len(hashes)}

    @classmethod
    def unpacked(cls, parts: Mapping[str, bytes], source: Path) -> "SeenImages":
        if parts.keys() - cls._fields or any(len(each) % IMAGE_HASH.itemsize for each in parts.values()):
            raise LonasError(f"{source} is damaged: its record of the training images cannot be read.")
        return cls(**{name: np.frombuffer(content, IMAGE_HASH) for name, content in parts.items()})


def hashes_of(keys: Array, phashes: Array, gaps: Tensor) -> Array:
    hashes = np.empty(len(keys), IMAGE_HASH)
    hashes["key"], hashes["phash"] = keys, phashes
    hashes["reach"] = (255 * (SHARE_OF_THE_GAP * gaps).clamp(max=LONGEST_REACH)).numpy()
    return hashes


def exact_only(hashes: Array) -> Array:
    """They then know no near duplicate."""
    hashes = hashes.copy()
    hashes["reach"] = 0
    return hashes


def are_among(hashes: Array, known: Array) -> Tensor:
    """Whether each of `hashes` is of a known image, or of a near duplicate of one."""
    keys = set(known["key"].tolist())
    found = torch.tensor([key in keys for key in hashes["key"].tolist()], dtype=torch.bool)
    if not len(known) or found.all():
        return found
    is_new = torch.arange(len(hashes) + len(known)) < len(hashes)
    asked = torch.cat([~found, torch.zeros(len(known), dtype=torch.bool)])
    closest = nearest(np.concatenate([hashes["phash"], known["phash"]]), is_new, asked)
    reaches = torch.tensor(np.concatenate([hashes["reach"], known["reach"]])) / 255
    return found | (asked & (closest.distances < reaches[closest.rows]))[: len(hashes)]
