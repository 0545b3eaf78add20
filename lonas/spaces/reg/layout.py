"""The shapes of a genome's network and what it costs, without building it."""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from lonas.costs.kinds import Costs
from lonas.quantities.shape import Shape
from lonas.spaces.layers import Conv, Layers
from lonas.spaces.reg.genome import Block, Genome
from lonas.spaces.spec import Downsample, NetworkSpec

STEM_CHANNELS = 64
LARGEST_BODY_SIDE = 32
SE_REDUCTION = 16


class _Count(NamedTuple):
    params: int
    macs: int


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


def _conv_bn(fan_in: int, result: Shape) -> _Count:
    return _Count((fan_in + 2) * result.channels, fan_in * result.channels * result.pixels)


def _linear(inputs: int, outputs: int) -> _Count:
    return _Count((inputs + 1) * outputs, inputs * outputs)


def _total(parts: list[_Count]) -> _Count:
    return _Count(*map(sum, zip(*parts, strict=True)))


@lru_cache(maxsize=8192)
def _block_cost(block: Block, source: Shape, downsample: Downsample) -> _Count:
    inner, result = block.inner_channels, source.then(block.out_channels, block.stride)
    parts = [
        _conv_bn(source.channels, source.then(inner, 1)),
        _conv_bn(9 * block.width, source.then(inner, block.stride if downsample == "stride" else 1)),
        _conv_bn(inner, result),
    ]
    if block.has_se:
        parts += [_linear(result.channels, se_channels(block)), _linear(se_channels(block), result.channels)]
    if has_projection(block, source.channels):
        parts.append(_conv_bn(source.channels, result))
    return _total(parts)


def count_cost(genome: Genome, spec: NetworkSpec) -> Costs:
    """Count parameters, and the multiply-adds of convolutions and linear layers for one image."""
    stem = [_conv_bn(layer.source.channels * layer.kernel**2, layer.result) for layer in stem_layers(spec)]
    body = [_block_cost(block, shape, spec.downsample) for block, shape in block_inputs(genome, spec)]
    return _total([*stem, *body, _linear(genome.units[-1][-1].out_channels, spec.num_classes)])._asdict()


def network_layers(genome: Genome, spec: NetworkSpec) -> list[Layers]:
    blocks = [
        Layers((Conv(layer.source.channels, STEM_CHANNELS, layer.kernel, stride=layer.stride == 2),))
        for layer in stem_layers(spec)
    ]
    for block, source in block_inputs(genome, spec):
        inner, outputs = block.inner_channels, block.out_channels
        stride, pool = (block.stride == 2 and spec.downsample == way for way in ("stride", "pool"))
        branch = (
            Conv(source.channels, inner),
            Conv(inner, inner, 3, block.group, stride, pool),
            Conv(inner, outputs, activated=False, squeezed=se_channels(block) * block.has_se),
        )
        projection = Conv(source.channels, outputs, stride=block.stride == 2, activated=False)
        blocks.append(Layers(branch, (projection,) * has_projection(block, source.channels), True))
    return blocks
