"""What a training leaves beside its model. Reading it needs no torch."""

from pydantic import BaseModel, Field

from lonas.data.augment.kinds import harm_in_words
from lonas.quantities.intervals import Interval, accuracy_in_words, standard_error
from lonas.runs.assessment import Assessment, Mistake
from lonas.storage.files import Stored

SUMMARY_FILE = "training.json"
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
    augmentations: list[str] | None = None
    """Files of 0.3 and earlier do not say."""
    harmful_augmentations: dict[str, float] | None = None
    held_out: int = 0
    """The labelled images that did not train, and set the temperature and the thresholds."""
    doubtful_labels: list[Mistake] = Field(default_factory=list)
    """Training images that the others suggest another class for, the most doubtful first."""

    @property
    def augmentations_in_words(self) -> str:
        if self.augmentations is None:
            return ""
        why = f" {harm_in_words(self.harmful_augmentations)}" if self.harmful_augmentations else ""
        return f"Augmentations: {', '.join(self.augmentations) or 'none'}.{why}"
