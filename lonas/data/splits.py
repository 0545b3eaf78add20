"""Stratified splits that are the same in every run."""

from collections import defaultdict

import torch

from lonas.data.dataset import ImageData, Split
from lonas.errors import LonasError

TEST_SHARE = 0.2
VALIDATION_SHARE = 0.1


def hold_out(
    split: Split, share: float, purpose: str, keys: list[bytes] | None = None
) -> tuple[Split, Split]:
    """Return (kept, held out), with `share` of each class's distinct images held out.

    A hash of the pixels, seeded by the purpose, shuffles the images. So copies of an image stay together,
    and neither file names nor a library's generator matter. A class of one image is kept whole.
    `keys` are such hashes, made before the images were resized.
    """
    digests = keys or split.digests(purpose)
    by_class: dict[int, set[bytes]] = defaultdict(set)
    for digest, label in zip(digests, split.labels.tolist(), strict=True):
        by_class[label].add(digest)
    held: set[bytes] = set()
    for distinct in by_class.values():
        held.update(sorted(distinct)[: min(len(distinct) - 1, max(1, round(share * len(distinct))))])
    for distinct in by_class.values():
        if distinct <= held:  # Its images also appear under other labels.
            held.remove(max(distinct))
    if not held:
        raise LonasError(f"There are too few images for a {purpose} split: no class has two different ones.")
    is_held = torch.tensor([digest in held for digest in digests])
    return split.subset(~is_held), split.subset(is_held)


def train_and_validation(data: ImageData) -> tuple[Split, Split]:
    if data.validation:
        return data.train, data.validation
    return hold_out(data.train, VALIDATION_SHARE, "validation")
