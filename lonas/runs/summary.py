"""What a training leaves beside its model. Reading it needs no torch."""

from collections import Counter
from statistics import fmean
from typing import Literal, NamedTuple

from pydantic import BaseModel, Field

from lonas.errors import a_few, visible
from lonas.quantities.intervals import Interval, accuracy_in_words, interval_of, span, standard_error
from lonas.storage.files import Stored

SUMMARY_FILE = "training.json"
TOLERATED_LOSS = 3
# A model this share of the way from chance to no mistakes has learnt something.
USEFUL_SHARE = 0.25
CLASSES_LISTED, WORST_LISTED = 10, 5
# The largest class has this many times the images of the smallest.
UNEVEN = 1.5
Verdict = Literal["better than chance", "too few test images to tell", "no better than chance"]
# In the races of release 0.3, this stands for the design of a network that met pruned ones.
FROM_SCRATCH = "from scratch"


class Epoch(BaseModel):
    loss: float
    accuracy: float
    """In percent, on the augmented training images."""
    seconds: float
    """Of training, without validation."""
    validation_loss: float | None = None
    validation_accuracy: float | None = None
    validation_images: int | None = None
    validation_interval: Interval | None = None
    temperature: float | None = None
    """Only in the epoch after which it was fitted."""

    @property
    def training_figures(self) -> str:
        return f"loss {self.loss:.3f}, training accuracy {self.accuracy:.1f}%"

    @property
    def validation_figures(self) -> str | None:
        if self.validation_accuracy is None:
            return None
        loss = "not finite" if self.validation_loss is None else f"{self.validation_loss:.3f}"
        accuracy = accuracy_in_words(
            self.validation_accuracy, self.validation_images, self.validation_interval, "validation"
        )
        return f"validation loss {loss}, accuracy {accuracy}"


class Rung(BaseModel):
    """One candidate's short training in successive halving."""

    genome: str
    epochs: int
    validation_accuracy: float
    design: str | None = None
    """Its name, if the genome is a hand design."""
    images: int | None = None
    interval: Interval | None = None


class TeacherCheck(BaseModel):
    """Accuracies on so many held-out images: the teacher's, and the network's after a short training."""

    teacher: str
    images: int
    teacher_accuracy: float
    alone_accuracy: float
    taught_accuracy: float | None = None
    """Up to release 0.3, a second short training, with the teacher, decided."""

    @property
    def is_used(self) -> bool:
        accuracy = self.teacher_accuracy if self.taught_accuracy is None else self.taught_accuracy
        noise = standard_error((accuracy + self.alone_accuracy) / 2, self.images)
        return accuracy >= self.alone_accuracy - noise

    def __str__(self) -> str:
        return (
            f"The teacher ({self.teacher}) is {'used' if self.is_used else 'not used'}. It gets "
            f"{self.teacher_accuracy:.1f}% of {self.images} validation images right, and the network alone "
            f"gets {self.alone_accuracy:.1f}% after a short training."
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
    independence: float = 1.0
    """Below 1 where some images are copies of each other, which widens the intervals."""
    test_set: str | None = None
    """The same wherever the same images were tested on. Files of 0.3 and earlier do not say."""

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

    def interval_of(self, accuracy: float, images: float | None = None) -> Interval:
        return interval_of(accuracy, max(1, self.independence * (images or self.images)))

    @property
    def interval(self) -> Interval:
        return self.interval_of(self.accuracy)

    @property
    def balanced_interval(self) -> Interval:
        """The rarest classes set its width."""
        results = self.per_class
        return self.interval_of(
            self.balanced_accuracy, len(results) ** 2 / sum(1 / each.images for each in results)
        )

    @property
    def verdict(self) -> Verdict:
        """By balanced accuracy, since always naming the commonest class learns nothing."""
        chance, (low, high) = 100 / len(self.per_class), self.balanced_interval
        if low > chance:
            return "better than chance"
        is_open = len(self.per_class) < 2 or high > chance + USEFUL_SHARE * (100 - chance)
        return "too few test images to tell" if is_open else "no better than chance"

    @property
    def beats_chance(self) -> bool:
        return self.verdict == "better than chance"

    @property
    def doubt(self) -> str | None:
        if self.verdict == "no better than chance":
            return "Do not use this model: it is no better than chance. Check the labels."
        if self.verdict == "too few test images to tell":
            return (
                "There are too few distinct test images to tell whether this model is better than chance. "
                "Add more of each class."
            )
        return None

    @property
    def classes_in_words(self) -> list[str]:
        """What the accuracy alone would hide."""
        results = sorted(self.per_class, key=lambda each: each.accuracy)
        shown = results if len(results) <= CLASSES_LISTED else results[:WORST_LISTED]
        recalls = (
            f"{visible(name)} {recall:.0f}% ({round(recall * images / 100)} of {images})"
            for name, images, recall in shown
        )
        title = "each class" if shown is results else f"the worst {len(shown)} of {len(results)} classes"
        lines = [f"Recall of {title}: {', '.join(recalls)}."]
        largest = max(results, key=lambda each: each.images)
        if largest.images >= UNEVEN * min(each.images for each in results):
            share = 100 * largest.images / self.images
            lines.append(
                f"The classes are uneven: always answering {visible(largest.name)} gets {share:.1f}%."
            )
        tested = {each.name for each in results}
        if untested := [visible(name) for name in self.classes if name not in tested]:
            lines.append(f"Not measured, for want of test images: {a_few(untested)}.")
        return lines

    @property
    def in_words(self) -> str:
        return (
            f"{accuracy_in_words(self.accuracy, self.images, self.interval)}; balanced: "
            f"{self.balanced_accuracy:.2f}% ({span(self.balanced_interval)})"
        )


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


class Assessment(BaseModel):
    """How a model, or a file that was exported from it, does on the test images."""

    test: Evaluation
    mistakes: list[Mistake]
    calibration: Calibration | None = None
    roughly_shrunk: dict[str, float] = Field(default_factory=dict)
    """The test accuracy for each other way of shrinking the images."""

    @property
    def shrinking_in_words(self) -> str:
        ways = {"nearest": "nearest neighbour", "bilinear": "a 2×2 bilinear"}
        figures = [
            f"{accuracy:.2f}% ({span(self.test.interval_of(accuracy))}) by {ways.get(way, way)}"
            for way, accuracy in self.roughly_shrunk.items()
        ]
        if not figures:
            return ""
        loses = min(self.roughly_shrunk.values()) < min(
            self.test.accuracy - TOLERATED_LOSS, self.test.interval[0]
        )
        advice = " So shrink your frames by averaging, as OpenCV's INTER_AREA does." * loses
        listed = " and ".join(figures)
        return f"The same {self.test.images:,} images, shrunk without averaging: {listed}.{advice}"


class TrainingSummary(Stored, Assessment):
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
    heats: list[Rung] = Field(default_factory=list)
    teacher: TeacherCheck | None = None
    model_checksum: str | None = None
