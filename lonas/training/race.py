"""Successive halving: train the rivals briefly, keep the better half, and train those for twice as long."""

import math
from dataclasses import replace
from pathlib import Path

import torch
from pydantic import BaseModel, Field

from lonas.data.dataset import ImageData
from lonas.data.splits import train_and_validation
from lonas.files import Stored
from lonas.training.evaluation import predicted_labels, tally
from lonas.training.loop import Trainer, TrainingJob
from lonas.training.model_file import Classifier
from lonas.training.recipe import Recipe, recipe_values

RACE_FILE = "race.json"


class Heat(BaseModel):
    genome: str
    epochs: int
    validation_accuracy: float


class Heats(Stored):
    KIND = "lonas-race"

    by_job: dict[str, Heat] = Field(default_factory=dict)


def first_heat_epochs(rivals: int, full_epochs: int) -> int:
    """Each round costs about the same, and all of them together about one full training."""
    return max(1, full_epochs // (rivals * max(1, math.ceil(math.log2(rivals)))))


def race(
    jobs: list[TrainingJob], data: ImageData, folder: Path, device: torch.device
) -> tuple[TrainingJob, list[Heat]]:
    """Return the winner's job and every heat. Ties go to the earlier job. Test images take no part."""
    path = folder / RACE_FILE
    saved = Heats.read(path) if path.exists() else Heats()
    train, validation = train_and_validation(data) if len(jobs) > 1 else (data.train, data.train)

    def heat_of(job: TrainingJob, epochs: int) -> Heat:
        # Each heat is a whole short schedule: accuracy in the middle of a long one is mostly noise.
        recipe = Recipe(**{**recipe_values("quick", epochs, len(train)), "epochs": epochs})
        short = job.model_copy(update={"recipe": recipe, "data_fingerprint": f"{job.data_fingerprint}-race"})
        if short.identity not in saved.by_job:
            trainer = Trainer(short, replace(data, train=train), device)
            network = trainer.train(folder, f"Heat {len(heats) + 1}")
            classifier = Classifier(network, data.classes, data.image_size, data.mean, data.std)
            result = tally(data.classes, validation.labels, predicted_labels(classifier, validation, device))
            saved.by_job[short.identity] = Heat(
                genome=job.genome, epochs=epochs, validation_accuracy=result.accuracy
            )
            saved.write(path)
        (folder / short.state_name).unlink(missing_ok=True)
        return saved.by_job[short.identity]

    heats: list[Heat] = []
    epochs = first_heat_epochs(len(jobs), jobs[0].recipe.epochs)
    while len(jobs) > 1:
        for job in jobs:
            heats.append(heat_of(job, epochs))
        accuracy = {heat.genome: heat.validation_accuracy for heat in heats}
        jobs = sorted(jobs, key=lambda job: -accuracy[job.genome])[: math.ceil(len(jobs) / 2)]
        epochs *= 2
    return jobs[0], heats
