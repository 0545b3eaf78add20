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
Pair = tuple[int, int]


def _input_gradient(upstream: Tensor, features: Tensor, weight: Tensor, stride: int, padding: Pair) -> Tensor:
    spread, reach = upstream, weight.shape[3] - 1
    if stride > 1:
        sides = (side + 2 * margin - reach for side, margin in zip(features.shape[2:], padding, strict=True))
        spread = upstream.new_zeros(len(upstream), *sides, len(weight)).movedim(3, 1)
        spread[:, :, ::stride, ::stride] = upstream
    margins = reach - padding[0], reach - padding[1]
    return functional.conv2d(spread, weight.flip(2, 3), padding=margins, groups=len(weight))


def _weight_gradient(
    upstream: Tensor, features: Tensor, weight: Tensor, stride: int, padding: Pair
) -> Tensor:
    channels, _, _, kernel = weight.shape
    strips, padded = [], functional.pad(features, (padding[1], padding[1], padding[0], padding[0]))
    for first in range(0, kernel, WIDEST_FAST_KERNEL):
        columns = min(WIDEST_FAST_KERNEL, kernel - first)
        read = padded.narrow(3, first, padded.shape[3] - kernel + columns)
        strips.append(
            grad.conv2d_weight(read, (channels, 1, kernel, columns), upstream, stride, groups=channels)
        )
    return torch.cat(strips, 3)


class _Depthwise(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, features: Tensor, weight: Tensor, stride: int, padding: Pair) -> Tensor:
        context.save_for_backward(features, weight)
        context.geometry = stride, padding
        return functional.conv2d(features, weight, None, stride, padding, groups=len(weight))

    @staticmethod
    def backward(context: Any, upstream: Tensor) -> tuple[Tensor, Tensor, None, None]:
        (features, weight), (stride, padding) = context.saved_tensors, context.geometry
        given = upstream, features, weight, stride, padding
        return _input_gradient(*given), _weight_gradient(*given), None, None


class FastDepthwise(TorchFunctionMode):
    """Inside this, the depthwise convolutions that would be slow get those gradients."""

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if function is torch.conv2d and len(args) == 7:  # As nn.Conv2d calls it.
            features, weight, bias, stride, padding, dilation, groups = args
            kernel = weight.shape[3]
            usual = (groups, 1, kernel, kernel), stride[::-1], (1, 1)
            is_usual = bias is None and (weight.shape, stride, dilation) == usual
            is_usual = is_usual and isinstance(padding, tuple) and max(padding) <= kernel // 2
            kind = torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else weight.dtype
            is_wide = kernel > min(WIDEST_FAST_KERNEL, *features.shape[2:])
            if is_usual and (is_wide or (stride[0] > 1 and kind == torch.bfloat16)):
                return _Depthwise.apply(features.to(kind), weight.to(kind), stride[0], padding)
        return function(*args, **kwargs or {})
