"""The encodings that the position-aware one is measured against."""

from collections.abc import Sequence

import numpy as np

from lonas.predictor.families import NB101
from lonas.spaces.encoding import Bits, Family


def adjacency_encoding(family: Family, archs: Sequence[str]) -> Bits:
    """The upper triangle of the adjacency matrix, then each node's type."""
    features, edges = family.graphs(archs)
    rows, columns = np.triu_indices(edges.shape[1], 1)
    return np.concatenate([edges[:, rows, columns], features.reshape(len(archs), -1)], axis=1)


def sequence_encoding(family: Family, archs: Sequence[str]) -> Bits:
    """One bit for each possible sequence of operations on a path (White et al., 2021). For cells only."""
    kinds, longest = len(family.operations), 5 if family is NB101 else 3
    bits = np.zeros((len(archs), sum(kinds**length for length in range(longest + 1))), np.uint8)
    for row, arch, types in zip(bits, archs, family.graphs(archs).features.argmax(2).tolist(), strict=True):
        for path in family.paths(arch):
            # Digits from 1 give sequences of different lengths different numbers.
            row[sum((types[node] + 1) * kinds**place for place, node in enumerate(path))] = 1
    # No path of a NAS-Bench-201 cell is empty.
    return bits if family is NB101 else bits[:, 1:]
