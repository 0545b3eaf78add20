"""A donor that looks at every augmented batch, so that a part of it can learn to give the same features."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from lonas.data.augment import normalise
from lonas.data.batches import labelled_sample
from lonas.data.dataset import ImageData
from lonas.hardware import in_fast_precision
from lonas.network.regression import principal_axes, ridge_head, rows_of

# A donor learnt from larger images, and gives better features for enlarged ones, though they show no more.
ENLARGING, LARGEST_SIDE = 4 / 3, 224
FEATURES = 128
# Its head is fitted to the first number of images, and its axes to the second.
HEAD_IMAGES, AXES_IMAGES, AT_ONCE = 640, 128, 16
# Of each target, where the donor's head has seen every training image.
GUIDES_SHARE = 0.5


class Guide:
    """It adds the donor's opinion to a batch's targets, and the principal components of its last map."""

    def __init__(self, donor: nn.Module, data: ImageData, seed: int, device: torch.device) -> None:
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
        centre, axes = principal_axes(rows_of(maps), FEATURES)
        weight, bias = ridge_head(torch.cat(pooled), train.labels[positions].to(device), len(data.classes))
        self.tensors = {"centre": centre, "axes": axes, "weight": weight, "bias": bias}
        """A saved state keeps them, since another machine could give the axes other signs."""
        self.sample = images, self._components(maps)

    @torch.no_grad()
    def _last_map(self, images: Tensor) -> Tensor:
        enlarged = functional.interpolate(images * self._std + self._mean, self._size, mode="bilinear")
        with in_fast_precision(images.device):
            return self._donor(enlarged).float()

    def _components(self, maps: Tensor) -> Tensor:
        return ((maps.movedim(1, 3) - self.tensors["centre"]) @ self.tensors["axes"]).movedim(3, 1)

    def __call__(self, images: Tensor, targets: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        maps = self._last_map(images)
        logits = functional.linear(maps.mean((2, 3)), self.tensors["weight"], self.tensors["bias"])
        return images, targets.lerp(logits.softmax(1), self._share), self._components(maps)
