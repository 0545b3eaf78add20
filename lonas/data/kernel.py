"""Kernel ridge regression on images, whose leave-one-out predictions come in closed form.

The features are those of one convolution at three scales, whose filters are whitened patches of the images
themselves (Coates, Lee and Ng, 2011; Thiry et al., 2021). So they need no training and no download.
"""

import torch
from torch import Tensor
from torch.nn import functional

SIDES, PATCH, FILTERS, GRID = (48, 24, 12), 5, 192, 3
SAMPLED_IMAGES, SAMPLED_PATCHES, IMAGES_AT_ONCE = 100, 20_000, 24
# Of the patches' mean variance. Without it, whitening would blow up the noise.
WHITENING_FLOOR = 0.01
# A response that saturates so soon counts the places that match, and so measures areas.
SATURATION = 0.3
PENALTY, INTERCEPT = 0.03, 10
# A block of features weighs as its own leave-one-out error to this power, so the telling ones prevail.
WEIGHT_POWER = -8
# One tensor for each block of features, with a row for each image.
Features = list[Tensor]


class PatchFeatures:
    """Images have values in 0 to 1."""

    def __init__(self, images: Tensor) -> None:
        generator = torch.Generator().manual_seed(0)
        self._sizes = [(min(side, images.shape[2]), min(side, images.shape[3])) for side in SIDES]
        self._filters = [_filters(_padded(images[:SAMPLED_IMAGES], size), generator) for size in self._sizes]

    def __call__(self, images: Tensor) -> Features:
        parts = map(self._of_a_batch, images.split(IMAGES_AT_ONCE))
        return [torch.cat(block) for block in zip(*parts, strict=True)]

    def _of_a_batch(self, images: Tensor) -> Features:
        blocks = []
        for size, filters in zip(self._sizes, self._filters, strict=True):
            maps = functional.conv2d(_padded(images, size), *filters, 1 + (max(size) > SIDES[1])).relu_()
            by_place = functional.adaptive_avg_pool2d(maps, GRID).flatten(1)
            blocks += [by_place, maps.amax((2, 3)), maps.clamp_(max=SATURATION).mean((2, 3))]
        return blocks


def _padded(images: Tensor, size: tuple[int, int]) -> Tensor:
    padded = functional.pad(functional.adaptive_avg_pool2d(images, size), [PATCH // 2] * 4, "replicate")
    return padded.contiguous(memory_format=torch.channels_last)


def _filters(images: Tensor, generator: torch.Generator) -> tuple[Tensor, Tensor]:
    """The weights and the bias. Unusual patches are the likelier to be drawn."""
    patches = functional.unfold(images, PATCH).mT.flatten(0, 1)
    patches = patches[torch.randperm(len(patches), generator=generator)[:SAMPLED_PATCHES]]
    centred = patches - (mean := patches.mean(0))
    variances, axes = torch.linalg.eigh((centred.T @ centred).double() / len(patches))
    whitening = (axes * (variances + WHITENING_FLOOR * variances.mean() + 1e-9).rsqrt()).float()
    whitened = centred @ whitening
    drawn = torch.multinomial(whitened.square().sum(1) + 1e-9, FILTERS, True, generator=generator)
    weights = functional.normalize(whitened[drawn]) @ whitening.T
    return weights.view(FILTERS, -1, PATCH, PATCH), -weights @ mean - 1


def _gaussian_kernel(views: list[Tensor]) -> Tensor:
    """Its width is the mean squared distance within the first view."""
    rows = torch.cat(views) - views[0].mean(0)
    lengths = rows.square().sum(1)
    width = 2 * lengths[: len(views[0])].mean() + 1e-9
    return (rows @ rows.T).mul_(2).sub_(lengths).sub_(lengths[:, None]).clamp_(max=0).div_(width).exp_()


def _residuals(kernel: Tensor, targets: Tensor, penalty: float = PENALTY) -> Tensor:
    count, views = len(targets), len(kernel) // len(targets)
    inverse = torch.linalg.inv(kernel.double() + INTERCEPT + penalty * torch.eye(len(kernel)))
    coefficients = (inverse @ targets.repeat(views, 1)).view(views, count, -1).transpose(0, 1)
    own = inverse.view(views, count, views, count).diagonal(dim1=1, dim2=3).permute(2, 0, 1)
    return torch.linalg.solve(own, coefficients)[:, 0]


def block_weights(features: Features, labels: Tensor) -> list[float]:
    targets = functional.one_hot(labels).double()
    errors = [_residuals(_gaussian_kernel([block]), targets).square().mean() for block in features]
    return (WEIGHT_POWER * torch.stack(errors).clamp(min=1e-12).log()).softmax(0).tolist()


def leave_one_out_residuals(
    views: list[Features], labels: Tensor, weights: list[float], penalty: float = PENALTY
) -> Tensor:
    """Each image's one-hot label, less the prediction for its first view from all views of the others."""
    blocks = zip(weights, zip(*views, strict=True), strict=True)
    kernel = sum(weight * _gaussian_kernel([*block]) for weight, block in blocks if weight > 0.001)
    return _residuals(torch.as_tensor(kernel), functional.one_hot(labels).double(), penalty)
