"""The thresholds of a model or an exported file, on its logits. No torch."""

from pydantic import BaseModel, ConfigDict, Field, FiniteFloat

# In percent, of the images of the model's own classes.
KNOWN_SHARE = 95.0


class RecallThreshold(BaseModel):
    model_config = ConfigDict(frozen=True)

    label: int = Field(ge=0)
    target: float
    """The recall that it was set for, in percent."""
    margin: FiniteFloat
    """The class is the answer if its logit leads every other by more than this, which is often negative."""


class Thresholds(BaseModel):
    model_config = ConfigDict(frozen=True)

    known: FiniteFloat | None = None
    """An image is of none of the classes if the log of the sum of exp(logits) is below this."""
    recall: RecallThreshold | None = None


# No others take more room in a file: its long figures leave some for a longer label.
LONGEST_THRESHOLDS = Thresholds(
    known=-10000.0001, recall=RecallThreshold(label=0, target=99.9999, margin=-10000.0001)
)


def require_a_class(thresholds: Thresholds, classes: list[str]) -> None:
    if thresholds.recall and thresholds.recall.label >= len(classes):
        raise ValueError("its threshold is of no class")
