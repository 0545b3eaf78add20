"""One epoch's augmented batches."""

from collections.abc import Iterator
from dataclasses import replace

import torch
from torch import Tensor
from torch.nn import functional

from lonas.data.augment.crops import coin_tosses, cropped, shifted_crops, zoomed_crops
from lonas.data.augment.transforms import cutout, mix, normalise, shrink
from lonas.data.augment.trivial_augment import trivial_augment
from lonas.data.dataset import ImageData
from lonas.runtime.seeds import derive_seed
from lonas.settings.recipe import Recipe

# Augmenting many batches at once spreads the cost of launching each operation.
CPU_CHUNK_VALUES, GPU_CHUNK_VALUES = 2**21, 2**26
# The share of the images that keep some of the aliasing of nearest-neighbour shrinking, and how much they
# keep. A 2×2 bilinear leaves about half, and amounts above 1 count as 1.
ROUGH_SHARE, ROUGHNESS = 0.4, (0.5, 1.5)


def batch_size_for(data: ImageData, recipe: Recipe) -> int:
    return min(recipe.batch_size, len(data.train))


def _balanced(order: Tensor, labels: Tensor, generator: torch.Generator) -> Tensor:
    """Return as many positions, with an equal share for each class. A rare class's images take turns."""
    shuffled = labels[order]
    classes = order[shuffled.argsort(stable=True)].split(shuffled.unique(return_counts=True)[1].tolist())
    turns = torch.arange(-(-len(order) // len(classes)))
    chosen = torch.cat([members[turns % len(members)] for members in classes])
    return chosen[torch.randperm(len(chosen), generator=generator)[: len(order)]]


def _cropped_images(
    data: ImageData,
    recipe: Recipe,
    positions: Tensor,
    mirrored: Tensor,
    size: tuple[int, int],
    generator: torch.Generator,
    device: torch.device,
) -> tuple[Tensor, Tensor]:
    """Return the images, shifted or zoomed, and the crops that did so."""
    train, is_full_size = data.train, size == data.image_size
    # A teacher's maps have nothing to show for a black border.
    reflect = recipe.light_crops or bool(recipe.zoom) or train.feature_maps is not None
    if recipe.zoom:
        crops, mode = zoomed_crops(mirrored, recipe.zoom, generator), "bilinear"
        source = train.sharpest if size[0] > recipe.zoom * data.image_size[0] else train
    else:
        size, source = data.image_size, train
        crops, mode = shifted_crops(mirrored, recipe.shift, size, generator), "nearest"
    order, rough_count = torch.arange(len(positions)), 0
    if train.rough is not None and is_full_size:
        order, rough_count = torch.randperm(len(order), generator=generator), round(ROUGH_SHARE * len(order))
    places, smooth = order[:rough_count], order[rough_count:]
    images = cropped(crops[smooth], source.images(positions[smooth]).to(device), size, mode, reflect)
    if train.rough is not None and rough_count:
        if recipe.zoom:  # A zoom would blow the aliasing up into blocks that no camera gives.
            crops[places] = shifted_crops(mirrored[places], recipe.shift, size, generator)
        averaged, rough = (
            cropped(crops[places], each.images(positions[places]).to(device), size, "nearest", reflect)
            for each in (train, replace(train, pixels=train.rough))
        )
        amounts = torch.empty(len(places), 1, 1, 1).uniform_(*ROUGHNESS, generator=generator).clamp_(max=1)
        images = torch.cat([averaged.lerp_(rough, amounts.to(device)), images])[order.argsort().to(device)]
    return images.round_(), crops


def epoch_batches(
    data: ImageData, recipe: Recipe, epoch: int, seed: int, device: torch.device
) -> Iterator[tuple[Tensor, ...]]:
    """Yield images, class probabilities and, if a teacher gave any, feature maps.

    The few images past the last full batch sit this epoch out.
    """
    generator = torch.Generator().manual_seed(derive_seed("epoch", seed, epoch))
    batch_size = batch_size_for(data, recipe)
    # An epoch of echoed batches gets through half of its order, and the next one takes the other half.
    turn, half = divmod(epoch, 1 + recipe.echo)
    shuffler = torch.Generator().manual_seed(derive_seed("order", seed, turn)) if recipe.echo else generator
    order = torch.randperm(len(data.train), generator=shuffler)
    if recipe.balance:
        order = _balanced(order, data.train.labels, shuffler)
    order = order.roll(half * len(order) // 2)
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
        turned = mirrored[positions] if alternating else coin_tosses(len(positions), data.flips, generator)
        images, crops = _cropped_images(data, recipe, positions, turned, size, generator, device)
        if (maps := data.train.feature_maps) is not None:
            maps = cropped(crops, maps[positions].to(device), maps.shape[2:])
        targets = functional.one_hot(data.train.labels[positions].to(device), len(data.classes)).float()
        if data.train.soft_labels is not None:
            targets = data.train.soft_labels[positions].to(device)
        if recipe.trivial_augment:
            images, warped = trivial_augment(images.to(torch.uint8), generator, recipe.trivial_without)
            if maps is not None:  # A cached map cannot follow a warp, and one of zeros teaches nothing.
                maps = maps.masked_fill(warped[:, None, None, None], 0)
        images = normalise(images, data.mean, data.std)
        if recipe.cutout:
            images = cutout(images, data.cutout, generator)
        if recipe.mix and maps is None:
            images, targets = mix(images, targets, generator)
        images = shrink(images, size).contiguous(memory_format=torch.channels_last)
        parts = (images, targets) if maps is None else (images, targets, maps)
        yield from zip(*(part.split(batch_size) for part in parts), strict=True)
