"""Groups near duplicates: one shot saved again, shifted, brightened or mirrored, or frames of a burst."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from lonas.data.dedup.perceptual_hash import Nearest, nearest, perceptual_hashes
from lonas.data.dedup.seen_images import hashes_of
from lonas.data.dedup.similarity import AT_ONCE, Patches, mismatches
from lonas.data.readers.scale import Array

# Shifted duplicates of photos mostly have 0.1 to 0.25, and the closest distinct hands and shirts 0.3.
MOST_MISMATCH = 0.28
# Frames of one thing on a plain ground have up to 0.16.
MOST_PLAIN_MISMATCH = 0.2
# Hashes further apart are not worth comparing, nor are those hardly nearer than one of another class.
FURTHEST_HASH, NEARER_THAN_A_STRANGER = 0.55, 0.85
# Strangers are images of other classes. What a collage of them can show is scenery, and no sign of a copy.
# Duplicates differ by up to 0.6 of what the collage leaves, and distinct parts on a fixture by 1 or more.
STRANGERS, STRANGERS_SEARCHED, SHARE_OF_A_COLLAGES_MISMATCH = 6, 4_000, 0.65
# Perceptual hashes this much nearer to each other than to any stranger need no collage.
BEYOND_DOUBT = 0.2
# A group with this share of its class, in so many frames, may be simply what the class looks like.
UNIFORM_SHARE, FEWEST_UNIFORM_FRAMES = 0.75, 10
# In a shared scene, a collage leaves less than this share of most patches.
SCENERY_ERROR = 0.1


class Duplicates(NamedTuple):
    groups: Array
    """A number for each image, which its duplicates share."""
    hashes: Array
    uniform: Array
    """Whether each image is of a class that looks the same in every frame, and so is not grouped."""


def numbered(values: Iterable[Hashable]) -> Tensor:
    numbers: dict[Hashable, int] = {}
    return torch.tensor([numbers.setdefault(value, len(numbers)) for value in values], dtype=torch.long)


def joined(groups: Tensor, pairs: Tensor) -> Tensor:
    if not len(pairs):
        return groups
    from scipy.sparse import coo_array, csgraph

    links = coo_array((np.ones(len(pairs)), groups[pairs].T.numpy()), shape=(len(groups),) * 2)
    return torch.from_numpy(csgraph.connected_components(links, directed=False)[1]).long()[groups]


def grown(
    groups: Tensor,
    phashes: Array,
    classes: Tensor,
    strangers: Nearest,
    are_duplicates: Callable[[Tensor, Tensor], Tensor],
) -> tuple[Tensor, Tensor]:
    """Return the groups with their near duplicates, and each phash's distance to the nearest distinct one.

    In each turn, every group that has just grown looks for its nearest neighbours in its class. So a burst
    of any length becomes one group, in a number of turns that grows with the logarithm of that length.
    """
    count, members = len(groups), classes.argsort(stable=True).split(classes.bincount().tolist())
    neighbours, distances = torch.arange(count), torch.zeros(count)
    mirrored, asked = torch.zeros(count, dtype=torch.bool), torch.ones(count, dtype=torch.bool)
    # An image whose mirror image is in another class has a stranger at no distance.
    reach = (NEARER_THAN_A_STRANGER * strangers.distances).where(~strangers.mirrored, 1)
    turn = 0
    while asked.any():
        for rows in (each for each in members if asked[each].any()):
            found, wanted = nearest(phashes[rows.numpy()], groups[rows], asked[rows], turn), asked[rows]
            neighbours[rows[wanted]] = rows[found.rows[wanted]]
            distances[rows[wanted]], mirrored[rows[wanted]] = found.distances[wanted], found.mirrored[wanted]
        rows = (asked & (distances < reach.clamp(max=FURTHEST_HASH))).nonzero().flatten()
        # Of two groups, only the closest pair is compared.
        rows = rows[distances[rows].argsort(stable=True)]
        ends = torch.stack([groups[rows], groups[neighbours[rows]]]).sort(0).values
        rows = rows[np.unique((ends[0] * count + ends[1]).numpy(), return_index=True)[1]]
        pairs = torch.stack([rows, neighbours[rows]], 1)
        pairs = pairs[are_duplicates(pairs, mirrored[rows])]
        groups, turn = joined(groups, pairs), turn + 1
        asked = torch.isin(groups, groups[pairs[:, 0]])
    return groups, distances.minimum(strangers.distances)


class _Judge:
    def __init__(self, thumbnails: Array, phashes: Array, classes: Tensor) -> None:
        self._thumbnails, self._classes = thumbnails, classes
        self._points = functional.normalize(torch.tensor(phashes).float())
        self.strangers = nearest(phashes, classes)

    def _collage_errors(self, rows: Tensor) -> Tensor:
        """Of the nearest strangers. Where there are too few, the very nearest stands in."""
        pool = torch.arange(0, len(self._classes), -(-len(self._classes) // STRANGERS_SEARCHED))
        is_kin = self._classes[rows, None] == self._classes[pool]
        best = (
            (self._points[rows] @ self._points[pool].T)
            .masked_fill(is_kin, -2)
            .topk(min(STRANGERS, len(pool)))
        )
        closest = self.strangers.rows[rows, None]
        others = torch.cat([closest, pool[best.indices].where(best.values > -2, closest)], 1)
        return Patches(self._thumbnails, rows).collage_errors(others)

    def are_duplicates(self, pairs: Tensor, mirrored: Tensor) -> Tensor:
        parts = zip(pairs.split(AT_ONCE), mirrored.split(AT_ONCE), strict=True)
        return torch.cat([self._are_duplicates(*part) for part in parts]) if len(pairs) else mirrored

    def _are_duplicates(self, pairs: Tensor, mirrored: Tensor) -> Tensor:
        found = mismatches(self._thumbnails, pairs, mirrored) <= MOST_MISMATCH
        # Of a nearly symmetric image, the phash cannot tell which way round its copy is.
        found[~found] = mismatches(self._thumbnails, pairs[~found], ~mirrored[~found]) <= MOST_MISMATCH
        are_plain = Patches(self._thumbnails, pairs[:, 0]).are_plain
        to_stranger = self.strangers.distances[pairs[:, 0]]
        to_each_other = (self._points[pairs[:, 0]] - self._points[pairs[:, 1]]).norm(dim=1)
        are_doubted = (to_stranger < FURTHEST_HASH) & (to_each_other > BEYOND_DOUBT * to_stranger)
        if not len(asked := torch.where(found, are_doubted, are_plain).nonzero().flatten()):
            return found
        patches = Patches(self._thumbnails, pairs[asked, 0])
        apart = torch.minimum(
            *(patches.errors(pairs[asked, 1], each).sum(1).sqrt() for each in (False, True))
        )
        found[asked] |= apart <= MOST_PLAIN_MISMATCH * patches.detail
        if (doubted := (found & are_doubted)[asked]).any():
            left = self._collage_errors(pairs[asked[doubted], 0]).sum(1).sqrt()
            found[asked[doubted]] = apart[doubted] <= SHARE_OF_A_COLLAGES_MISMATCH * left
        return found

    def shares_its_scene(self, rows: Tensor) -> bool:
        some = rows[:: -(-len(rows) // FEWEST_UNIFORM_FRAMES)]
        errors = self._collage_errors(some)
        return bool(errors.median() * errors.shape[1] < SCENERY_ERROR)


def _uniform(groups: Tensor, classes: Tensor, judge: _Judge) -> Tensor:
    """Such a group could be tested on nothing. One clip of each class, each in its own scene, is not one."""
    largest = []
    for rows in classes.argsort(stable=True).split(classes.bincount().tolist()):
        group = rows[groups[rows] == groups[rows].mode().values]
        largest.append((group, len(group) / len(rows)))
    has_variety = any(share < 1 / FEWEST_UNIFORM_FRAMES for _, share in largest)
    uniform = torch.zeros(len(groups), dtype=torch.bool)
    for group, share in largest if len(largest) > 1 else ():
        if share >= UNIFORM_SHARE and len(group) >= FEWEST_UNIFORM_FRAMES:
            uniform[group] = (share == 1 and has_variety) or judge.shares_its_scene(group)
    return uniform


def find_duplicates(thumbnails: Array, keys: Array, labels: Sequence[str]) -> Duplicates:
    """`keys` are equal for exact duplicates."""
    phashes, classes, exact = perceptual_hashes(thumbnails), numbered(labels), numbered(keys.tolist())
    judge = _Judge(thumbnails, phashes, classes)
    groups, gaps = grown(exact, phashes, classes, judge.strangers, judge.are_duplicates)
    uniform = _uniform(groups, classes, judge)
    groups = numbered(groups.where(~uniform, len(groups) + exact).tolist())
    return Duplicates(groups.numpy(), hashes_of(keys, phashes, gaps.where(~uniform, 0)), uniform.numpy())
