"""What a student learns from each batch, beside the labels."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from lonas.data.augment.transforms import normalise
from lonas.data.batches import labelled_sample
from lonas.data.dataset import ImageData
from lonas.network.layers import GlobalMean
from lonas.network.regression import principal_axes, ridge, ridge_head, rows_of
from lonas.training.distillation.teacher import ENLARGING, Teacher
from lonas.training.echo import Batch

PROJECTION_PENALTY = 0.1
DONOR_FEATURES = 128
# On images much smaller than this side, the donor is less accurate than its student.
DONOR_SIDE, MOST_ENLARGING = 128, 2.5
# The donor's linear probe is fitted to the first number of images, and the projections to the second.
PROBE_IMAGES, SAMPLED_IMAGES = 640, 128
# A teacher's share of a labelled image's target, if its probe has seen every training image.
TEACHERS_SHARE = 0.5


class Student(nn.Module):
    """A network that also predicts the teachers' maps from its own. The projection is never saved with it."""

    def __init__(self, network: Any, last: Tensor, maps: Sequence[Tensor]) -> None:
        super().__init__()
        self.network, self.mean = network, GlobalMean()
        # Solved for, since the gradients from a random projection would harm pretrained weights.
        wanted = torch.cat([functional.adaptive_avg_pool2d(each, last.shape[2:]) for each in maps], 1)  # type: ignore[arg-type]
        weight, bias = ridge(rows_of(last), rows_of(wanted), PROJECTION_PENALTY)
        self.projection = nn.Linear(last.shape[1], len(weight), device="meta")
        self.projection.load_state_dict({"weight": weight.contiguous(), "bias": bias}, assign=True)

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        last = self.network.last_map(images)
        return self.network.head(self.mean(last)), self.projection(last.movedim(1, 3)).movedim(3, 1)


def map_loss(predicted: Tensor, maps: Sequence[Tensor]) -> Tensor:
    """A cosine loss, since a squared error diverges at the rates that suit the cross-entropy."""
    parts, size = predicted.float().split([each.shape[1] for each in maps], 1), predicted.shape[2:]
    cosines = [
        functional.cosine_similarity(part[: len(each)], functional.adaptive_avg_pool2d(each, size)).mean()  # type: ignore[arg-type]
        for part, each in zip(parts, maps, strict=True)
    ]
    return (1 - torch.stack(cosines)).sum()


def _class_and_principal_axes(rows: Tensor, probe: Tensor) -> tuple[Tensor, Tensor]:
    """Return the mean, and the principal axes beside the probe's, with as much variance on each side."""
    centre, principal = principal_axes(rows, DONOR_FEATURES)
    of_classes = (probe - probe.mean(0)).T
    wanted, found = (((rows - centre) @ each).norm() for each in (principal, of_classes))
    return centre, torch.cat([principal, of_classes * wanted / found.clamp(min=1e-12)], 1)


def _sampling_grid(donors: Sequence[int], own: Sequence[int]) -> Tensor:
    """Where each position of the student's map lies in the donor's.

    The donor's padding centres a position on the first of its pixels, and TFLite's on the last.
    A spare column on the left makes the grid symmetric, so that the mirrored map suits the mirrored image.
    """
    down, across = (
        2 * torch.arange(side + 1) / side + 1 / other - 1 for other, side in zip(donors, own, strict=True)
    )
    return torch.stack(torch.meshgrid(across, down[1:], indexing="xy"), 2)


class Distiller:
    """Adds any donor's probabilities and map to a batch, which may bring a cached teacher's with it."""

    @torch.no_grad()
    def __init__(
        self, network: Any, donor: nn.Module | None, data: ImageData, seed: int, device: torch.device
    ) -> None:
        sample = data.train.subset(labelled_sample(data.train, max(PROBE_IMAGES, len(data.classes)), seed))
        some = sample.subset(torch.arange(min(len(sample), SAMPLED_IMAGES)))
        images = normalise(some.images(torch.arange(len(some))).to(device), data.mean, data.std)
        last = torch.cat(list(map(network.eval().last_map, images.split(32))))
        maps = [] if some.feature_maps is None else [some.feature_maps.to(device).float()]
        enlarging = min(MOST_ENLARGING, max(ENLARGING, DONOR_SIDE / math.sqrt(math.prod(data.image_size))))
        self._donor = donor and Teacher(donor, data.image_size, device, enlarging)
        self.tensors: dict[str, Tensor] = {}
        """A saved state keeps them, since another machine could give the axes other signs."""
        if self._donor:
            self._mean, self._std = torch.tensor([data.mean, data.std], device=device)[..., None, None]
            self._share = TEACHERS_SHARE * len(sample) / len(data.train)
            pooled, first = list[Tensor](), list[Tensor]()
            for features, each in self._donor.outputs(sample):
                first += [each] * (sum(map(len, pooled)) < len(some))
                pooled.append(features)
            donors = torch.cat(first)[: len(some)]
            weight, bias = ridge_head(torch.cat(pooled), sample.labels.to(device), len(data.classes))
            centre, axes = _class_and_principal_axes(rows_of(donors), weight)
            self.tensors = {"centre": centre, "axes": axes, "weight": weight, "bias": bias}
            self._grid = _sampling_grid(donors.shape[2:], last.shape[2:]).to(device)
            maps.append(self._components(donors)[..., 1:])
        self.student = Student(network.train(), last, maps)

    def _components(self, maps: Tensor) -> Tensor:
        components = ((maps.movedim(1, 3) - self.tensors["centre"]) @ self.tensors["axes"]).movedim(3, 1)
        grid = self._grid.expand(len(maps), -1, -1, -1)
        return functional.grid_sample(components, grid, "bilinear", "border", align_corners=False)

    def with_donor(self, batch: Batch) -> Batch:
        """Outliers have no targets, but the donor gives their maps too."""
        if not self._donor:
            return batch
        images, targets, *cached_maps = batch
        pooled, maps = self._donor(torch.addcmul(self._mean, images, self._std))
        logits = functional.linear(pooled[: len(targets)], self.tensors["weight"], self.tensors["bias"])
        return images, targets.lerp(logits.softmax(1), self._share), *cached_maps, self._components(maps)

    def aligned(self, batch: Batch) -> Batch:
        """Without the spare column of the donor's map."""
        return (*batch[:-1], batch[-1][..., 1:]) if self._donor else batch
