"""This machine's speed, from a few real steps of a training."""

import math
from dataclasses import replace

import torch
from torch import nn

from lonas.data.dataset import ImageData
from lonas.network.weights import WeightSource
from lonas.progress import listening
from lonas.runs.job import TrainingJob
from lonas.settings.recipe import Recipe, TrainingSettings
from lonas.training.batch_norm import STATISTICS_BATCHES
from lonas.training.loop import Trainer, weights_of

# These have every image size of a schedule at least twice. The first use of a size is slow.
TIMED_EPOCHS, EPOCHS_AT_ONE_SIZE = 12, 4
# For so few epochs, `auto` is the recipe of the heats.
SHORT = TrainingSettings(epochs=TIMED_EPOCHS)
SECONDS_TO_SAVE = 0.01
FORWARD_SHARE = 0.35
# On a GPU, an epoch of one batch would mostly time the launches of its augmentation, and the wait at its end.
FEWEST_GPU_STEPS = 32


class _Drawn(WeightSource):
    """Quick to make, and as slow to train as the real weights."""

    def __init__(self, real: WeightSource) -> None:
        self._real = real

    def whole_donor(self) -> nn.Module | None:
        return self._real.whole_donor()


class Speed:
    def __init__(
        self,
        job: TrainingJob,
        data: ImageData,
        device: torch.device,
        start: WeightSource | None,
        steps: int = 1,
    ) -> None:
        self._data, batch = data, min(job.recipe.batch_size, len(data.train))
        steps = steps if device.type == "cpu" else max(steps, FEWEST_GPU_STEPS)
        few = data.train.subset(torch.arange(steps * batch) % len(data.train))
        short = job.model_copy(update={"recipe": job.recipe.model_copy(update={"epochs": TIMED_EPOCHS})})
        trainer = Trainer(
            short,
            replace(data, train=few, validation=None),
            device,
            False,
            start=_Drawn(weights_of(job, start)),
        )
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

    def epochs_in(self, seconds: float, recipe: Recipe) -> float:
        return (
            seconds
            * TIMED_EPOCHS
            / sum(self.epoch_seconds(recipe.model_copy(update={"epochs": TIMED_EPOCHS})))
        )
