"""The options for reading a data set. older.py has the rules of earlier releases. No torch."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, ClassVar, Literal

from pydantic import Field, PositiveFloat

if TYPE_CHECKING:
    from PIL import Image

    from lonas.data.dedup.near_duplicates import Duplicates
    from lonas.data.readers.scale import Array
    from lonas.data.readers.tree import Entry

RULES = 4
# Runs and models record their rules. Before these, they kept no manifest, and have to be split as they were.
StoredRules = Annotated[int, Field(ge=1, le=RULES)]
# The values that become black and white, in images of more than eight bits.
PixelRange = tuple[float, float]
# The least and greatest width over height.
Aspects = tuple[PositiveFloat, PositiveFloat]
# lonas averages. Firmware often takes the nearest pixel, and OpenCV by default mixes the nearest 2×2.
Shrinking = Literal["averaging", "nearest", "bilinear"]
# The settings that decide each image's class and group.
LABELLING = "label_column", "name_pattern", "keep_all_classes", "near_copies", "group_column"


@dataclass(frozen=True)
class Reading:
    rules: ClassVar[int] = RULES
    finds_duplicates: ClassVar[bool] = True
    suits_training: ClassVar[bool] = True
    """Flips, channels, the range of shapes and the ways of shrinking follow the images."""
    suits_boards: ClassVar[bool] = True
    """Networks are built as TFLite runs them, and a training calibrates its probabilities."""
    vets_labels: ClassVar[bool] = True
    """It knows JSON label files, masks, names that mean no label, and folders that cannot be the classes."""
    reads_names: ClassVar[bool] = True
    """It looks for relatives, classes and archives in the names of files, and for relatives in columns."""
    keys_in_colour: ClassVar[bool] = True
    """Otherwise an image's key depends on the channels that it is read with."""
    holds_out_by_keys: ClassVar[bool] = True
    """Otherwise by the resized pixels."""
    reads_deep_values: ClassVar[bool] = True
    undecodable: ClassVar[str] = "backslashreplace"

    channels: int | None = None
    """None leaves it to the data."""
    pixel_range: PixelRange | None = None
    is_settled: bool = False
    """As for a trained model: `pixel_range` holds even if it is None."""
    aspects: Aspects | None = None
    """An image whose shape is far from these is cropped."""
    shrinking: Shrinking = "averaging"
    label_column: str | None = None
    name_pattern: str | None = None
    keep_all_classes: bool = False
    near_copies: bool = True
    group_column: str | None = None

    @property
    def chooses_range(self) -> bool:
        return self.reads_deep_values and not self.is_settled

    def class_order(self, labels: Iterable[str]) -> list[str]:
        names = sorted(set(labels))
        return (
            sorted(names, key=int) if all(re.fullmatch(r"-?[0-9]{1,18}", each) for each in names) else names
        )

    def typical_of(self, sizes: Sequence[tuple[int, int]]) -> tuple[int, int]:
        from lonas.data.readers.shapes import typical_size

        return typical_size([(*size, count) for size, count in Counter(sizes).items()])

    def duplicates_among(
        self, thumbnails: "Array", keys: "Array", labels: Sequence[str], names: Sequence[str] = ()
    ) -> "Duplicates":
        from lonas.data.dedup.near_duplicates import find_duplicates

        return find_duplicates(thumbnails, keys, labels)

    def own_layout(self, root: Path, notices: list[str]) -> "list[Entry] | None":
        """The folder's images, if these rules have another way to list them."""
        return None

    def own_scale(self, image: "Image.Image") -> "Image.Image":
        return image

    def own_levels(self, parts: "list[Array]", path: Path) -> "Iterator[Array] | None":
        """The arrays as bytes, if these rules have another way to scale them."""
        return None
