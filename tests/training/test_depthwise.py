from contextlib import nullcontext

import pytest
import torch
from torch import nn

from lonas.network.layers import SameConv
from lonas.training.depthwise import FastDepthwise


def passes(layer, images, mode):
    with mode:
        output = layer(images)
    upstream = torch.randn(output.shape, generator=torch.Generator().manual_seed(1)).to(output.dtype)
    return output, *torch.autograd.grad(output, (images, layer.weight), upstream)


@pytest.mark.parametrize("size", [(2, 2), (7, 10), (8, 5)])
@pytest.mark.parametrize(("kernel", "stride"), [(1, 2), (3, 2), (5, 1), (5, 2), (7, 1), (7, 2)])
@pytest.mark.parametrize("kind", [nn.Conv2d, SameConv])
def test_the_faster_gradients_are_pytorchs_own(kind, kernel, stride, size):
    torch.manual_seed(0)
    layer = kind(6, 6, kernel, stride, kernel // 2, groups=6, bias=False)
    images = torch.randn(3, 6, *size).to(memory_format=torch.channels_last).requires_grad_()
    found = passes(layer, images, FastDepthwise())
    assert kind is SameConv or ("Depthwise" in found[0].grad_fn.name()) == (kernel > min(3, *size))
    torch.testing.assert_close(found, passes(layer, images, nullcontext()), atol=1e-4, rtol=1e-4)
    with torch.autocast("cpu"):
        rounded = passes(layer, images, FastDepthwise())
    assert rounded[0].dtype == torch.bfloat16 and "Depthwise" in rounded[0].grad_fn.name()
    torch.testing.assert_close(rounded, found, atol=0.2, rtol=0.05, check_dtype=False)


@pytest.mark.parametrize(
    "change",
    [
        {"bias": True},
        {"groups": 3},
        {"padding": 3},
        {"dilation": 2},
        {"stride": (2, 1)},
        {"out_channels": 12},
    ],
)
def test_other_convolutions_are_left_to_pytorch(change):
    usual = {"out_channels": 6, "kernel_size": 5, "stride": 2, "padding": 2, "groups": 6, "bias": False}
    with FastDepthwise():
        output = nn.Conv2d(6, **usual | change)(torch.ones(2, 6, 9, 9))
    assert "Convolution" in output.grad_fn.name()
