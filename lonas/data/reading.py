"""Which rules read a data set. No torch."""

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field, PositiveFloat

# Runs and models record their rules, and keep them: the layout, the scale and the hold-out depend on them.
FIRST_RULES, SECOND_RULES, RULES = 1, 2, 3
StoredRules = Annotated[int, Field(ge=FIRST_RULES, le=RULES)]
# The values that become black and white, in images of more than eight bits.
PixelRange = tuple[float, float]
# The least and greatest width over height.
Aspects = tuple[PositiveFloat, PositiveFloat]
# lonas averages. Firmware often takes the nearest pixel, and OpenCV by default mixes the nearest 2×2.
Shrinking = Literal["averaging", "nearest", "bilinear"]


@dataclass(frozen=True)
class Reading:
    rules: int = RULES
    channels: int | None = None
    """None leaves it to the data."""
    pixel_range: PixelRange | None = None
    is_settled: bool = False
    """As for a trained model: `pixel_range` holds even if it is None."""
    aspects: Aspects | None = None
    """An image whose shape is far from these is cropped."""
    shrinking: Shrinking = "averaging"
    label_column: str | None = None
    near_copies: bool = True

    @property
    def chooses_range(self) -> bool:
        return self.rules != FIRST_RULES and not self.is_settled

    @property
    def is_third(self) -> bool:
        """Whether the rules are 3 or later."""
        return self.rules > SECOND_RULES
