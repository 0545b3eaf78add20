"""Linear layers and axes that are solved for, and not trained."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from lonas.errors import LonasError

HEAD_PENALTY = 1.0
# What a regression on one-hot rows is multiplied by, to give logits. Past ten classes, it grows with the
# logarithm of their number, or the probabilities would go flat.
HEAD_GAIN = 6


def rows_of(features: Tensor) -> Tensor:
    """A row for each position of each image's map."""
    return features.movedim(1, 3).flatten(0, 2)


def _gram(centred: Tensor) -> Tensor:
    """In float64 on the CPU, where the solvers are surest. Given NaN, they may fail or answer nonsense."""
    if not (gram := (centred.T @ centred).cpu().double()).isfinite().all():
        raise LonasError("The pretrained model's features of these images are not finite. It may be damaged.")
    return gram


def ridge(inputs: Tensor, targets: Tensor, penalty: float) -> tuple[Tensor, Tensor]:
    """The weights, a row for each target, and the bias. The penalty is a share of the inputs' variance."""
    inputs = inputs - (centre := inputs.mean(0))
    gram = _gram(inputs)
    gram.diagonal().add_(penalty * gram.diagonal().mean() + 1e-9)
    weights = torch.linalg.solve(gram, (inputs.T @ targets).cpu().double()).T.to(inputs)
    return weights, targets.mean(0) - weights @ centre


def principal_axes(vectors: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Return the mean, and the axes, scaled so that half precision holds the components."""
    gram = _gram(centred := vectors - (mean := vectors.mean(0)))
    # LAPACK may not converge on hundreds of equal eigenvalues, which dead channels give.
    live = gram.diagonal() > 0
    found = torch.linalg.eigh(gram[live][:, live]).eigenvectors[:, -count:]
    axes = gram.new_zeros(len(gram), min(count, len(gram)))
    axes[live, axes.shape[1] - found.shape[1] :] = found
    axes = axes.to(vectors)
    return mean, axes / (centred @ axes).std().clamp(min=1e-6)


def ridge_head(features: Tensor, labels: Tensor, classes: int) -> tuple[Tensor, Tensor]:
    """The weights and the bias that give logits from a row of features."""
    spread = features.std(0, correction=0)
    spread += 0.1 * spread.mean() + 1e-6
    targets = HEAD_GAIN * max(1, math.log10(classes)) * functional.one_hot(labels, classes).float()
    weight, bias = ridge(features / spread, targets, HEAD_PENALTY)
    return weight / spread, bias
