"""Everything besides the genome that shapes a network."""

from dataclasses import dataclass
from typing import Literal

from lonas.boards.targets import ANY, DEFAULT_MEGAHERTZ, TARGETS
from lonas.errors import LonasError, unknown

Downsample = Literal["stride", "pool"]
# The fields that come from a space's rules of the same name. A new space keeps such choices in its genomes.
FROM_RULES = ("downsample", "donor")
OF_A_BOARD = ("target", "megahertz", "label_bytes")


@dataclass(frozen=True, slots=True)
class NetworkSpec:
    channels: int = 3
    image_size: tuple[int, int] = (32, 32)
    num_classes: int = 10
    downsample: Downsample = "stride"
    like_tflite: bool = False
    """It pads as TFLite's SAME does, and BN's scales after a max-pool stay positive: both fold away."""
    centred: bool = True
    """Its input has the mean taken off. Otherwise its border is black, and an export needs no subtraction."""
    donor: str | None = None
    """The pretrained model that its weights are pruned from."""
    # These change only what the network costs on a board.
    target: str = ANY
    megahertz: float = DEFAULT_MEGAHERTZ
    label_bytes: int = 0
    """Of the classes' names, the thresholds and any donor's licence, which an exported file holds."""

    def __post_init__(self) -> None:
        if min(self.channels, self.num_classes, *self.image_size) < 1:
            raise LonasError("Channels, classes and image size must all be 1 or more.")
        if self.downsample not in ("stride", "pool"):
            raise LonasError(f"downsample must be 'stride' or 'pool', not '{self.downsample}'.")
        if self.target not in (ANY, *TARGETS):
            raise unknown("target", self.target, (ANY, *TARGETS))

    def taken_off(self, mean: list[float]) -> list[float]:
        """What the network's input has less than the image, for data of that mean."""
        return mean if self.centred else [0.0] * len(mean)
