"""The shapes of a genome's network and what it costs, without building it."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal, NamedTuple

from lonas.budget import Cost, format_count
from lonas.errors import LonasError
from lonas.space.genome import Block, Genome

STEM_CHANNELS = 64
LARGEST_BODY_SIDE = 32
SE_REDUCTION = 16
BUILD_LIMIT = Cost(params=200_000_000, macs=100_000_000_000)

Downsample = Literal["stride", "pool"]


@dataclass(frozen=True, slots=True)
class NetworkSpec:
    """Everything besides the genome that shapes a network."""

    channels: int = 3
    image_size: tuple[int, int] = (32, 32)
    num_classes: int = 10
    downsample: Downsample = "stride"

    def __post_init__(self) -> None:
        if min(self.channels, self.num_classes, *self.image_size) < 1:
            raise LonasError("Channels, classes and image size must all be 1 or more.")
        if self.downsample not in ("stride", "pool"):
            raise LonasError(f"downsample must be 'stride' or 'pool', not '{self.downsample}'.")


class Shape(NamedTuple):
    channels: int
    height: int
    width: int

    @property
    def pixels(self) -> int:
        return self.height * self.width

    def then(self, channels: int, stride: int) -> "Shape":
        return Shape(channels, -(-self.height // stride), -(-self.width // stride))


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


def _conv_bn(fan_in: int, result: Shape) -> Cost:
    return Cost((fan_in + 2) * result.channels, fan_in * result.channels * result.pixels)


def _linear(inputs: int, outputs: int) -> Cost:
    return Cost((inputs + 1) * outputs, inputs * outputs)


def _total(parts: list[Cost]) -> Cost:
    return Cost(*map(sum, zip(*parts, strict=True)))


@lru_cache(maxsize=8192)
def _block_cost(block: Block, source: Shape, downsample: Downsample) -> Cost:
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


def count_cost(genome: Genome, spec: NetworkSpec) -> Cost:
    """Count parameters, and the multiply-adds of convolutions and linear layers for one image."""
    stem = [_conv_bn(layer.source.channels * layer.kernel**2, layer.result) for layer in stem_layers(spec)]
    body = [_block_cost(block, shape, spec.downsample) for block, shape in block_inputs(genome, spec)]
    return _total([*stem, *body, _linear(genome.units[-1][-1].out_channels, spec.num_classes)])


def buildable_cost(genome: Genome, spec: NetworkSpec) -> Cost:
    """Return the genome's cost, or refuse a genome past the build limit."""
    cost = count_cost(genome, spec)
    for amount, limit, what in zip(cost, BUILD_LIMIT, ("parameters", "MACs"), strict=True):
        if amount > limit:
            raise LonasError(
                f"The genome is too large to build: {format_count(amount)} {what}, "
                f"and the limit is {format_count(limit)}."
            )
    return cost
