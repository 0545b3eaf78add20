"""A donor that looks at every augmented batch, so that a part of it can learn to give the same features."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from lonas.data.augment import normalise
from lonas.data.batches import labelled_sample
from lonas.data.dataset import ImageData
from lonas.hardware import in_fast_precision
from lonas.network.regression import principal_axes, ridge_head, rows_of
from lonas.seeds import derive_seed
from lonas.training.student import Student

# A donor learnt from larger images, and gives better features for enlarged ones, though they show no more.
ENLARGING, LARGEST_SIDE = 4 / 3, 224
FEATURES = 128
# Its head is fitted to the first number of images, and its axes to the second.
HEAD_IMAGES, AXES_IMAGES, AT_ONCE = 640, 128, 16
# Of each target, where the donor's head has seen every training image.
GUIDES_SHARE = 0.5


def _telling_axes(rows: Tensor, head: Tensor) -> tuple[Tensor, Tensor]:
    """The mean; and the principal axes beside those of the classes, with as much variance on each side."""
    centre, principal = principal_axes(rows, FEATURES)
    of_classes = (head - head.mean(0)).T
    wanted, found = (((rows - centre) @ each).norm() for each in (principal, of_classes))
    return centre, torch.cat([principal, of_classes * wanted / found.clamp(min=1e-12)], 1)


def _places_in(donors: Sequence[int], own: Sequence[int]) -> Tensor:
    """Where each position of a part's map lies in the donor's, as a grid to sample.

    The donor's padding centres a position on the first of its pixels, and TFLite's on the last.
    """
    down, across = (
        2 * torch.arange(1, side + 1) / side + 1 / other - 1 for other, side in zip(donors, own, strict=True)
    )
    return torch.stack(torch.meshgrid(across, down, indexing="xy"), 2)


class Guide:
    """It adds the donor's opinion to a batch's targets, and its last map for `student` to guess."""

    def __init__(
        self, donor: nn.Module, network: Any, data: ImageData, seed: int, device: torch.device
    ) -> None:
        self._donor, train = donor, data.train
        donor.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._mean, self._std = torch.tensor([data.mean, data.std], device=device)[..., None, None]
        factor = min(ENLARGING, LARGEST_SIDE / max(data.image_size))
        self._size = [max(1, round(factor * side)) for side in data.image_size]
        positions = labelled_sample(train, max(HEAD_IMAGES, len(data.classes)), seed)
        self._share = GUIDES_SHARE * len(positions) / len(train)
        first, pooled = list[tuple[Tensor, Tensor]](), []
        for each in positions.split(AT_ONCE):
            maps = self._last_map(images := normalise(train.images(each).to(device), data.mean, data.std))
            first += [(images, maps)] * (len(first) < AXES_IMAGES // AT_ONCE)
            pooled.append(maps.mean((2, 3)))
        images, maps = map(torch.cat, zip(*first, strict=True))
        weight, bias = ridge_head(torch.cat(pooled), train.labels[positions].to(device), len(data.classes))
        centre, axes = _telling_axes(rows_of(maps), weight)
        self.tensors = {"centre": centre, "axes": axes, "weight": weight, "bias": bias}
        """A saved state keeps them, since another machine could give the axes other signs."""
        with torch.no_grad():
            last = network.eval().last_map(images)
        self._places = _places_in(maps.shape[2:], last.shape[2:]).to(device)
        self.student = Student(network.train(), axes.shape[1], derive_seed("projection", seed))
        self.student.fit_projection(last, self._components(maps))

    @torch.no_grad()
    def _last_map(self, images: Tensor) -> Tensor:
        enlarged = functional.interpolate(images * self._std + self._mean, self._size, mode="bilinear")
        with in_fast_precision(images.device):
            return self._donor(enlarged).float()

    def _components(self, maps: Tensor) -> Tensor:
        components = ((maps.movedim(1, 3) - self.tensors["centre"]) @ self.tensors["axes"]).movedim(3, 1)
        places = self._places.expand(len(maps), -1, -1, -1)
        return functional.grid_sample(components, places, "bilinear", "border", align_corners=False)

    def __call__(self, images: Tensor, targets: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        maps = self._last_map(images)
        logits = functional.linear(maps.mean((2, 3)), self.tensors["weight"], self.tensors["bias"])
        return images, targets.lerp(logits.softmax(1), self._share), self._components(maps)
