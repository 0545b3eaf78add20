"""A data set in memory, or mapped from disk."""

import hashlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from lonas.data.dedup.seen_images import NO_HASHES
from lonas.data.manifest import Manifest
from lonas.data.readers.scale import Array, range_in_words
from lonas.data.readers.shapes import Size, aspects_of, typical_size
from lonas.data.reading import RULES, Aspects, PixelRange, Reading, Shrinking
from lonas.quantities.shape import size_in_words

CHUNK_BYTES = 2**23
# Gives a set's pixels again from its source: all rows, or the given ones.
ReadAgain = Callable[[Size, Shrinking, Tensor | None], Tensor]
# With less shrinking than this, the ways of doing it hardly differ.
NOTABLE_SHRINKING = 1.25


@dataclass(frozen=True)
class Split:
    """Some rows of an image array. Splits share the array, which may be larger than memory."""

    pixels: Tensor
    """uint8, (all images, channels, height, width)."""
    rows: Tensor
    labels: Tensor
    soft_labels: Tensor | None = None
    """Class probabilities, which train in the labels' place."""
    guessed: Tensor | None = None
    """Whether each label is only a teacher's guess."""
    feature_maps: Tensor | None = None
    """What a teacher saw in each part of each image: (images, features, rows, columns)."""
    sharper: Tensor | None = None
    """All the pixels again at a larger size, to zoom into."""
    rough: Tensor | None = None
    """All the pixels again at the largest of those sizes, shrunk by taking the nearest."""
    groups: Tensor | None = None
    """A number for each image, which its duplicates share."""
    hashes: Array | None = None

    @classmethod
    def whole(cls, pixels: Tensor, labels: Tensor) -> "Split":
        return cls(pixels, torch.arange(len(pixels)), labels.long())

    def __len__(self) -> int:
        return len(self.rows)

    def subset(self, positions: Tensor) -> "Split":
        names = "rows", "labels", "soft_labels", "guessed", "feature_maps", "groups"
        parts = {name: each[positions] for name in names if (each := getattr(self, name)) is not None}
        return replace(self, **parts, hashes=None if self.hashes is None else self.hashes[positions.numpy()])

    @property
    def independent(self) -> float:
        """As how many images it counts in an interval: Kish's number, for groups of duplicates."""
        if self.groups is None:
            return len(self)
        return len(self) ** 2 / int(self.groups.unique(return_counts=True)[1].square().sum())

    @property
    def sharpest(self) -> "Split":
        return self if self.sharper is None else replace(self, pixels=self.sharper)

    def images(self, positions: Tensor) -> Tensor:
        return self.pixels.index_select(0, self.rows[positions].to(self.pixels.device))

    def chunks(self) -> Iterator[Tensor]:
        """On the CPU, wherever the pixels lie."""
        for positions in torch.arange(len(self)).split(max(1, CHUNK_BYTES // self.pixels[0].numel())):
            yield self.images(positions).cpu()

    def digests(self, purpose: str = "") -> list[bytes]:
        """A hash of each image's pixels, seeded by the purpose."""
        return [
            hashlib.blake2b(image.tobytes(), digest_size=12, person=purpose.encode()).digest()
            for images in self.chunks()
            for image in images.numpy()
        ]

    @property
    def digest(self) -> str:
        """Of all its pixels, in whatever order."""
        return hashlib.sha256(b"".join(sorted(self.digests()))).hexdigest()[:16]

    def unlike(self, *others: "Split") -> Tensor:
        """Whether each image is a copy of none of the others'."""
        known = {digest for other in others for digest in other.digests()}
        return torch.tensor([digest not in known for digest in self.digests()])

    def resident_on(self, device: torch.device) -> "Split":
        """Move the pixels to a GPU if they leave it room to train; otherwise batches travel one by one."""
        if device.type == "cuda" and self.sharpest.pixels.numel() < torch.cuda.mem_get_info(device)[0] // 6:
            arrays = {name: getattr(self, name) for name in ("pixels", "sharper", "rough")}
            return replace(
                self, **{name: each.to(device) for name, each in arrays.items() if each is not None}
            )
        return self


@dataclass(frozen=True)
class ImageData:
    name: str
    classes: list[str]
    train: Split
    test: Split
    mean: list[float]
    std: list[float]
    fingerprint: str
    validation: Split | None = None
    files: list[str] | None = None
    """The file behind each row of the pixels."""
    held_out_test: bool = False
    """The test split is one that lonas made."""
    reading: Reading = field(default_factory=Reading)
    pixel_range: PixelRange | None = None
    sizes: list[tuple[int, int, int]] = field(default_factory=list)
    """(height, width, images) before resizing."""
    notices: list[str] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)
    """What lonas decided. Unlike the notices, these call for no action."""
    read_again: ReadAgain | None = None
    manifest: Manifest | None = None
    already_seen: Array = field(default_factory=lambda: NO_HASHES)
    """Hashes of the images that an earlier model trained on. They are in no test or validation split."""
    flips: bool = True
    harmful_augmentations: dict[str, float] | None = None
    """Those that change the labels, if they were tested, each with the ratio of errors that shows it."""
    named_augmentations: tuple[str, ...] | None = None
    """The user's choice, which stands in for the test's and the recipe's."""
    held_out: Split | None = None
    """Labelled images that never train, and set the model's temperature and thresholds."""
    negatives: Split | None = None
    """Real images of none of the classes."""
    cutout: float = 0.25
    """The side of Cutout's hole, as a share of the image's."""
    epochs: int = 100

    @property
    def rules(self) -> int:
        return self.reading.rules

    @property
    def splits(self) -> dict[str, Split]:
        return {
            "train": self.train,
            **({"validation": self.validation} if self.validation else {}),
            "test": self.test,
        }

    @property
    def summary(self) -> str:
        counts = ", ".join(f"{len(split):,} {name}" for name, split in self.splits.items())
        names = ", ".join(self.classes[:4]) + (", ..." if len(self.classes) > 4 else "")
        held_out = " (held out)" if self.held_out_test else ""
        colour = "grey" if self.channels == 1 else "RGB"
        return (
            f"{self.name}: {len(self.classes)} classes ({names}); {counts}{held_out}; read as "
            f"{size_in_words(self.image_size)} {colour}, from values of "
            f"{range_in_words(self.pixel_range or (0, 255))}."
        )

    @property
    def native_size(self) -> tuple[int, int]:
        """Of a typical image, before resizing."""
        return typical_size(self.sizes) if self.sizes else self.image_size

    @property
    def groups(self) -> int | None:
        """How many distinct images there are, with all the duplicates of one counted once."""
        parts = [split.groups for split in self.splits.values() if split.groups is not None]
        return len(torch.cat(parts).unique()) if parts else None

    @property
    def aspects(self) -> Aspects | None:
        """None under the earlier rules, whose models stretch every image."""
        # The built-in sets, which list no sizes, are all square.
        return aspects_of(self.sizes or [(1, 1, 1)]) if self.reading.suits_training else None

    @property
    def tolerates_rough_shrinking(self) -> bool:
        """Whether its models learn from, and are tested on, images that were shrunk in other ways too."""
        sides = zip(self.native_size, self.image_size, strict=True)
        return self.reading.suits_training and any(own >= NOTABLE_SHRINKING * side for own, side in sides)

    @property
    def is_for_the_field(self) -> bool:
        """Whether its models train for a real camera. Benchmarks and earlier releases' runs do not."""
        return self.rules == RULES and self.read_again is not None

    def keep_manifest_in(self, folder: Path) -> None:
        if self.manifest:
            self.manifest.keep_in(folder)

    def pixels_at(self, size: Size, shrinking: Shrinking = "averaging", rows: Tensor | None = None) -> Tensor:
        assert self.read_again
        return self.read_again(size, shrinking, rows)

    @property
    def channels(self) -> int:
        return self.train.pixels.shape[1]

    @property
    def image_size(self) -> tuple[int, int]:
        return self.train.pixels.shape[2], self.train.pixels.shape[3]


def assemble(
    name: str,
    classes: list[str],
    train: Split,
    test: Split,
    validation: Split | None = None,
    is_suited: bool = False,
) -> ImageData:
    """Add the training split's normalisation, and a fingerprint of all pixels, labels and splits."""
    digest = hashlib.sha256(repr((classes, tuple(train.pixels.shape[1:]))).encode())
    digest.update(b"3" * is_suited)  # Training that suits the data differs, even on the same splits.
    histograms = torch.zeros(train.pixels.shape[1], 256, dtype=torch.float64)
    for split in filter(None, (train, test, validation)):
        digest.update(split.labels.numpy().tobytes())
        for images in split.chunks():
            digest.update(np.ascontiguousarray(images.numpy()).data)
            for channel, histogram in enumerate(histograms if split is train else ()):
                histogram += images[:, channel].flatten().bincount(minlength=256)
    levels, shares = (
        torch.arange(256, dtype=torch.float64) / 255,
        histograms / histograms.sum(1, keepdim=True),
    )
    mean = shares @ levels
    std = (shares * (levels - mean[:, None]) ** 2).sum(1).sqrt().clamp(min=1 / 255)
    return ImageData(name, classes, train, test, mean.tolist(), std.tolist(), digest.hexdigest(), validation)
