"""Layers that several spaces use."""

from torch import Tensor, nn

from lonas.boards.operators import same_margins

WIDEST_VECTOR = 16


class _StrideFirst(nn.Conv2d):
    """A strided 1×1 convolution that drops the unread pixels itself.

    With fewer channels than a vector holds, oneDNN's channels-last backward pass writes out of bounds.
    """

    def forward(self, features: Tensor) -> Tensor:
        read = features[:, :, :: self.stride[0], :: self.stride[1]]
        return nn.functional.conv2d(read, self.weight, groups=self.groups)


def padded_same(features: Tensor, kernel: int, stride: int) -> tuple[Tensor, tuple[int, int]]:
    """Add any odd pixel of TFLite's SAME, and return the margins to add on both sides."""
    (top, bottom), (left, right) = (same_margins(side, kernel, stride) for side in features.shape[2:])
    if (top, left) != (bottom, right):
        features = nn.functional.pad(features, (0, right - left, 0, bottom - top))
    return features, (top, left)


class SameConv(nn.Conv2d):
    """Pads as TFLite's SAME does. Under a stride, an even side gets one pixel less before it than after."""

    def forward(self, features: Tensor) -> Tensor:
        features, margins = padded_same(features, self.kernel_size[0], self.stride[0])
        return nn.functional.conv2d(features, self.weight, None, self.stride, margins, (1, 1), self.groups)


class PositiveNorm(nn.BatchNorm2d):
    """Training keeps its scales from falling below zero, so it folds through a max-pool before it."""


def conv_bn(inputs: int, outputs: int, kernel: int, stride: int = 1, groups: int = 1) -> list[nn.Module]:
    kind = _StrideFirst if kernel == 1 and stride > 1 and inputs < WIDEST_VECTOR else nn.Conv2d
    return [
        kind(inputs, outputs, kernel, stride, kernel // 2, groups=groups, bias=False),
        nn.BatchNorm2d(outputs),
    ]


def halving_average() -> nn.Module:
    # There is no padding, but if it counts, compiled gradients are wrong on odd sides (PyTorch 198119).
    return nn.AvgPool2d(2, ceil_mode=True, count_include_pad=False)


class GlobalMean(nn.Module):
    def forward(self, features: Tensor) -> Tensor:
        # The mean's gradient is channels-last, which is faster. An export gets the pool
        # that every runtime has.
        if self.training:
            return features.permute(0, 2, 3, 1).mean((1, 2))
        return nn.functional.adaptive_avg_pool2d(features, 1).flatten(1)


class SqueezeExcite(nn.Module):
    """Global mean, linear, ReLU, linear, sigmoid, multiply."""

    def __init__(self, channels: int, squeezed: int) -> None:
        super().__init__()
        self.mean, self.channels = GlobalMean(), channels
        self.gate = nn.Sequential(
            nn.Linear(channels, squeezed), nn.ReLU(), nn.Linear(squeezed, channels), nn.Sigmoid()
        )

    def forward(self, features: Tensor) -> Tensor:
        # OpenCV cannot load the export of [:, :, None, None].
        return features * self.gate(self.mean(features)).reshape(-1, self.channels, 1, 1)
