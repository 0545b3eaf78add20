"""The network of a list of blocks' layers."""

from collections.abc import Sequence

from torch import Tensor, nn

from lonas.network.layers import GlobalMean, PositiveNorm, SameConv, SqueezeExcite, conv_bn
from lonas.spaces.layers import Conv, Layers
from lonas.spaces.spec import NetworkSpec


def _activation(swish: bool) -> nn.Module:
    return nn.Hardswish() if swish else nn.ReLU(inplace=True)


def _chain(convs: tuple[Conv, ...], swish: bool, like_tflite: bool) -> nn.Sequential:
    chain = nn.Sequential()
    for conv in convs:
        convolution, norm = conv_bn(conv.inputs, conv.outputs, conv.kernel, 1 + conv.stride, conv.groups)
        if like_tflite and conv.stride and conv.kernel > 1:
            convolution = SameConv(conv.inputs, conv.outputs, conv.kernel, 2, groups=conv.groups, bias=False)
        if like_tflite and conv.pool:
            norm = PositiveNorm(conv.outputs)
        chain.append(convolution)
        if conv.pool:  # Before BN, which then has a quarter of the work.
            chain.append(nn.MaxPool2d(2, ceil_mode=True))
        chain.append(norm)
        if conv.activated:
            chain.append(_activation(swish))
        if conv.squeezed:
            chain.append(SqueezeExcite(conv.outputs, conv.squeezed))
    return chain


class ChainBlock(nn.Module):
    """The branch; then, if it has them, add the shortcut, and ReLU."""

    def __init__(self, layers: Layers, like_tflite: bool) -> None:
        super().__init__()
        self.branch = _chain(layers.branch, layers.swish, like_tflite)
        self.shortcut = (
            None if layers.shortcut is None else _chain(layers.shortcut, layers.swish, like_tflite)
        )
        self.activation = _activation(layers.swish) if layers.activated_after_sum else nn.Identity()

    def forward(self, features: Tensor) -> Tensor:
        if self.shortcut is None:
            return self.branch(features)
        return self.activation(self.branch(features) + self.shortcut(features))


class ChainNetwork(nn.Module):
    """Blocks, global mean, linear."""

    keeps_images_apart = is_a_chain = True

    def __init__(self, blocks: Sequence[Layers], spec: NetworkSpec) -> None:
        super().__init__()
        self.like_tflite = spec.like_tflite
        self.blocks = nn.Sequential(*(ChainBlock(each, spec.like_tflite) for each in blocks))
        self.mean = GlobalMean()
        self.head = nn.Linear(blocks[-1].branch[-1].outputs, spec.num_classes)

    def last_map(self, images: Tensor) -> Tensor:
        return self.blocks(images)

    def forward(self, images: Tensor) -> Tensor:
        return self.head(self.mean(self.last_map(images)))
