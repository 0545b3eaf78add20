"""Position-aware path-based encoding (Wei et al., 2021), and distances between encodings."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

Bits = NDArray[np.uint8]


def path_mask(paths: Sequence[Sequence[int]], slots: int, most_paths: int) -> Bits:
    """(paths, slots): the nodes, numbered from 1, that each path visits. By length, then by node numbers."""
    mask = np.zeros((most_paths, slots), np.uint8)
    for row, path in enumerate(sorted(paths, key=lambda path: (len(path), tuple(path)))):
        mask[row, [node - 1 for node in path]] = 1
    return mask


def one_hot(indices: Sequence[Sequence[int]] | NDArray[np.int64], types: int) -> Bits:
    """An index outside the types gives zeros."""
    return (np.asarray(indices)[..., None] == np.arange(types)).astype(np.uint8)


def path_bits(masks: Bits, slots: Bits) -> Bits:
    """Join (cells, paths, slots) masks and (cells, slots, bits) contents into one vector a cell."""
    return (masks[..., None] * slots[:, None]).reshape(len(masks), -1)


def ged(first: Bits, second: Bits) -> NDArray[np.int64]:
    """The number of bits that differ, along the last axis. The others broadcast."""
    return np.bitwise_count(np.packbits(first, -1) ^ np.packbits(second, -1)).sum(-1, dtype=np.int64)


def normalised_ged(first: Bits, second: Bits, nodes: int) -> NDArray[np.float64]:
    """1 means equal."""
    return np.exp(-ged(first, second) / nodes)
