"""Everything besides the genome that shapes a network."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from lonas.errors import LonasError

Downsample = Literal["stride", "pool"]
# The fields that come from a space's rules of the same name. A new space keeps such choices in its genomes.
FROM_RULES = ("downsample",)


@dataclass(frozen=True, slots=True)
class NetworkSpec:
    channels: int = 3
    image_size: tuple[int, int] = (32, 32)
    num_classes: int = 10
    downsample: Downsample = "stride"

    def __post_init__(self) -> None:
        if min(self.channels, self.num_classes, *self.image_size) < 1:
            raise LonasError("Channels, classes and image size must all be 1 or more.")
        if self.downsample not in ("stride", "pool"):
            raise LonasError(f"downsample must be 'stride' or 'pool', not '{self.downsample}'.")


class Shape(NamedTuple):
    channels: int
    height: int
    width: int

    @property
    def pixels(self) -> int:
        return self.height * self.width

    def then(self, channels: int, stride: int) -> "Shape":
        return Shape(channels, -(-self.height // stride), -(-self.width // stride))
