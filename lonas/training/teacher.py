"""A pretrained timm model, as a source of feature maps and, with a fitted head, of class probabilities."""

import logging
import math
import time
from collections.abc import Iterator
from itertools import chain
from typing import Any

import torch
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from torch import Tensor
from torch.nn import functional

from lonas.data.augment import normalise
from lonas.data.dataset import Split
from lonas.hardware import in_fast_precision
from lonas.network.hub import pretrained_model
from lonas.network.regression import principal_axes
from lonas.progress import report_progress

logger = logging.getLogger(__name__)

# Small images are enlarged, since a teacher's last map would otherwise be a pixel or two.
SMALLEST_SIDE, LARGEST_SIDE, SIDE_STEP = 128, 224, 32
IMAGES_AT_ONCE = 16
MAP_FEATURES, SAMPLED_IMAGES = 64, 128
# Strong, so that its probabilities stay soft on the images that it was fitted to.
HEAD_PENALTY = 50


class Teacher:
    def __init__(self, name: str) -> None:
        self._model: Any = pretrained_model(name, "teacher")
        self.name = name

    def side_for(self, native: tuple[int, int]) -> int:
        """Choose the side at which it sees images of that size."""
        model, own = self._model, self._model.pretrained_cfg["input_size"][-1]
        side = min(max(math.isqrt(math.prod(native)), SMALLEST_SIDE), own, LARGEST_SIDE)
        if not model.pretrained_cfg.get("fixed_input_size"):
            return max(SIDE_STEP, side // SIDE_STEP * SIDE_STEP)
        if type(model).__name__ != "VisionTransformer":
            return own
        patch = model.patch_embed.patch_size[0]
        model.set_input_size(img_size=(side // patch * patch,) * 2)
        return side // patch * patch

    @torch.no_grad()
    def _look(self, images: Tensor, side: int, device: torch.device) -> tuple[Tensor, Tensor]:
        """Return each image's pooled features, and its last map."""
        model = self._model.to(device, memory_format=torch.channels_last)
        images = functional.interpolate(images.to(device).float(), (side, side), mode="bilinear")
        images = normalise(images, model.pretrained_cfg["mean"], model.pretrained_cfg["std"])
        with in_fast_precision(device):
            last = model.forward_features(images.contiguous(memory_format=torch.channels_last))
            pooled = model.forward_head(last)
        if not isinstance(last, Tensor):  # CrossViT and CoaT have a branch for each scale.
            last = min(last, key=lambda tokens: tokens.shape[1])
        if last.dim() == 3:  # Tokens: any of the whole image, then those of the patches.
            across = math.isqrt(last.shape[1])
            last = last[:, -across * across :].unflatten(1, (across, across)).movedim(3, 1)
        elif last.shape[1] != model.num_features:
            last = last.movedim(3, 1)
        return pooled.float().cpu(), last.float().cpu()

    def seconds_per_image(self, split: Split, side: int, device: torch.device) -> float:
        images, seconds = split.images(torch.arange(IMAGES_AT_ONCE) % len(split)), []
        for _ in range(2):  # The first is slow.
            began = time.perf_counter()
            self._look(images, side, device)
            seconds.append(time.perf_counter() - began)
        return min(seconds) / len(images)

    def features(
        self, splits: list[Split], side: int, finest: tuple[int, int], device: torch.device
    ) -> tuple[Tensor, Tensor]:
        """Return the pooled features of all the images, and the principal components of their maps."""

        def looks(split: Split) -> Iterator[tuple[Tensor, Tensor]]:
            for positions in torch.arange(len(split)).split(IMAGES_AT_ONCE):
                pooled, last = self._look(split.images(positions), side, device)
                grid = min(finest[0], last.shape[2]), min(finest[1], last.shape[3])
                yield pooled, functional.adaptive_avg_pool2d(last, grid).movedim(1, 3)

        sample = splits[0].subset(torch.arange(0, len(splits[0]), math.ceil(len(splits[0]) / SAMPLED_IMAGES)))
        mean, axes = principal_axes(
            torch.cat([last for _, last in looks(sample)]).flatten(0, 2), MAP_FEATURES
        )
        features, maps, done = [], [], 0
        for pooled, last in chain.from_iterable(map(looks, splits)):
            features.append(pooled)
            maps.append(((last - mean) @ axes).movedim(3, 1).half())
            report_progress("Teacher", done := done + len(pooled), sum(map(len, splits)))
        return torch.cat(features), torch.cat(maps)


def head_probabilities(known: Tensor, labels: Tensor, features: Tensor) -> Tensor:
    """Fit a linear head to the known features, which have every class, and apply it."""
    head = make_pipeline(StandardScaler(), LogisticRegression(C=1 / HEAD_PENALTY, max_iter=500))
    return torch.from_numpy(head.fit(known.numpy(), labels.numpy()).predict_proba(features.numpy())).float()
