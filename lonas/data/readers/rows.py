"""Turns the labelled rows that a reader gives into a data set with splits."""

from collections.abc import Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np
import torch
from torch import Tensor

from lonas.data.checks import doubts_about, grouping_in_words
from lonas.data.dataset import ImageData, ReadAgain, Split, assemble
from lonas.data.dedup.near_duplicates import Duplicates, joined, numbered
from lonas.data.dedup.seen_images import NO_HASHES, exact_only
from lonas.data.manifest import Manifest, digest_of_keys
from lonas.data.readers.scale import Array
from lonas.data.readers.split_names import TEST, TRAIN, VALIDATION
from lonas.data.reading import PixelRange, Reading
from lonas.data.splits import TEST_SHARE, hold_out, hold_out_groups, seen_in
from lonas.errors import LonasError, a_few

# Lossy formats tint a grey image by up to so many levels.
GREY_TINT = 2


def tint_of(split: Split) -> int:
    """The most that an image's channels differ, or the first figure that shows colour."""
    most = 0
    for images in split.chunks() if split else ():
        if (most := max(most, int((images.amax(1) - images.amin(1)).max()))) > GREY_TINT:
            break
    return most


@dataclass
class Rows:
    """Each row has an image, a class name, and a split or None."""

    name: str
    pixels: Tensor
    classes: list[str]
    labels: Sequence[str]
    splits: Sequence[str | None]
    keys: Array
    """The same for exact duplicates of an image, at whatever size and scale they are read."""
    reading: Reading
    sizes: list[tuple[int, int, int]]
    pixel_range: PixelRange | None = None
    files: list[str] | None = None
    notices: list[str] = field(default_factory=list)
    duplicates: Duplicates | None = None
    already_seen: Array = field(default_factory=lambda: NO_HASHES)
    read_again: ReadAgain | None = None
    grouped_by: list[str] = field(default_factory=list)
    """What showed relatives, besides the pixels."""
    stored: Manifest | None = None
    default_size: tuple[int, int] | None = None

    def __post_init__(self) -> None:
        if self.duplicates and not self.reading.near_copies:
            exact, nothing = numbered(self.keys.tolist()).numpy(), np.zeros(len(self.keys), bool)
            self.duplicates = Duplicates(exact, exact_only(self.duplicates.hashes), nothing)
            self.already_seen = exact_only(self.already_seen)

    def follow(self, stored: Manifest) -> None:
        """Take a run's split as it stands."""
        assert self.duplicates
        self.stored, self.classes, self.splits = stored, stored.classes, stored.sides
        self.labels = [stored.classes[label] for label in stored.labels]
        self.duplicates = self.duplicates._replace(groups=np.array(stored.groups))

    def join(self, relatives: Sequence[Hashable], source: str) -> None:
        """Put the rows with equal values in one group. None relates a row to nothing."""
        firsts: dict[Hashable, int] = {}
        pairs = [
            (firsts.setdefault(each, row), row) for row, each in enumerate(relatives) if each is not None
        ]
        if self.duplicates and len(pairs) > len(firsts):
            groups = joined(torch.from_numpy(self.duplicates.groups), torch.tensor(pairs))
            self.duplicates = self.duplicates._replace(groups=groups.numpy())
            self.grouped_by.append(source)

    def split(self, wanted: str) -> Split:
        return self.subset([row for row, split in enumerate(self.splits) if split == wanted])

    def subset(self, rows: list[int]) -> Split:
        numbers = {label: number for number, label in enumerate(self.classes)}
        labels = [numbers[self.labels[row]] for row in rows]
        split = Split(
            self.pixels, torch.tensor(rows, dtype=torch.long), torch.tensor(labels, dtype=torch.long)
        )
        if not self.duplicates:
            return split
        return replace(
            split, groups=torch.from_numpy(self.duplicates.groups[rows]), hashes=self.duplicates.hashes[rows]
        )

    def _fresh(self, title: str, train: Split, notices: list[str]) -> Split:
        """The user's own test or validation split, without what training will have seen."""
        split = self.split(title)
        if self.stored or split.groups is None or train.groups is None:
            return split
        stale = torch.isin(split.groups, train.groups) | seen_in(split, self.already_seen)
        if stale.any():
            row, others = int(split.rows[stale][0]), " or the earlier model's" * bool(len(self.already_seen))
            rest = f"The {title} accuracy is over the other {int((~stale).sum()):,}."
            example = self.files[row] if self.files else f"image {row}"
            notices.append(
                f"Leaving out {int(stale.sum()):,} of {len(split):,} {title} images, which are duplicates or "
                f"relatives of training images{others}, such as {example}. "
                f"{'None is left.' if stale.all() else rest}"
            )
        return split.subset(~stale)

    def train_and_test(self, notices: list[str] | None = None) -> tuple[Split, Split]:
        """Without test rows, some training rows become them."""
        train = self.split(TRAIN)
        if empty := _absent(self.classes, train):
            raise LonasError(f"The class '{empty[0]}' of {self.name} has no readable training image.")
        if len(self.classes) < 2:
            raise LonasError(f"{self.name} has only one class. A classifier needs at least two classes.")
        if test := self._fresh(TEST, train, [] if notices is None else notices):
            return self._with_every_class(train, test) if self.reading.reads_names else (train, test)
        if self.duplicates:
            return hold_out_groups(train, TEST_SHARE, TEST, self.already_seen)
        keys = self.keys[train.rows.numpy()].tolist() if self.reading.holds_out_by_keys else None
        return hold_out(train, TEST_SHARE, TEST, keys)

    def _with_every_class(self, train: Split, test: Split) -> tuple[Split, Split]:
        """A class whose test images were all duplicates gets some of its training images in their place."""
        given = self.split(TEST).labels
        lost = torch.isin(train.labels, given) & ~torch.isin(train.labels, test.labels)
        with suppress(LonasError):
            if lost.any():
                held = hold_out_groups(train.subset(lost), TEST_SHARE, TEST, self.already_seen)[1]
                assert train.groups is not None and held.groups is not None
                moved = torch.isin(train.groups, held.groups)
                if not _absent(self.classes, kept := train.subset(~moved)):
                    rows = torch.cat([test.rows, train.rows[moved]])
                    return kept, self.subset(sorted(rows.tolist()))
        return train, test

    def manifest_of(self, data: ImageData, identity: str) -> Manifest:
        assert self.duplicates
        sides = {row: side for side, split in data.splits.items() for row in split.rows.tolist()}
        numbers = {label: number for number, label in enumerate(self.classes)}
        return Manifest.model_validate(
            {
                "identity": identity,
                "keys_digest": digest_of_keys(self.keys),
                "classes": self.classes,
                "held_out_test": data.held_out_test,
                "default_size": self.default_size,
                "files": self.files,
                "labels": [numbers[label] for label in self.labels],
                "groups": self.duplicates.groups.tolist(),
                "sides": [sides.get(row) for row in range(len(self.labels))],
                "harmful_augmentations": data.harmful_augmentations,
            }
        )

    def channels_needed(self) -> int:
        if self.reading.channels or not self.reading.suits_training:
            return self.pixels.shape[1]
        return 1 if tint_of(self.split(TRAIN)) <= GREY_TINT else 3

    def as_data(self) -> ImageData:
        notices = list(self.notices)
        train, test = self.train_and_test(notices)
        validation = self._fresh(VALIDATION, self.split(TRAIN), notices)
        data = replace(
            assemble(self.name, self.classes, train, test, validation or None, self.reading.suits_training),
            files=self.files,
            reading=self.reading,
            pixel_range=self.pixel_range,
            sizes=self.sizes,
            read_again=self.read_again,
            already_seen=self.already_seen,
            held_out_test=self.stored.held_out_test
            if self.stored
            else all(self.splits[row] != TEST for row in test.rows.tolist()),
        )
        notices += doubts_about(data, self.keys)
        if untested := _absent(self.classes, test):
            cause = ", as they have too few distinct images to hold any out" * data.held_out_test
            notices.append(f"These classes have no test image{cause}, so no accuracy: {a_few(untested, 20)}.")
        if self.duplicates and self.duplicates.uniform.any():
            names = dict.fromkeys(self.labels[row] for row in self.duplicates.uniform.nonzero()[0].tolist())
            notices.append(
                f"These classes look the same in nearly every image, as from a fixed camera: {a_few(names)}. "
                "Their images count as distinct, so their recall holds only where the field looks so too."
            )
        remarks = list(grouping_in_words(data, None if self.stored else self.grouped_by))
        return replace(data, notices=list(dict.fromkeys(notices)), remarks=remarks)


def _absent(classes: list[str], split: Split) -> list[str]:
    present = set(split.labels.tolist())
    return [name for number, name in enumerate(classes) if number not in present]
