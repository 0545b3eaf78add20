"""Gradients of depthwise convolutions on the CPU, by way of the shapes that oneDNN has fast kernels for.

It has none for a stride's input gradient in bfloat16, nor for the weight gradient of a kernel that is over
three wide or larger than its input. What it falls back to is up to a hundred times slower.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional, grad
from torch.overrides import TorchFunctionMode

WIDEST_FAST_KERNEL = 3


def _input_gradient(upstream: Tensor, features: Tensor, weight: Tensor, stride: int) -> Tensor:
    spread = upstream
    if stride > 1:
        spread = torch.zeros_like(features)
        spread[:, :, ::stride, ::stride] = upstream
    return functional.conv2d(spread, weight.flip(2, 3), padding=weight.shape[3] // 2, groups=len(weight))


def _weight_gradient(upstream: Tensor, features: Tensor, weight: Tensor, stride: int) -> Tensor:
    channels, _, _, kernel = weight.shape
    strips, padded = [], functional.pad(features, (kernel // 2,) * 4)
    for first in range(0, kernel, WIDEST_FAST_KERNEL):
        columns = min(WIDEST_FAST_KERNEL, kernel - first)
        read = padded.narrow(3, first, features.shape[3] + columns - 1)
        strips.append(
            grad.conv2d_weight(read, (channels, 1, kernel, columns), upstream, stride, groups=channels)
        )
    return torch.cat(strips, 3)


class _Depthwise(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, features: Tensor, weight: Tensor, stride: int) -> Tensor:
        context.save_for_backward(features, weight)
        context.stride = stride
        return functional.conv2d(features, weight, None, stride, weight.shape[3] // 2, groups=len(weight))

    @staticmethod
    def backward(context: Any, upstream: Tensor) -> tuple[Tensor, Tensor, None]:
        features, weight = context.saved_tensors
        given = upstream, features, weight, context.stride
        return _input_gradient(*given), _weight_gradient(*given), None


class FastDepthwise(TorchFunctionMode):
    """Inside this, the depthwise convolutions that would be slow get those gradients."""

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if function is torch.conv2d and len(args) == 7:  # As nn.Conv2d calls it.
            features, weight, bias, stride, padding, dilation, groups = args
            kernel = weight.shape[3]
            usual = (groups, 1, kernel, kernel), stride[::-1], (kernel // 2,) * 2, (1, 1)
            is_usual = bias is None and kernel % 2 and (weight.shape, stride, padding, dilation) == usual
            kind = torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else weight.dtype
            is_wide = kernel > min(WIDEST_FAST_KERNEL, *features.shape[2:])
            if is_usual and (is_wide or (stride[0] > 1 and kind == torch.bfloat16)):
                return _Depthwise.apply(features.to(kind), weight.to(kind), stride[0])
        return function(*args, **kwargs or {})
