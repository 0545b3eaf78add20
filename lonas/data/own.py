"""A user's own images, from a folder or from arrays, as a data set."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import torch
from torch import Tensor

from lonas.data.checks import doubts_about
from lonas.data.dataset import ImageData, Split, assemble
from lonas.data.reading import FIRST_RULES, PixelRange
from lonas.data.scale import Array
from lonas.data.split_names import TEST, TRAIN, VALIDATION
from lonas.data.splits import TEST_SHARE, hold_out
from lonas.errors import LonasError


@dataclass
class Rows:
    """Each row has an image, a class name, and a split or None."""

    name: str
    pixels: Tensor
    classes: list[str]
    labels: Sequence[str]
    splits: Sequence[str | None]
    keys: Array
    """The same for copies of an image, at whatever size and scale they are read."""
    rules: int
    sizes: list[tuple[int, int, int]]
    pixel_range: PixelRange | None = None
    files: list[str] | None = None
    notices: list[str] = field(default_factory=list)

    def split(self, wanted: str) -> Split:
        numbers = {label: number for number, label in enumerate(self.classes)}
        rows = [row for row, split in enumerate(self.splits) if split == wanted]
        labels = [numbers[self.labels[row]] for row in rows]
        return Split(
            self.pixels, torch.tensor(rows, dtype=torch.long), torch.tensor(labels, dtype=torch.long)
        )

    def train_and_test(self) -> tuple[Split, Split]:
        """Without test rows, some training rows become them."""
        train, test = self.split(TRAIN), self.split(TEST)
        if empty := _absent(self.classes, train):
            raise LonasError(f"The class '{empty[0]}' of {self.name} has no readable training image.")
        if len(self.classes) < 2:
            raise LonasError(f"{self.name} has only one class. A classifier needs at least two classes.")
        if test:
            return train, test
        keys = None if self.rules == FIRST_RULES else self.keys[train.rows.numpy()].tolist()
        return hold_out(train, TEST_SHARE, TEST, keys)

    def as_data(self) -> ImageData:
        (train, test), validation = self.train_and_test(), self.split(VALIDATION)
        data = assemble(self.name, self.classes, train, test, validation or None)
        data = replace(
            data, files=self.files, rules=self.rules, pixel_range=self.pixel_range, sizes=self.sizes
        )
        notices = [*self.notices, *doubts_about(data, self.keys)]
        if untested := _absent(self.classes, test):
            notices.append(f"These classes have no test image, so no accuracy: {', '.join(untested[:20])}.")
        return replace(data, notices=list(dict.fromkeys(notices)), held_out_test=TEST not in self.splits)


def _absent(classes: list[str], split: Split) -> list[str]:
    present = set(split.labels.tolist())
    return [name for number, name in enumerate(classes) if number not in present]
