"""Small networks of three kinds, on which the recipes are compared."""

from torch import Tensor, nn

from lonas.network.layers import GlobalMean, conv_bn
from lonas.spaces.build import network_of
from lonas.spaces.spec import NetworkSpec

REG_GENOMES = {
    "reg": "2-8-2-0_2-8-1-1+2-16-2-0_2-16-1-1_4-8-1-0",
    # The winner of `lonas search --dataset cifar10 --max-macs 30M --min-product 32`.
    "reg-30m": "16-4-2-0_16-4-1-1_4-16-1-1+2-16-2-0_2-16-1-0_2-16-1-1_4-16-1-1"
    "+16-4-1-0_8-4-1-1_4-8-1-0_8-8-1-0",
}
# (width, whether a 2×2 max-pool follows) of each convolution.
PLAIN = ((16, True), (32, False), (32, True), (64, False), (80, False))
# (width, stride) of each depthwise-separable block.
SEPARABLE = ((32, 2), (48, 1), (96, 2), (96, 1), (128, 1))


class Chain(nn.Module):
    """Layers, global mean, linear."""

    def __init__(self, layers: list[nn.Module], width: int, classes: int) -> None:
        super().__init__()
        self.layers, self.mean, self.head = nn.Sequential(*layers), GlobalMean(), nn.Linear(width, classes)

    def forward(self, images: Tensor) -> Tensor:
        return self.head(self.mean(self.layers(images)))


def _first_stride(spec: NetworkSpec) -> int:
    return max(1, min(spec.image_size) // 32)


def _plain(spec: NetworkSpec) -> nn.Module:
    layers: list[nn.Module] = []
    inputs, stride = spec.channels, _first_stride(spec)
    for width, pooled in PLAIN:
        convolution, norm = conv_bn(inputs, width, 3, stride)
        layers += [convolution, *[nn.MaxPool2d(2)] * pooled, norm, nn.ReLU(inplace=True)]
        inputs, stride = width, 1
    return Chain(layers, inputs, spec.num_classes)


def _separable(spec: NetworkSpec) -> nn.Module:
    inputs = 16
    layers = [*conv_bn(spec.channels, inputs, 3, _first_stride(spec)), nn.ReLU(inplace=True)]
    for width, stride in SEPARABLE:
        layers += [*conv_bn(inputs, inputs, 3, stride, groups=inputs), nn.ReLU(inplace=True)]
        layers += [*conv_bn(inputs, width, 1), nn.ReLU(inplace=True)]
        inputs = width
    return Chain(layers, inputs, spec.num_classes)


def network_named(name: str, spec: NetworkSpec) -> nn.Module:
    """Any other name is a genome."""
    by_hand = {"plain": _plain, "depthwise": _separable}
    return by_hand[name](spec) if name in by_hand else network_of(REG_GENOMES.get(name, name), spec)
