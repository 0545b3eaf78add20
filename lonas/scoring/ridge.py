"""How well kernel ridge regression predicts each image's label from all the others'."""

import math
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from lonas.errors import LonasError

# As shares of the centred kernel's mean diagonal.
PENALTIES = (0.01, 0.03, 0.1, 0.3, 1, 3, 10)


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
    """One less the relative squared error, at the best penalty. Each class counts alike.

    It is 1 for perfect predictions, and about 0 for a kernel that says nothing of the labels.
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
    weights, rotated = 1 / targets.sum(0)[numbers], vectors.T @ targets
    errors = []
    for penalty in PENALTIES:
        inverse = 1 / (values.clamp(min=0) + penalty)
        residuals = (vectors * inverse) @ rotated / (vectors.square() @ inverse)[:, None]
        errors.append((weights @ residuals.square().sum(1)).item())
    return 1 - min(errors) / (weights @ (targets - targets.mean(0)).square().sum(1)).item()
