"""What a training leaves beside its model. Reading it needs no torch."""

import math
from collections import Counter
from statistics import fmean
from typing import NamedTuple

from pydantic import BaseModel, Field

from lonas.files import Stored

SUMMARY_FILE = "training.json"
EXAMPLE_TEACHER = "timm/vit_small_patch14_dinov2.lvd142m"


def standard_error(accuracy: float, images: int) -> float:
    """Both it and the accuracy are in percent."""
    return math.sqrt(accuracy * (100 - accuracy) / images)


class Epoch(BaseModel):
    loss: float
    accuracy: float
    """In percent, on the augmented training images."""
    seconds: float
    """Of training, without validation."""
    validation_loss: float | None = None
    validation_accuracy: float | None = None

    @property
    def training_figures(self) -> str:
        return f"loss {self.loss:.3f}, training accuracy {self.accuracy:.1f}%"

    @property
    def validation_figures(self) -> str | None:
        if self.validation_accuracy is None:
            return None
        loss = "not finite" if self.validation_loss is None else f"{self.validation_loss:.3f}"
        return f"validation loss {loss}, validation accuracy {self.validation_accuracy:.1f}%"


class Heat(BaseModel):
    genome: str
    epochs: int
    validation_accuracy: float
    design: str | None = None
    """Its name, if the genome is a hand design."""


class TeacherCheck(BaseModel):
    """Accuracies on so many validation images: the teacher's own, and after short trainings."""

    teacher: str
    images: int
    teacher_accuracy: float
    taught_accuracy: float
    alone_accuracy: float

    @property
    def noise(self) -> float:
        return standard_error((self.taught_accuracy + self.alone_accuracy) / 2, self.images)

    @property
    def is_used(self) -> bool:
        return self.taught_accuracy >= self.alone_accuracy - self.noise

    def __str__(self) -> str:
        verdict = (
            "helps"
            if self.taught_accuracy > self.alone_accuracy + self.noise
            else "makes no clear difference"
        )
        return (
            f"The teacher {self.teacher} {verdict if self.is_used else 'hurts, so it is not used'}: after a "
            "short "
            f"training, {self.taught_accuracy:.1f}% of {self.images} validation images with it, and "
            f"{self.alone_accuracy:.1f}% without. It has {self.teacher_accuracy:.1f}% itself."
        )


class ClassResult(NamedTuple):
    name: str
    images: int
    accuracy: float


class Evaluation(BaseModel):
    """Accuracies are in percent."""

    classes: list[str]
    confusion: list[tuple[int, int, int]]
    """(true class, predicted class, images), for the pairs that occur."""

    @property
    def images(self) -> int:
        return sum(count for _, _, count in self.confusion)

    @property
    def accuracy(self) -> float:
        return (
            100 * sum(count for true, predicted, count in self.confusion if true == predicted) / self.images
        )

    @property
    def per_class(self) -> list[ClassResult]:
        """The classes that have images in the split."""
        images: Counter[int] = Counter()
        right: Counter[int] = Counter()
        for true, predicted, count in self.confusion:
            images[true] += count
            right[true] += count * (true == predicted)
        return [
            ClassResult(self.classes[label], count, 100 * right[label] / count)
            for label, count in images.items()
        ]

    @property
    def balanced_accuracy(self) -> float:
        return fmean(result.accuracy for result in self.per_class)


class Mistake(BaseModel):
    file: str | None
    true: str
    predicted: str
    png: str
    """A thumbnail, in base64."""


class TrainingSummary(Stored):
    KIND = "lonas-training-summary"
    IF_DAMAGED = (
        "The model beside it still works. Delete this file, and retrain trains again and keeps that model."
    )

    job: str
    """Identifies the genome, recipe, seed and data together."""
    genome: str
    dataset: str
    recipe: str
    curve: list[Epoch]
    test: Evaluation
    mistakes: list[Mistake]
    heats: list[Heat] = Field(default_factory=list)
    teacher: TeacherCheck | None = None
    model_checksum: str | None = None
