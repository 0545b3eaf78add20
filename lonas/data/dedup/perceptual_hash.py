"""A perceptual hash (phash) of an image, and the search for each hash's nearest neighbour.

Models store phashes, so how one is made never changes. The search is our own because scikit-learn's trees
compare all pairs in so many dimensions, and cannot skip a group.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from lonas.data.dedup.similarity import AT_ONCE, SIDE
from lonas.data.readers.scale import Array

# A phash has the strengths of the waves below this frequency, which a shift leaves alone, and with less
# weight the image's coarsest layout.
FREQUENCIES, LAYOUT_FREQUENCIES, LAYOUT_WEIGHT = 6, 3, 0.5
# A mirror leaves the first values alone, and negates the others.
SYMMETRIC, HASH_LENGTH = 40, 68
# Up to this many are searched exactly. More are cut into leaves, in several ways.
SEARCHED_WHOLE, LEAF, CUTTINGS = 4_000, 512, 3
COSINES_AT_ONCE = 2**20


def _layout_waves() -> Tensor:
    lines = torch.arange(LAYOUT_FREQUENCIES)[:, None] * (torch.arange(SIDE) + 0.5) * (math.pi / SIDE)
    lines = functional.normalize(lines.cos())
    pairs = [(y, x) for x in (0, 2, 1) for y in range(LAYOUT_FREQUENCIES)][1:]
    return torch.stack([lines[y].outer(lines[x]).flatten() for y, x in pairs], 1)


def perceptual_hashes(thumbnails: Array) -> Array:
    """int8. Only a phash's direction counts."""
    window = torch.hann_window(SIDE + 2, periodic=False)[1:-1]
    weights, steps = window.outer(window) / window.sum() ** 2, torch.arange(FREQUENCIES)
    # Photos' waves weaken with their frequency, and the lowest would drown the rest.
    boost, waves = steps[:, None].float().hypot(steps.float()), _layout_waves()
    phashes = np.empty((len(thumbnails), HASH_LENGTH), np.int8)
    for start in range(0, len(thumbnails), AT_ONCE):
        images = torch.tensor(thumbnails[start : start + AT_ONCE]).float()
        images -= (images * weights).sum((1, 2), keepdim=True)
        spectra = torch.fft.rfft2(images * weights)[..., :FREQUENCIES].abs()
        rising, falling = spectra[:, steps] * boost, spectra[:, -steps] * boost
        shared, opposed = (rising + falling).flatten(1)[:, 1:], (rising - falling)[:, 1:, 1:].flatten(1)
        # The floors keep a blank image's rounding errors from looking like a picture.
        strengths = torch.cat([shared - shared.mean(1, keepdim=True), opposed], 1)
        strengths = functional.normalize(strengths, eps=0.01)
        layout = LAYOUT_WEIGHT * functional.normalize(images.flatten(1) @ waves, eps=1)
        joined = torch.cat([layout[:, :5], strengths, layout[:, 5:]], 1)
        phashes[start : start + AT_ONCE] = (127 * functional.normalize(joined, math.inf, eps=0.1)).round()
    return phashes


class Nearest(NamedTuple):
    rows: Tensor
    distances: Tensor
    """From 0 to √2, which also stands for none."""
    mirrored: Tensor


def _leaves(points: Tensor, rows: Tensor, generator: torch.Generator) -> Iterator[Tensor]:
    """Halve the rows along the line between two of them, until few are left."""
    if len(rows) <= LEAF:
        yield rows
        return
    ends = points[rows[torch.randint(len(rows), (2,), generator=generator)]]
    order = (points.index_select(0, rows) @ (ends[0] - ends[1])).argsort(stable=True)
    for half in rows[order].chunk(2):
        yield from _leaves(points, half, generator)


def nearest(phashes: Array, groups: Tensor, asked: Tensor | None = None, turn: int = 0) -> Nearest:
    """For each row where `asked` holds, the nearest in another group. Each `turn` cuts other leaves."""
    points, everything = functional.normalize(torch.tensor(phashes).float()), torch.arange(len(phashes))
    same, negated = (part.contiguous() for part in points.tensor_split([SYMMETRIC], 1))
    asked = torch.ones(len(points), dtype=torch.bool) if asked is None else asked
    generator, leaves = torch.Generator().manual_seed(turn), [everything]
    if asked.sum() > SEARCHED_WHOLE:
        leaves = [leaf for _ in range(CUTTINGS) for leaf in _leaves(same, everything, generator)]
    rows, best = everything.clone(), torch.zeros(len(points))
    for leaf in leaves:
        their_same, their_negated, their_groups = same[leaf].T, negated[leaf].T, groups[leaf]
        for queries in leaf[asked[leaf]].split(max(1, COSINES_AT_ONCE // len(leaf))):
            cosines = (negated[queries] @ their_negated).abs_().addmm_(same[queries], their_same)
            cosines.masked_fill_(groups[queries, None] == their_groups, 0)
            places = torch.from_numpy(cosines.numpy().argmax(1))  # Several times as fast as torch's.
            found = cosines.gather(1, places[:, None])[:, 0]
            better = found > best[queries]
            rows[queries[better]], best[queries[better]] = leaf[places[better]], found[better]
    return Nearest(rows, (2 - 2 * best).clamp(min=0).sqrt(), (negated * negated[rows]).sum(1) < 0)
