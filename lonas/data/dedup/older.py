"""How lonas 0.3 found duplicates. Its searches and unfinished trainings have no manifest, and need this."""

import re
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from lonas.data.dedup.near_duplicates import Duplicates, grown, joined, numbered
from lonas.data.dedup.perceptual_hash import nearest, perceptual_hashes
from lonas.data.dedup.seen_images import hashes_of
from lonas.data.dedup.similarity import mismatches
from lonas.data.readers.scale import Array

MOST_MISMATCH, FURTHEST_HASH, SHARE_OF_A_STRANGERS_MISMATCH = 0.28, 0.55, 0.4
_ROBOFLOW_NAME, MOST_VERSIONS = re.compile(r"(.+)\.rf\.[0-9a-f]{32}\.\w+"), 50


def _named_alike(names: Sequence[str], labels: Sequence[str]) -> Tensor:
    versions = defaultdict(list)
    for row, name in enumerate(names):
        if match := _ROBOFLOW_NAME.fullmatch(name):
            versions[match[1], labels[row]].append(row)
    pairs = [(rows[0], row) for rows in versions.values() if len(rows) <= MOST_VERSIONS for row in rows[1:]]
    return torch.tensor(pairs, dtype=torch.long).view(-1, 2)


def find_duplicates(
    thumbnails: Array, keys: Array, labels: Sequence[str], names: Sequence[str]
) -> Duplicates:
    phashes, classes = perceptual_hashes(thumbnails), numbered(labels)
    strangers = nearest(phashes, classes)

    def are_duplicates(pairs: Tensor, mirrored: Tensor) -> Tensor:
        bars = torch.full((len(pairs),), MOST_MISMATCH)
        found = mismatches(thumbnails, pairs, mirrored)
        again = found > bars
        found[again] = mismatches(thumbnails, pairs[again], ~mirrored[again])
        doubted = (found <= bars) & (strangers.distances[pairs[:, 0]] < FURTHEST_HASH)
        rows = pairs[doubted, 0]
        across_classes = torch.stack([rows, strangers.rows[rows]], 1)
        theirs = mismatches(thumbnails, across_classes, torch.zeros(len(rows), dtype=torch.bool))
        bars[doubted] = bars[doubted].minimum(SHARE_OF_A_STRANGERS_MISMATCH * theirs)
        return found <= bars

    groups = joined(numbered(keys.tolist()), _named_alike(names, labels))
    groups, gaps = grown(groups, phashes, classes, strangers, are_duplicates)
    return Duplicates(groups.numpy(), hashes_of(keys, phashes, gaps), np.zeros(len(keys), bool))
