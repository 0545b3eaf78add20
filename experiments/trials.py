"""One training of a small network by a recipe, and its accuracy on held-out images."""

import time
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import torch

from experiments.common import WORK
from experiments.networks import REG_GENOMES, network_named
from experiments.rows import Row
from lonas.data.dataset import ImageData
from lonas.data.reading import Reading
from lonas.data.splits import hold_out
from lonas.loading import quietly_read, with_other_resolutions
from lonas.model.evaluation import loss_and_accuracy
from lonas.runs.job import TrainingJob
from lonas.settings.fields import DataSettings
from lonas.settings.recipe import TrainingSettings
from lonas.spaces.spec import NetworkSpec
from lonas.training.loop import Trainer
from lonas.training.recipes import named_recipe

CPU = torch.device("cpu")
# For tuning: the share of the training images that validate.
TUNING_SHARES = {"cifar10-tuning": 0.1, "flowers-tuning": 0.25}


@cache
def data_named(name: str, flowers: Path) -> ImageData:
    is_cifar = name.startswith("cifar10")
    settings = (
        DataSettings(dataset="cifar10")
        if is_cifar
        else DataSettings(dataset=str(flowers), image_size=(64, 64))
    )
    data = with_other_resolutions(quietly_read(settings, Reading()), zooms=True)
    return for_tuning(data, name) if name in TUNING_SHARES else data


def for_tuning(data: ImageData, name: str) -> ImageData:
    """Put validation images in the place of the test images."""
    train, validation = hold_out(data.train, TUNING_SHARES[name], "validation")
    return replace(data, train=train, test=validation)


@dataclass(frozen=True)
class Trial:
    network: str
    data: str
    recipe: str
    epochs: int
    seed: int = 0

    def job(self, data: ImageData) -> TrainingJob:
        recipe = named_recipe(
            TrainingSettings(recipe=self.recipe, epochs=self.epochs), data.epochs, len(data.train)
        )
        return TrainingJob(
            genome=REG_GENOMES.get(self.network, self.network),
            network=NetworkSpec(data.channels, data.image_size, len(data.classes)),
            recipe=recipe,
            seed=self.seed,
            flips=data.flips,
            data_fingerprint=self.data,
        )

    def key(self, data: ImageData) -> Row:
        """It has the recipe's values, so a row from other values is never taken for this one."""
        recipe = self.job(data).recipe.model_dump(exclude_defaults=True)
        return {"network": self.network, "data": self.data, "seed": self.seed, "recipe": recipe}

    def trainer(self, data: ImageData, part: ImageData | None = None) -> Trainer:
        """With `part`, it trains on that by the recipe for the whole."""
        job = self.job(data)
        return Trainer(job, part or data, CPU, False, network_named(self.network, job.network))

    def measure(self, data: ImageData) -> Row:
        began, trainer = time.process_time(), self.trainer(data)
        is_resumed = (state := WORK / "trials" / self.job(data).state_name).exists()
        network = trainer.train(state.parent)
        seconds = time.process_time() - began
        loss, accuracy = loss_and_accuracy(network, data.test, data, data.image_size, CPU)
        state.unlink()
        return {
            "accuracy": round(accuracy, 2),
            "loss": round(loss, 4),
            "training_accuracy": round(trainer.curve[-1].accuracy, 2),
            "cpu_seconds": None if is_resumed else round(seconds),
        }
