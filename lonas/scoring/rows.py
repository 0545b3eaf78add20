"""The kernel from the rows of the Jacobian: one backward pass through the whole batch for each image."""

import torch
from torch import Tensor


def jacobian_rows(outputs: Tensor, weights: list[Tensor]) -> Tensor:
    # Rows cannot be batched: that goes through vmap, which refuses the layout that cuDNN's BN asks for.
    count = len(outputs)
    sizes = [weight.numel() for weight in weights]
    jacobian = outputs.new_zeros(count, sum(sizes))
    if outputs.requires_grad:
        selectors = torch.eye(count, dtype=outputs.dtype, device=outputs.device)
        for row, selector in zip(jacobian, selectors, strict=True):
            gradients = torch.autograd.grad(outputs, weights, selector, retain_graph=True, allow_unused=True)
            for columns, gradient in zip(row.split(sizes), gradients, strict=True):
                if gradient is not None:
                    columns.copy_(gradient.flatten())
    return jacobian


def kernel_from_rows(outputs: Tensor, weights: list[Tensor]) -> Tensor:
    jacobian = jacobian_rows(outputs, weights)
    return jacobian @ jacobian.T
