"""Stratified splits that are the same in every run."""

import hashlib
from collections import Counter, defaultdict
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from lonas.data.dataset import ImageData, Split
from lonas.data.dedup.near_duplicates import find_duplicates
from lonas.data.dedup.seen_images import KEY_BYTES, NO_HASHES, are_among
from lonas.data.dedup.similarity import SIDE, thumbnail_of_values
from lonas.data.readers.scale import Array
from lonas.errors import LonasError

TEST_SHARE = 0.2
VALIDATION_SHARE = 0.1


def hold_out(
    split: Split, share: float, purpose: str, keys: list[bytes] | None = None
) -> tuple[Split, Split]:
    """Return (kept, held out), with `share` of each class's distinct images held out.

    A hash of the pixels, seeded by the purpose, shuffles the images. So duplicates of an image stay together,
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


def with_groups(split: Split) -> Split:
    """Built-in data, and that read by earlier rules, has only its resized pixels to find duplicates in."""
    if split.groups is not None:
        return split
    images = (image for chunk in split.chunks() for image in chunk.permute(0, 2, 3, 1).numpy())
    duplicates = find_duplicates(
        np.frombuffer(b"".join(map(thumbnail_of_values, images)), np.uint8).reshape(-1, SIDE, SIDE),
        np.frombuffer(b"".join(split.digests("test")), f"V{KEY_BYTES}"),
        list(map(str, split.labels.tolist())),
    )
    return replace(split, groups=torch.from_numpy(duplicates.groups), hashes=duplicates.hashes)


def seen_in(split: Split, known: Array) -> Tensor:
    """Whether each image is among the hashes, or is a copy of one that is."""
    if not len(known) or not split:
        return torch.zeros(len(split), dtype=torch.bool)
    split = with_groups(split)
    assert split.groups is not None and split.hashes is not None
    return torch.isin(split.groups, split.groups[are_among(split.hashes, known)])


def hold_out_groups(split: Split, share: float, purpose: str, seen: Array = NO_HASHES) -> tuple[Split, Split]:
    """A stratified hold-out that keeps each group of duplicates on one side, and holds out none of `seen`."""
    split = with_groups(split)
    assert split.groups is not None and split.hashes is not None
    groups, labels = split.groups.tolist(), split.labels.tolist()
    places: dict[int, bytes] = {}
    for group, key in zip(groups, split.hashes["key"].tolist(), strict=True):
        place = key if purpose == "test" else hashlib.blake2b(key, person=purpose.encode()).digest()
        places[group] = min(place, places.get(group, place))
    sizes: dict[int, Counter[int]] = defaultdict(Counter)
    for group, label in zip(groups, labels, strict=True):
        sizes[label][group] += 1
    barred = set(split.groups[seen_in(split, seen)].tolist())
    held: set[int] = set()
    for members in sizes.values():
        allowed = sorted(members.keys() - barred, key=places.__getitem__)
        held |= _nearest_share(allowed, members, share)
    for members in sizes.values():
        if members.keys() <= held:  # It is one group, or its images also appear under other labels.
            held.remove(max(members, key=places.__getitem__))
    if not held:
        cause = (
            "the earlier model trained on all that could be held out. Add new images"
            if barred
            else "no class has two that are not duplicates or near duplicates of each other. Add others"
        )
        raise LonasError(
            f"There are too few images for a {purpose} split: {cause}. If they are distinct and only look "
            "alike, add --no-near-copies."
        )
    is_held = torch.tensor([group in held for group in groups])
    return split.subset(~is_held), split.subset(is_held)


def _nearest_share(allowed: list[int], sizes: Counter[int], share: float) -> set[int]:
    """Take each group that brings the images nearer to the share, and at least one."""
    wanted, taken = max(1, round(share * sizes.total())), set()
    for group in allowed:
        if sizes[group] < 2 * wanted:
            taken.add(group)
            wanted -= sizes[group]
    return taken or set(sorted(allowed, key=sizes.__getitem__)[:1])


def train_and_validation(data: ImageData, share: float = VALIDATION_SHARE) -> tuple[Split, Split]:
    if data.validation:
        return data.train, data.validation
    if not data.reading.finds_duplicates:
        return hold_out(data.train, share, "validation")
    return hold_out_groups(data.train, share, "validation", data.already_seen)


def with_validation_joined(data: ImageData) -> ImageData:
    """For a training after which nothing is left to choose. Duplicates of test images stay out."""
    if not (validation := data.validation):
        return data
    train, test_hashes = data.train, NO_HASHES if data.test.hashes is None else data.test.hashes
    is_fresh = validation.unlike(data.test) & ~seen_in(validation, test_hashes)
    if validation.groups is not None and data.test.groups is not None:
        is_fresh &= ~torch.isin(validation.groups, data.test.groups)
    added = validation.subset(is_fresh)
    names = [name for name in ("rows", "labels", "groups") if getattr(train, name) is not None]
    joined = {name: torch.cat([getattr(train, name), getattr(added, name)]) for name in names}
    hashes = (
        None if train.hashes is None or added.hashes is None else np.concatenate([train.hashes, added.hashes])
    )
    return replace(data, train=replace(train, **joined, hashes=hashes), validation=None)
