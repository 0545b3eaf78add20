"""How lonas 0.3 found copies. Its searches and unfinished trainings kept no manifest, so they need this."""

import re
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from lonas.data.copies import Copies, grown, joined, numbered
from lonas.data.likeness import mismatches
from lonas.data.scale import Array
from lonas.data.sketches import nearest, sketches_of
from lonas.data.traces import traces_of

MOST_MISMATCH, FURTHEST_SKETCH, SHARE_OF_A_STRANGERS_MISMATCH = 0.28, 0.55, 0.4
_ROBOFLOW_NAME, MOST_VERSIONS = re.compile(r"(.+)\.rf\.[0-9a-f]{32}\.\w+"), 50


def _named_alike(names: Sequence[str], labels: Sequence[str]) -> Tensor:
    versions = defaultdict(list)
    for row, name in enumerate(names):
        if match := _ROBOFLOW_NAME.fullmatch(name):
            versions[match[1], labels[row]].append(row)
    pairs = [(rows[0], row) for rows in versions.values() if len(rows) <= MOST_VERSIONS for row in rows[1:]]
    return torch.tensor(pairs, dtype=torch.long).view(-1, 2)


def find_copies(thumbnails: Array, keys: Array, labels: Sequence[str], names: Sequence[str]) -> Copies:
    sketches, classes = sketches_of(thumbnails), numbered(labels)
    strangers = nearest(sketches, classes)

    def are_copies(pairs: Tensor, mirrored: Tensor) -> Tensor:
        bars = torch.full((len(pairs),), MOST_MISMATCH)
        found = mismatches(thumbnails, pairs, mirrored)
        again = found > bars
        found[again] = mismatches(thumbnails, pairs[again], ~mirrored[again])
        doubted = (found <= bars) & (strangers.distances[pairs[:, 0]] < FURTHEST_SKETCH)
        rows = pairs[doubted, 0]
        across_classes = torch.stack([rows, strangers.rows[rows]], 1)
        theirs = mismatches(thumbnails, across_classes, torch.zeros(len(rows), dtype=torch.bool))
        bars[doubted] = bars[doubted].minimum(SHARE_OF_A_STRANGERS_MISMATCH * theirs)
        return found <= bars

    groups = joined(numbered(keys.tolist()), _named_alike(names, labels))
    groups, gaps = grown(groups, sketches, classes, strangers, are_copies)
    return Copies(groups.numpy(), traces_of(keys, sketches, gaps), np.zeros(len(keys), bool))
