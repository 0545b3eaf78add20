"""The shapes of a genome's network and what it costs, without building it."""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from lonas.costs.kinds import Costs
from lonas.quantities.shape import Shape
from lonas.spaces.layers import Conv, Layers, chain_cost
from lonas.spaces.reg.genome import Block, Genome
from lonas.spaces.spec import Downsample, NetworkSpec

STEM_CHANNELS = 64
LARGEST_BODY_SIDE = 32
SE_REDUCTION = 16


class StemLayer(NamedTuple):
    source: Shape
    kernel: int
    stride: int

    @property
    def result(self) -> Shape:
        return self.source.then(STEM_CHANNELS, self.stride)


@lru_cache(maxsize=16)
def stem_layers(spec: NetworkSpec) -> tuple[StemLayer, ...]:
    """The Conv Unit: one 1×1 convolution, or strided 3×3 ones that bring a large image down."""
    shape = Shape(spec.channels, *spec.image_size)
    layers: list[StemLayer] = []
    while max(shape.height, shape.width) > LARGEST_BODY_SIDE:
        layers.append(StemLayer(shape, kernel=3, stride=2))
        shape = layers[-1].result
    return tuple(layers) or (StemLayer(shape, kernel=1, stride=1),)


def block_inputs(genome: Genome, spec: NetworkSpec) -> Iterator[tuple[Block, Shape]]:
    shape = stem_layers(spec)[-1].result
    for block in genome.blocks:
        yield block, shape
        shape = shape.then(block.out_channels, block.stride)


def se_channels(block: Block) -> int:
    return max(1, block.out_channels // SE_REDUCTION)


def has_projection(block: Block, in_channels: int) -> bool:
    return block.stride != 1 or in_channels != block.out_channels


@lru_cache(maxsize=8192)
def _block_layers(block: Block, inputs: int, downsample: Downsample) -> Layers:
    inner, outputs = block.inner_channels, block.out_channels
    stride, pool = (block.stride == 2 and downsample == way for way in ("stride", "pool"))
    branch = (
        Conv(inputs, inner),
        Conv(inner, inner, 3, block.group, stride, pool),
        Conv(inner, outputs, activated=False, squeezed=se_channels(block) * block.has_se),
    )
    projection = Conv(inputs, outputs, stride=block.stride == 2, activated=False)
    return Layers(branch, (projection,) * has_projection(block, inputs), True)


def network_layers(genome: Genome, spec: NetworkSpec) -> list[Layers]:
    stem = [
        Layers((Conv(layer.source.channels, STEM_CHANNELS, layer.kernel, stride=layer.stride == 2),))
        for layer in stem_layers(spec)
    ]
    widths = STEM_CHANNELS, *(block.out_channels for block in genome.blocks)
    return stem + [_block_layers(*each, spec.downsample) for each in zip(genome.blocks, widths, strict=False)]


def count_cost(genome: Genome, spec: NetworkSpec) -> Costs:
    return chain_cost(network_layers(genome, spec), spec)
