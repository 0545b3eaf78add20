"""One epoch's augmented batches."""

from collections.abc import Iterator

import torch
from torch import Tensor
from torch.nn import functional

from lonas.data.augment import crop_and_flip, cutout, mix, normalise, shrink, zoomed
from lonas.data.dataset import ImageData
from lonas.seeds import derive_seed
from lonas.training.recipe import Recipe

# Augmenting many batches at once spreads the cost of launching each operation.
CPU_CHUNK_VALUES, GPU_CHUNK_VALUES = 2**21, 2**26


def batch_size_for(data: ImageData, recipe: Recipe) -> int:
    return min(recipe.batch_size, len(data.train))


def _balanced(order: Tensor, labels: Tensor, generator: torch.Generator) -> Tensor:
    """Return as many positions, with an equal share for each class. A rare class's images take turns."""
    shuffled = labels[order]
    classes = order[shuffled.argsort(stable=True)].split(shuffled.unique(return_counts=True)[1].tolist())
    turns = torch.arange(-(-len(order) // len(classes)))
    chosen = torch.cat([members[turns % len(members)] for members in classes])
    return chosen[torch.randperm(len(chosen), generator=generator)[: len(order)]]


def epoch_batches(
    data: ImageData, recipe: Recipe, epoch: int, seed: int, device: torch.device
) -> Iterator[tuple[Tensor, Tensor]]:
    """Yield (images, class probabilities). The few images past the last full batch sit this epoch out."""
    generator = torch.Generator().manual_seed(derive_seed("epoch", seed, epoch))
    batch_size = batch_size_for(data, recipe)
    order = torch.randperm(len(data.train), generator=generator)
    if recipe.balance:
        order = _balanced(order, data.train.labels, generator)
    order = order[: len(order) // batch_size * batch_size]
    values_per_batch = batch_size * (data.train.pixels[0].numel() + len(data.classes))
    chunk_values = CPU_CHUNK_VALUES if device.type == "cpu" else GPU_CHUNK_VALUES
    size = recipe.image_size_at(epoch, data.image_size)
    alternating = data.flips and recipe.light_crops
    phases = torch.randint(
        2, (len(data.train),), generator=torch.Generator().manual_seed(derive_seed("flips", seed))
    )
    mirrored = (phases + epoch) % 2 == 1
    for positions in order.split(batch_size * max(1, chunk_values // values_per_batch)):
        images = data.train.images(positions).to(device)
        if alternating:
            images = torch.where(mirrored[positions].to(device)[:, None, None, None], images.flip(3), images)
        images = crop_and_flip(
            images, data.flips and not alternating, generator, recipe.shift, recipe.light_crops
        )
        targets = functional.one_hot(data.train.labels[positions].to(device), len(data.classes)).float()
        if data.train.soft_labels is not None:
            targets = data.train.soft_labels[positions].to(device)
        if recipe.trivial_augment:
            from lonas.data.trivial_augment import trivial_augment  # torchvision is slow to import.

            images = trivial_augment(images, generator)
        images = normalise(images, data.mean, data.std)
        if recipe.zoom:
            images = zoomed(images, recipe.zoom, size, generator)
        if recipe.cutout:
            images = cutout(images, data.cutout, generator)
        if recipe.mix:
            images, targets = mix(images, targets, generator)
        images = shrink(images, size).contiguous(memory_format=torch.channels_last)
        yield from zip(images.split(batch_size), targets.split(batch_size), strict=True)
