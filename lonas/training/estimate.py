"""How long a training will take, from a few timed passes."""

import time

import torch

from lonas.hardware import synchronize
from lonas.runs.job import TrainingJob
from lonas.settings.recipe import Recipe
from lonas.spaces.build import network_of
from lonas.training.step import GradientStep

FIRST_BATCH = 8
ENOUGH_SECONDS = 0.25


@torch.random.fork_rng(devices=[])
def seconds_per_image(job: TrainingJob, device: torch.device) -> float:
    """Uncompiled, at the full size. Batches stop growing once slow, so a large network answers soon."""
    network = network_of(job.genome, job.network).to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    step, spec = GradientStep(network, 0.0, device), job.network
    count = min(FIRST_BATCH, job.recipe.batch_size)
    while True:
        images = torch.randn(count, *spec.image_size, spec.channels, generator=torch.Generator())
        batch = images.to(device).movedim(3, 1), torch.eye(count, spec.num_classes, device=device)
        step(*batch)
        synchronize(device)
        began = time.perf_counter()
        step(*batch)
        synchronize(device)
        if (seconds := time.perf_counter() - began) > ENOUGH_SECONDS or count == job.recipe.batch_size:
            return seconds / count
        count = min(4 * count, job.recipe.batch_size)


def full_size_epochs(recipe: Recipe, full: tuple[int, int]) -> float:
    """How many epochs at the full size have as many pixels as the recipe's."""
    sizes = (recipe.image_size_at(epoch, full) for epoch in range(recipe.epochs))
    return sum(height * width for height, width in sizes) / (full[0] * full[1])
