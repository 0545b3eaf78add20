"""How a model or an exported file does on its test images, clean and altered. No torch."""

from pydantic import BaseModel, Field

from lonas.quantities.intervals import span
from lonas.runs.evaluation import Evaluation

TOLERATED_LOSS = 3


class Mistake(BaseModel):
    file: str | None
    true: str
    predicted: str
    png: str
    """A thumbnail, in base64."""


class Calibration(BaseModel):
    """The errors are in points, on the test images."""

    temperature: float | None
    """By which the logits were divided, if there were images to fit it on."""
    error: float
    error_before: float

    def __str__(self) -> str:
        error = f"On the test images, its probabilities are {self.error:.1f} points off its accuracy"
        if self.temperature is None:
            return f"{error}. They are not calibrated: that needs validation images."
        return f"{error}, and were {self.error_before:.1f} off before calibration."


class Condition(BaseModel):
    """The test images, with one kind of simulated camera fault."""

    name: str
    accuracy: float
    rejected: int | None
    png: str
    """The first of them, in base64."""


class RocCurve(BaseModel):
    """Of one class against the others, in percent, as its threshold falls."""

    label: int
    false_alarms: list[float]
    recalls: list[float]


class Assessment(BaseModel):
    """How a model, or a file that was exported from it, does on the test images."""

    test: Evaluation
    mistakes: list[Mistake]
    calibration: Calibration | None = None
    roughly_shrunk: dict[str, float] = Field(default_factory=dict)
    """The test accuracy for each other way of shrinking the images."""
    camera: list[Condition] = Field(default_factory=list)
    empty_frames_rejected: tuple[int, int] | None = None
    """So many of so many black, blank and noise frames."""
    roc: RocCurve | None = None

    @property
    def field_in_words(self) -> list[str]:
        """What the accuracy on clean images of its own classes does not tell."""
        conditions = "; ".join(f"{each.name} {each.accuracy:.1f}%" for each in self.camera)
        frames = self.empty_frames_rejected
        empty = " It rejects {} of {} black, blank and noise frames.".format(*frames) if frames else ""
        lines = [
            self.test.operating_point_in_words,
            conditions and f"With simulated camera faults: {conditions}.",
            self._shrinking_in_words,
            self.test.rejection_in_words + empty,
        ]
        return [line for line in lines if line]

    @property
    def _shrinking_in_words(self) -> str:
        """Nothing, unless it loses accuracy."""
        worst = min(self.roughly_shrunk.values(), default=100)
        if worst >= min(self.test.accuracy - TOLERATED_LOSS, self.test.interval[0]):
            return ""
        ways = {"nearest": "nearest neighbour", "bilinear": "a 2×2 bilinear"}
        listed = " and ".join(
            f"{accuracy:.2f}% ({span(self.test.interval_of(accuracy))}) by {ways.get(way, way)}"
            for way, accuracy in self.roughly_shrunk.items()
        )
        return (
            f"The same {self.test.images:,} images, shrunk without averaging: {listed}. So shrink your "
            "frames by averaging, as OpenCV's INTER_AREA does."
        )
