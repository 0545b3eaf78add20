"""This machine's speed, from a few real steps of a training."""

import math
from dataclasses import replace

import torch
from torch import nn

from lonas.network.weights import WeightSource
from lonas.runs.job import TrainingJob
from lonas.runtime.progress import listening
from lonas.settings.recipe import Recipe
from lonas.training.batch_norm import STATISTICS_BATCHES
from lonas.training.loop import Trainer
from lonas.training.task import Task

# These have every image size of a schedule at least twice. The first use of a size is slow.
TIMED_EPOCHS, EPOCHS_AT_ONE_SIZE = 12, 4
SECONDS_TO_SAVE = 0.01
FORWARD_SHARE = 0.35
# On a GPU, an epoch of one batch would mostly time the launches of its augmentation, and the wait at its end.
FEWEST_GPU_STEPS = 32


class _Drawn(WeightSource):
    """Quick to make, and as slow to train as the real weights."""

    def __init__(self, real: WeightSource) -> None:
        self._real = real

    def donor_network(self) -> nn.Module | None:
        return self._real.donor_network()


class Speed:
    def __init__(self, task: Task, job: TrainingJob, steps: int = 1) -> None:
        self._data, self.recipe = task.data, job.recipe.model_copy(update={"epochs": TIMED_EPOCHS})
        data, batch = task.data, min(job.recipe.batch_size, len(task.data.train))
        steps = steps if task.device.type == "cpu" else max(steps, FEWEST_GPU_STEPS)
        steps += job.recipe.echo and steps % 2  # An echoed step is quicker than a fresh one.
        few = data.train.subset(torch.arange(steps * batch) % len(data.train))
        short, weights = job.model_copy(update={"recipe": self.recipe}), _Drawn(task.weights(job.genome))
        trainer = Trainer(short, replace(data, train=few, validation=None), task.device, False, start=weights)
        self._per_image: dict[tuple[int, int], float] = {}
        with listening(lambda progress: None):
            for epoch in range(TIMED_EPOCHS if job.recipe.small_images else EPOCHS_AT_ONE_SIZE):
                trainer.run_epoch()
                size, seconds = short.recipe.image_size_at(epoch, data.image_size), trainer.curve[-1].seconds
                self._per_image[size] = min(self._per_image.get(size, math.inf), seconds / len(few))
        self.per_image = self._per_image[data.image_size]

    def epoch_seconds(self, recipe: Recipe) -> list[float]:
        data = self._data
        images = len(data.train) - len(data.train) % min(recipe.batch_size, len(data.train))
        if data.validation:
            statistics = min(STATISTICS_BATCHES * recipe.batch_size, 2 * images)
            images += math.ceil(FORWARD_SHARE * (len(data.validation) + statistics))
        sizes = (recipe.image_size_at(epoch, data.image_size) for epoch in range(recipe.epochs))
        return [SECONDS_TO_SAVE + images * self._per_image[size] for size in sizes]

    def epochs_in(self, seconds: float) -> float:
        return seconds * TIMED_EPOCHS / sum(self.epoch_seconds(self.recipe))


def speed_of(task: Task, genome: str) -> Speed:
    """By the recipe of a short training."""
    return Speed(task, task.job(genome, epochs=TIMED_EPOCHS))
