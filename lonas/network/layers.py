"""Layers that several spaces use."""

from torch import Tensor, nn


def conv_bn(inputs: int, outputs: int, kernel: int, stride: int = 1, groups: int = 1) -> list[nn.Module]:
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, groups=groups, bias=False)
    return [convolution, nn.BatchNorm2d(outputs)]


def halving_average() -> nn.Module:
    # There is no padding, but if it counts, compiled gradients are wrong on odd sides (PyTorch 198119).
    return nn.AvgPool2d(2, ceil_mode=True, count_include_pad=False)


class SqueezeExcite(nn.Module):
    """Global mean, linear, ReLU, linear, sigmoid, multiply."""

    def __init__(self, channels: int, squeezed: int) -> None:
        super().__init__()
        self.gate = nn.Sequential(
            nn.Linear(channels, squeezed), nn.ReLU(), nn.Linear(squeezed, channels), nn.Sigmoid()
        )

    def forward(self, features: Tensor) -> Tensor:
        return features * self.gate(global_mean(features))[:, :, None, None]


def global_mean(features: Tensor) -> Tensor:
    # Unlike Tensor.mean, pooling gives its gradient the channels-last layout of its input.
    return nn.functional.adaptive_avg_pool2d(features, 1).flatten(1)
