"""The network of a Reg genome (Fang et al., 2023). docs/method.md lists the departures."""

from torch import Tensor, nn

from lonas.space.genome import Block, Genome
from lonas.space.layout import (
    STEM_CHANNELS,
    Downsample,
    NetworkSpec,
    block_inputs,
    buildable_cost,
    has_projection,
    se_channels,
    stem_layers,
)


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


class RegBlock(nn.Module):
    """1×1, BN, ReLU; grouped 3×3, BN, ReLU; 1×1, BN; optional SE; add the shortcut; ReLU."""

    def __init__(self, block: Block, in_channels: int, downsample: Downsample) -> None:
        super().__init__()
        inner, outputs = block.inner_channels, block.out_channels
        pooled = downsample == "pool" and block.stride == 2
        stride = 1 if pooled else block.stride

        def pooling() -> list[nn.Module]:
            return [halving_average()] if pooled else []

        self.branch = nn.Sequential(
            *conv_bn(in_channels, inner, 1),
            nn.ReLU(inplace=True),
            *conv_bn(inner, inner, 3, stride, block.group),
            nn.ReLU(inplace=True),
            *pooling(),
            *conv_bn(inner, outputs, 1),
        )
        self.se = SqueezeExcite(outputs, se_channels(block)) if block.has_se else nn.Identity()
        self.shortcut: nn.Module = nn.Identity()
        if has_projection(block, in_channels):
            self.shortcut = nn.Sequential(*pooling(), *conv_bn(in_channels, outputs, 1, stride))
        self.activation = nn.ReLU(inplace=True)

    def forward(self, features: Tensor) -> Tensor:
        return self.activation(self.se(self.branch(features)).add_(self.shortcut(features)))


class RegNetwork(nn.Module):
    """Conv Unit, Reg Blocks, global mean, linear."""

    # Lets one-pass scoring skip its check that no layer mixes the images of a batch.
    keeps_images_apart = True

    def __init__(self, genome: Genome, spec: NetworkSpec) -> None:
        super().__init__()
        buildable_cost(genome, spec)
        self.stem = nn.Sequential()
        for layer in stem_layers(spec):
            self.stem.extend([*conv_bn(layer.source.channels, STEM_CHANNELS, layer.kernel, layer.stride)])
            self.stem.append(nn.ReLU(inplace=True))
        self.blocks = nn.Sequential(
            *(RegBlock(block, shape.channels, spec.downsample) for block, shape in block_inputs(genome, spec))
        )
        self.head = nn.Linear(genome.blocks[-1].out_channels, spec.num_classes)

    def forward(self, images: Tensor) -> Tensor:
        return self.head(global_mean(self.blocks(self.stem(images))))


def build_network(
    genome: Genome | str,
    num_classes: int = 10,
    *,
    channels: int = 3,
    image_size: int | tuple[int, int] = 32,
    downsample: Downsample = "stride",
) -> nn.Module:
    """Build a genome's network, with PyTorch's default initialisation.

    It takes images of any size. `image_size` only decides whether the Conv Unit downsamples.
    """
    height, width = (image_size, image_size) if isinstance(image_size, int) else image_size
    spec = NetworkSpec(channels, (height, width), num_classes, downsample)
    return RegNetwork(Genome.parse(genome) if isinstance(genome, str) else genome, spec)
