"""The kernel from the rows of the Jacobian: one backward pass through the whole batch for each image."""

import torch
from torch import Tensor

# A batched backward pass holds about this many cotangents as large as the forward pass's activations.
_COTANGENT_COPIES = 2
_GPU_MEMORY_LIMIT = 8 * 2**30


def rows_at_once(device: torch.device, activation_bytes: int) -> int:
    """A GPU gains from batching rows, within a memory limit. A CPU is busy with one."""
    if device.type != "cuda":
        return 1
    limit = min(_GPU_MEMORY_LIMIT, torch.cuda.mem_get_info(device)[0] // 2)
    return max(1, limit // max(1, _COTANGENT_COPIES * activation_bytes))


def kernel_from_rows(outputs: Tensor, weights: list[Tensor], at_once: int = 1) -> Tensor:
    count = len(outputs)
    sizes = [weight.numel() for weight in weights]
    jacobian = outputs.new_zeros(count, sum(sizes))
    if outputs.requires_grad:
        selectors = torch.eye(count, dtype=outputs.dtype, device=outputs.device)
        for rows, chosen in zip(jacobian.split(at_once), selectors.split(at_once), strict=True):
            batched = len(chosen) > 1
            gradients = torch.autograd.grad(
                outputs,
                weights,
                chosen if batched else chosen[0],
                retain_graph=True,
                allow_unused=True,
                is_grads_batched=batched,
            )
            for columns, gradient in zip(rows.split(sizes, dim=1), gradients, strict=True):
                if gradient is not None:
                    columns.copy_(gradient.reshape(columns.shape))
    return jacobian @ jacobian.T
