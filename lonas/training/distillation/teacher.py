"""A pretrained network as a teacher: a donor, or any timm model."""

import math
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from lonas.data.dataset import Split
from lonas.data.readers.shapes import Size
from lonas.network.hub import pretrained_model
from lonas.runtime.hardware import in_fast_precision, store_in_fast_precision

# A teacher learnt from larger images, and gives better features for enlarged ones, though they show no more.
ENLARGING, LARGEST_SIDE = 4 / 3, 224
# Below this side, a timm model's last map would be a pixel or two.
SMALLEST_SIDE, SIDE_STEP = 128, 32
IMAGES_AT_ONCE = 16


class TimmBackbone(nn.Module):
    """From images with values in 0 to 1, to the pooled features and the last feature map."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self.model: Any = pretrained_model(name, "teacher")
        self.name = name

    def size_near(self, size: Size) -> Size:
        """Choose the square size at which it takes images."""
        model, own = self.model, self.model.pretrained_cfg["input_size"][-1]
        side = min(max(math.isqrt(math.prod(size)), SMALLEST_SIDE), own)
        if not model.pretrained_cfg.get("fixed_input_size"):
            side = max(SIDE_STEP, side // SIDE_STEP * SIDE_STEP)
        elif type(model).__name__ == "VisionTransformer":
            side -= side % model.patch_embed.patch_size[0]
            model.set_input_size(img_size=(side, side))
        else:
            side = own
        return side, side

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        model, about = self.model, self.model.pretrained_cfg
        mean, std = images.new_tensor([about["mean"], about["std"]])[..., None, None]
        last = model.forward_features(((images - mean) / std).contiguous(memory_format=torch.channels_last))
        pooled = model.forward_head(last)
        if not isinstance(last, Tensor):  # CrossViT and CoaT have a branch for each scale.
            last = min(last, key=lambda tokens: tokens.shape[1])
        if last.dim() == 3:  # Tokens: any of the whole image, then those of the patches.
            across = math.isqrt(last.shape[1])
            last = last[:, -across * across :].unflatten(1, (across, across)).movedim(3, 1)
        elif last.shape[1] != model.num_features:
            last = last.movedim(3, 1)
        return pooled.float(), last.float()


class Teacher:
    """A backbone, at the image size that suits a student's."""

    def __init__(
        self, backbone: nn.Module, student_size: Size, device: torch.device, enlarging: float = ENLARGING
    ) -> None:
        self._backbone = backbone.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._device, factor = device, min(enlarging, LARGEST_SIDE / max(student_size))
        self.size = max(1, round(factor * student_size[0])), max(1, round(factor * student_size[1]))
        self.name, self.is_donor = "donor", True
        if isinstance(backbone, TimmBackbone):
            self.name, self.is_donor, self.size = backbone.name, False, backbone.size_near(self.size)
        else:
            store_in_fast_precision(backbone, device)

    @torch.no_grad()
    def __call__(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Return the pooled features and the last map of images with values in 0 to 1."""
        enlarged = functional.interpolate(images, self.size, mode="bilinear")
        with in_fast_precision(self._device):
            return self._backbone(enlarged)

    def outputs(self, split: Split) -> Iterator[tuple[Tensor, Tensor]]:
        for positions in torch.arange(len(split)).split(IMAGES_AT_ONCE):
            yield self(split.images(positions).to(self._device) / 255)

    def seconds_per_image(self, split: Split) -> float:
        some, seconds = split.subset(torch.arange(IMAGES_AT_ONCE) % len(split)), []
        for _ in range(2):  # The first is slow.
            began = time.perf_counter()
            next(self.outputs(some))[0].cpu()
            seconds.append(time.perf_counter() - began)
        return min(seconds) / len(some)


@dataclass(frozen=True)
class TeacherOptions:
    """--teacher and --unlabelled. Without a backbone, the student's donor labels the images."""

    backbone: TimmBackbone | None = None
    unlabelled: Path | None = None
