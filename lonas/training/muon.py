"""Muon (Jordan et al., 2024): momentum whose singular values are all brought near 1.

torch.optim.Muon is not used: it always iterates in bfloat16, which most CPUs only emulate, takes one matrix
at a time, and refuses a convolution's four dimensions.
"""

import math
from collections import defaultdict
from collections.abc import Iterable

import torch
from torch import Tensor

# Of the odd quintic that each Newton-Schulz iteration applies to the singular values.
LINEAR, CUBIC, QUINTIC = 3.4445, -4.7750, 2.0315
ITERATIONS = 3


def orthogonalised(matrices: Tensor) -> Tensor:
    """Keep the singular vectors of each matrix in a stack, and move its singular values towards 1."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalised(matrices.mT).mT
    matrices = matrices / torch.linalg.matrix_norm(matrices, keepdim=True).clamp(min=1e-12)
    for _ in range(ITERATIONS):
        gram = matrices @ matrices.mT
        polynomial = torch.baddbmm(gram, gram, gram, beta=CUBIC, alpha=QUINTIC)
        matrices = torch.baddbmm(matrices, polynomial, matrices, beta=LINEAR)
    return matrices


def _as_rows(weight: Tensor) -> Tensor:
    """One row for each output channel: a view, since the weight is channels-last."""
    return weight.permute(0, 2, 3, 1).view(len(weight), -1)


class Muon:
    """Updates convolution weights that BN follows, holding their norm where others use weight decay."""

    def __init__(self, weights: Iterable[Tensor], momentum: float) -> None:
        self._momentum = momentum
        by_shape: dict[torch.Size, list[Tensor]] = defaultdict(list)
        for weight in weights:
            by_shape[_as_rows(weight).shape].append(weight)
        # Weights of one shape are updated as one stack, which saves launching many tiny products.
        self._stacks = [(group, group[0].new_zeros(len(group), *shape)) for shape, group in by_shape.items()]
        self.momenta = {
            weight: momentum
            for group, stack in self._stacks
            for weight, momentum in zip(group, stack, strict=True)
        }

    @torch.no_grad()
    def step(self, rate: Tensor) -> None:
        for group, momenta in self._stacks:
            gradients = torch.stack(
                [_as_rows(torch.zeros_like(each) if each.grad is None else each.grad) for each in group]
            )
            momenta.mul_(self._momentum).add_(gradients)
            updates = orthogonalised(gradients.add_(momenta, alpha=self._momentum)).mul_(rate)
            for weight, update in zip(map(_as_rows, group), updates, strict=True):
                weight.mul_(math.sqrt(len(weight)) / weight.norm().clamp(min=1e-12)).sub_(update)
