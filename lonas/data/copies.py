"""Which images are copies of one shot: saved again, shifted, brightened, mirrored, or frames of a burst."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from lonas.data.likeness import mismatches
from lonas.data.scale import Array
from lonas.data.sketches import nearest, sketches_of
from lonas.data.traces import traces_of

# Shifted copies of photos mostly have 0.1 to 0.25, and the closest distinct hands and shirts 0.3.
MOST_MISMATCH = 0.28
# Sketches further apart are not worth comparing, nor are those hardly nearer than one of another class.
FURTHEST_SKETCH, NEARER_THAN_A_STRANGER = 0.55, 0.85
# Frames of one fixture are all alike, whatever their class. Copies must be clearly more alike than that.
SHARE_OF_A_STRANGERS_MISMATCH = 0.4
# Roboflow keeps the source's name in each version of it. A name that very many share is the uploader's.
_ROBOFLOW_NAME, MOST_VERSIONS = re.compile(r"(.+)\.rf\.[0-9a-f]{32}\.\w+"), 50


class Copies(NamedTuple):
    groups: Array
    """A number for each image, which its copies share."""
    traces: Array


def numbered(values: Iterable[Hashable]) -> Tensor:
    numbers: dict[Hashable, int] = {}
    return torch.tensor([numbers.setdefault(value, len(numbers)) for value in values], dtype=torch.long)


def _joined(groups: Tensor, pairs: Tensor) -> Tensor:
    if not len(pairs):
        return groups
    from scipy.sparse import coo_array, csgraph

    links = coo_array((np.ones(len(pairs)), groups[pairs].T.numpy()), shape=(len(groups),) * 2)
    return torch.from_numpy(csgraph.connected_components(links, directed=False)[1]).long()[groups]


def _named_alike(names: Sequence[str], labels: Sequence[str]) -> Tensor:
    versions = defaultdict(list)
    for row, name in enumerate(names):
        if match := _ROBOFLOW_NAME.fullmatch(name):
            versions[match[1], labels[row]].append(row)
    pairs = [(rows[0], row) for rows in versions.values() if len(rows) <= MOST_VERSIONS for row in rows[1:]]
    return torch.tensor(pairs, dtype=torch.long).view(-1, 2)


class _Judge:
    def __init__(self, thumbnails: Array, sketches: Array, classes: Tensor) -> None:
        self._thumbnails = thumbnails
        self.strangers = nearest(sketches, classes)

    def are_copies(self, pairs: Tensor, mirrored: Tensor) -> Tensor:
        bars = torch.full((len(pairs),), MOST_MISMATCH)
        found = mismatches(self._thumbnails, pairs, mirrored)
        # Of a nearly symmetric image, the sketch cannot tell which way round its copy is.
        again = found > bars
        found[again] = mismatches(self._thumbnails, pairs[again], ~mirrored[again])
        doubted = (found <= bars) & (self.strangers.distances[pairs[:, 0]] < FURTHEST_SKETCH)
        rows = pairs[doubted, 0]
        across_classes = torch.stack([rows, self.strangers.rows[rows]], 1)
        theirs = mismatches(self._thumbnails, across_classes, torch.zeros(len(rows), dtype=torch.bool))
        bars[doubted] = bars[doubted].minimum(SHARE_OF_A_STRANGERS_MISMATCH * theirs)
        return found <= bars


def find_copies(thumbnails: Array, keys: Array, labels: Sequence[str], names: Sequence[str] = ()) -> Copies:
    """`keys` are equal for exact copies, and `names` are the files'.

    In each turn, every group that has just grown looks for its nearest neighbours in its class. So a burst
    of any length becomes one group, in a number of turns that grows with the logarithm of that length.
    """
    sketches, classes = sketches_of(thumbnails), numbered(labels)
    groups = _joined(numbered(keys.tolist()), _named_alike(names, labels))
    judge = _Judge(thumbnails, sketches, classes)
    members = classes.argsort(stable=True).split(classes.bincount().tolist())
    neighbours, distances = torch.arange(len(keys)), torch.zeros(len(keys))
    mirrored, asked = torch.zeros(len(keys), dtype=torch.bool), torch.ones(len(keys), dtype=torch.bool)
    # An image whose mirror image is in another class has a stranger at no distance.
    reach = (NEARER_THAN_A_STRANGER * judge.strangers.distances).where(~judge.strangers.mirrored, 1)
    turn = 0
    while asked.any():
        for rows in (each for each in members if asked[each].any()):
            found, wanted = nearest(sketches[rows.numpy()], groups[rows], asked[rows], turn), asked[rows]
            neighbours[rows[wanted]] = rows[found.rows[wanted]]
            distances[rows[wanted]], mirrored[rows[wanted]] = found.distances[wanted], found.mirrored[wanted]
        rows = (asked & (distances < reach.clamp(max=FURTHEST_SKETCH))).nonzero().flatten()
        # Of two groups, only the closest pair is compared.
        rows = rows[distances[rows].argsort(stable=True)]
        ends = torch.stack([groups[rows], groups[neighbours[rows]]]).sort(0).values
        rows = rows[np.unique((ends[0] * len(keys) + ends[1]).numpy(), return_index=True)[1]]
        pairs = torch.stack([rows, neighbours[rows]], 1)
        pairs = pairs[judge.are_copies(pairs, mirrored[rows])]
        groups, turn = _joined(groups, pairs), turn + 1
        asked = torch.isin(groups, groups[pairs[:, 0]])
    return Copies(groups.numpy(), traces_of(keys, sketches, distances.minimum(judge.strangers.distances)))
