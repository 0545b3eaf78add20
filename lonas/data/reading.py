"""Which rules read a data set. No torch."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

# Runs and models record their rules, and keep them: the layout, the scale and the hold-out depend on them.
FIRST_RULES, RULES = 1, 2
StoredRules = Annotated[int, Field(ge=FIRST_RULES, le=RULES)]
# The values that become black and white, in images of more than eight bits.
PixelRange = tuple[float, float]


@dataclass(frozen=True)
class Reading:
    rules: int = RULES
    channels: int | None = None
    """Given for a trained model, whose `pixel_range` then holds too. Otherwise the data decides both."""
    pixel_range: PixelRange | None = None

    @property
    def chooses_range(self) -> bool:
        return self.rules != FIRST_RULES and self.channels is None
