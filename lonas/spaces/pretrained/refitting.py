"""Convolutions that are solved for by least squares, to put out what a donor's layer did."""

import torch
from torch import Tensor
from torch.nn import functional

from lonas.boards.operators import same_margins
from lonas.network.regression import ridge, rows_of
from lonas.spaces.pretrained.donor import Folded
from lonas.spaces.pretrained.importance import convolved

# A convolution shrinks towards its sliced weights.
PENALTY = 0.02
ROWS_PER_INPUT, FEWEST_IMAGES = 40, 32
ALTERNATIONS = 6


def _windows(features: Tensor, kernel: int, stride: int, inputs: int) -> Tensor:
    """A row for each position in enough of the images to fit so many inputs."""
    enough = -(-ROWS_PER_INPUT * inputs * stride**2 // features[0, 0].numel())
    down, across = (same_margins(side, kernel, stride) for side in features.shape[2:])
    padded = functional.pad(features[: max(enough, FEWEST_IMAGES)], (*across, *down)).movedim(1, 3)
    return padded.unfold(1, kernel, stride).unfold(2, kernel, stride).flatten(3).flatten(0, 2)


def refitted(sliced: Folded, features: Tensor, target: Tensor) -> Folded:
    windows = _windows(features, sliced.weight.shape[3], sliced.stride, sliced.weight[0].numel())
    missing = rows_of(target[: len(windows) // target[0, 0].numel()]) - windows @ sliced.weight.flatten(1).T
    change, bias = ridge(windows, missing, PENALTY)
    return sliced._replace(weight=sliced.weight + change.view(sliced.weight.shape), bias=bias)


def _solved(gram: Tensor, right: Tensor) -> Tensor:
    diagonal = gram.diagonal(dim1=-2, dim2=-1)
    return torch.linalg.solve(
        gram + torch.diag_embed(1e-3 * diagonal + 1e-6 * diagonal.mean() + 1e-12), right
    )


def with_smaller_kernel(depthwise: Folded, kernel: int, features: Tensor) -> Folded:
    channels = len(depthwise.weight)
    windows = _windows(features, kernel, depthwise.stride, kernel**2).view(-1, channels, kernel**2)
    rows = rows_of(convolved(features, *depthwise[:4]))[: len(windows)]
    centred = (windows - windows.mean(0)).transpose(0, 1)
    weight = _solved(centred.mT @ centred, centred.mT @ rows.T[:, :, None])[:, :, 0]
    bias = rows.mean(0) - (weight * windows.mean(0)).sum(1)
    return depthwise._replace(weight=weight.view(channels, 1, kernel, kernel), bias=bias)


def depthwise_factor(dense: Folded, features: Tensor) -> Folded:
    """The one filter for each input channel after which a 1×1 comes closest, by alternating least squares."""
    outputs, channels, _, kernel = dense.weight.shape
    windows = _windows(features, kernel, dense.stride, dense.weight[0].numel())
    gram = windows.T.cov().view(channels, kernel**2, channels, kernel**2)
    wanted = (dense.weight.flatten(1) @ gram.view(channels * kernel**2, -1)).view(outputs, channels, -1)
    filters = torch.linalg.svd(dense.weight.flatten(2).transpose(0, 1).cpu()).Vh[:, 0].to(gram)
    for _ in range(ALTERNATIONS):
        filtered = torch.einsum("ci,cidj,dj->cd", filters, gram, filters)
        pointwise = _solved(filtered, (wanted * filters).sum(2).T)
        mixed = (gram * (pointwise @ pointwise.T)[:, None, :, None]).view(filters.numel(), -1)
        filters = _solved(mixed, (wanted * pointwise.T[:, :, None]).sum(0).flatten()).view(channels, -1)
        filters = functional.normalize(filters + 1e-12)
    bias = -(filters * windows.mean(0).view(channels, -1)).sum(1)
    return Folded(filters.view(channels, 1, kernel, kernel), bias, dense.stride, channels, False)
