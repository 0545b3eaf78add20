"""What can be read, but is probably not what the user meant."""

import re
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from lonas.data.dataset import ImageData
from lonas.data.readers.scale import Array


def doubts_about(data: ImageData, keys: Array) -> Iterator[str]:
    def name(row: int) -> str:
        return data.files[row] if data.files else f"image {row}"

    splits = data.splits
    trained = dict(zip(keys[data.train.rows.numpy()].tolist(), data.train.rows.tolist(), strict=True))
    for title, split in list(splits.items())[1:]:
        rows = split.rows.tolist()
        if duplicates := [
            (row, trained[key]) for row, key in zip(rows, keys[rows].tolist(), strict=True) if key in trained
        ]:
            yield (
                f"{len(duplicates)} of {len(split)} {title} images are copies of training images, "
                f"such as {name(duplicates[0][0])} of {name(duplicates[0][1])}. The {title} accuracy will be "
                "too high."
            )
    first: dict[bytes, tuple[int, int]] = {}
    clashes: dict[bytes, str] = {}
    blank: list[int] = []
    for split in splits.values():
        rows = split.rows.tolist()
        for row, label, key in zip(rows, split.labels.tolist(), keys[rows].tolist(), strict=True):
            other, its_label = first.setdefault(key, (row, label))
            if its_label != label:
                clashes.setdefault(
                    key, f"{name(other)} ({data.classes[its_label]}) and {name(row)} ({data.classes[label]})"
                )
        # Three corners rule out nearly every image, without reading the rest of it.
        pixels, at = split.pixels.numpy(), split.rows.numpy()
        corners = np.stack([pixels[at, :, y, x] for y, x in ((0, 0), (0, -1), (-1, 0))])
        suspects = at[(corners == corners[0]).all((0, 2))].tolist()
        blank += [row for row in suspects if (pixels[row] == pixels[row, :, :1, :1]).all()]
    if clashes:
        yield f"The same image is in two classes: {len(clashes)} such, like {next(iter(clashes.values()))}."
    if blank:
        total = sum(map(len, splits.values()))
        cause = (
            " Transparency is read as white, which hides white shapes."
            if data.train.pixels[blank[0]].min() == 255
            else ""
        )
        yield f"{len(blank)} of {total} images are blank, such as {name(min(blank))}.{cause}"
    alike = defaultdict(list)
    for label in data.classes:
        alike[re.sub(r"(?<=.)[-_]|\s", "", label.casefold())].append(f"'{label}'")
    if groups := [" and ".join(group) for group in alike.values() if len(group) > 1]:
        yield f"These differ only in case or spacing, and are separate classes: {'; '.join(groups[:10])}."


def grouping_in_words(data: ImageData, grouped_by: list[str] | None) -> Iterator[str]:
    """`grouped_by` has what showed relatives besides the pixels, and is None for a stored split."""
    images = sum(map(len, data.splits.values()))
    if data.groups and data.groups < images:
        by = "the run's stored split" if grouped_by is None else " and ".join(["their pixels", *grouped_by])
        others = " Other views of one thing cannot be found so: --group-column or --name-pattern gives those."
        yield (
            f"Going by {by}, the {images:,} images make {data.groups:,} groups of duplicates or relatives. "
            f"No group is both trained and tested on.{others * (grouped_by == [])}"
        )
    if data.groups and len(data.already_seen):
        yield "No image that the earlier model trained on is used to test or validate."
