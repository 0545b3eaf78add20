"""The network of a Reg genome (Fang et al., 2023). docs/method.md lists the departures."""

from torch import Tensor, nn

from lonas.network.layers import GlobalMean, SqueezeExcite, conv_bn, halving_average
from lonas.spaces.reg.genome import Block, Genome
from lonas.spaces.reg.layout import STEM_CHANNELS, block_inputs, has_projection, se_channels, stem_layers
from lonas.spaces.spec import Downsample, NetworkSpec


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
        self.stem = nn.Sequential()
        for layer in stem_layers(spec):
            self.stem.extend([*conv_bn(layer.source.channels, STEM_CHANNELS, layer.kernel, layer.stride)])
            self.stem.append(nn.ReLU(inplace=True))
        self.blocks = nn.Sequential(
            *(RegBlock(block, shape.channels, spec.downsample) for block, shape in block_inputs(genome, spec))
        )
        self.mean = GlobalMean()
        self.head = nn.Linear(genome.blocks[-1].out_channels, spec.num_classes)

    def damp_branches(self) -> None:
        """Start the branches with as much variance in all as one shortcut has. Scoring does not do this."""
        for block in self.blocks:
            *_, norm = block.get_submodule("branch").children()
            nn.init.constant_(norm.get_parameter("weight"), len(self.blocks) ** -0.5)

    def last_map(self, images: Tensor) -> Tensor:
        return self.blocks(self.stem(images))

    def forward(self, images: Tensor) -> Tensor:
        return self.head(self.mean(self.last_map(images)))
