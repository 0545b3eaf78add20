"""A donor that looks at every augmented batch, so that a part of it can learn to give the same features."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from lonas.data.dataset import ImageData
from lonas.hardware import has_fast_bfloat16
from lonas.network.regression import principal_axes, rows_of

# A donor learnt from larger images, and gives better features for enlarged ones, though they show no more.
ENLARGING, LARGEST_SIDE = 4 / 3, 224
FEATURES = 128


class Guide:
    """It takes images as the network does, and gives the principal components of the donor's last map."""

    def __init__(self, donor: nn.Module, data: ImageData, sample: Tensor) -> None:
        self._donor, device = donor, sample.device
        donor.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._mean, self._std = torch.tensor([data.mean, data.std], device=device)[..., None, None]
        factor = min(ENLARGING, LARGEST_SIDE / max(data.image_size))
        self._size = [max(1, round(factor * side)) for side in data.image_size]
        maps = torch.cat(list(map(self._last_map, sample.split(16))))
        centre, axes = principal_axes(rows_of(maps), FEATURES)
        self.tensors = {"centre": centre, "axes": axes}
        """A saved state keeps them, since another machine could give the axes other signs."""
        self.sample_maps = self._components(maps)

    @torch.no_grad()
    def _last_map(self, images: Tensor) -> Tensor:
        enlarged = functional.interpolate(images * self._std + self._mean, self._size, mode="bilinear")
        with torch.autocast(images.device.type, torch.bfloat16, enabled=has_fast_bfloat16(images.device)):
            return self._donor(enlarged).float()

    def _components(self, maps: Tensor) -> Tensor:
        return ((maps.movedim(1, 3) - self.tensors["centre"]) @ self.tensors["axes"]).movedim(3, 1)

    def __call__(self, images: Tensor) -> Tensor:
        return self._components(self._last_map(images))
