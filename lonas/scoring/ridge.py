"""How well kernel ridge regression predicts each image's label from all the others'."""

import math
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from lonas.errors import LonasError

# As shares of the centred kernel's mean diagonal.
PENALTIES = (0.01, 0.05, 0.3, 1.5, 10)
# Inverse temperatures, for predictions of unit variance.
GAINS = 2 ** torch.arange(-4, 3.1, 0.25, dtype=torch.float64)


def class_numbers(labels: Any, count: int) -> Tensor:
    """The labels, numbered from zero without gaps."""
    try:
        given = torch.as_tensor(labels).cpu()
    except (TypeError, ValueError, RuntimeError):
        given = torch.zeros(0)
    if given.shape != (count,) or (given.is_floating_point() and (given != given.round()).any()):
        raise LonasError(f"ntk-ridge needs labels=, with a whole number for each of the {count} images.")
    _, numbers, sizes = given.unique(return_inverse=True, return_counts=True)
    if len(sizes) < 2 or sizes.max() < 2:
        raise LonasError("ntk-ridge needs images of two classes, and more than one image of some class.")
    return numbers


def leave_one_out_fit(kernel: Tensor, numbers: Tensor) -> float:
    """One less the relative cross-entropy, at the best penalty and temperature. Each class counts alike.

    It is 1 for perfect predictions, and about 0 for a kernel that says nothing of the labels. A squared
    error would stay near its worst among many classes, however well they were ranked.
    """
    kernel = kernel.cpu().double()
    if not kernel.isfinite().all():
        return math.nan
    lengths = kernel.diagonal().sqrt().clamp(min=1e-150)
    kernel = kernel / lengths / lengths[:, None]
    kernel = kernel - kernel.mean(0) - kernel.mean(1, keepdim=True) + kernel.mean()
    # The constant is the intercept's, which is then hardly penalised.
    values, vectors = torch.linalg.eigh(kernel / kernel.diagonal().mean().clamp(min=1e-12) + 10)
    targets = functional.one_hot(numbers).double()
    weights, rotated = 1 / targets.sum(0)[numbers] / targets.shape[1], vectors.T @ targets
    losses = []
    for penalty in PENALTIES:
        inverse = 1 / (values.clamp(min=0) + penalty)
        predicted = targets - (vectors * inverse) @ rotated / (vectors.square() @ inverse)[:, None]
        # Without what the classes' sizes alone predict, which is least for the image that was left out.
        predicted -= (targets.sum(0) - targets) / (len(targets) - 1)
        logits = GAINS[:, None, None] * predicted / predicted.std().clamp(min=1e-6)
        losses.append((-(logits.log_softmax(2) * targets).sum(2) @ weights).min().item())
    return 1 - min(losses) / math.log(targets.shape[1])
