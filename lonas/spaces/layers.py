"""A network as plain layers, from which its features and its footprint on a device are worked out."""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

from lonas.costs.kinds import Costs
from lonas.quantities.shape import Shape
from lonas.spaces.spec import NetworkSpec


class Conv(NamedTuple):
    """Convolution, optional 2×2 pool, BN, optional activation, optional SE."""

    inputs: int
    outputs: int
    kernel: int = 1
    groups: int = 1
    stride: bool = False
    pool: bool = False
    activated: bool = True
    squeezed: int = 0
    """The hidden width of its SE, if it has one."""

    @property
    def weights(self) -> int:
        return self.inputs // self.groups * self.kernel**2 * self.outputs

    @property
    def is_depthwise(self) -> bool:
        return 1 < self.groups == self.inputs


class Layers(NamedTuple):
    """One block."""

    branch: tuple[Conv, ...]
    shortcut: tuple[Conv, ...] | None = None
    """Empty for the identity, and None for no shortcut."""
    activated_after_sum: bool = False
    swish: bool = False


class Placed(NamedTuple):
    conv: Conv
    source: Shape
    convolved: Shape
    result: Shape

    @property
    def macs(self) -> int:
        return self.conv.weights * self.convolved.pixels


class PlacedBlock(NamedTuple):
    layers: Layers
    branch: list[Placed]
    shortcut: list[Placed]


def placed(chain: Iterable[Conv], shape: Shape) -> Iterator[Placed]:
    for conv in chain:
        convolved = shape.then(conv.outputs, 1 + conv.stride)
        yield Placed(conv, shape, convolved, shape := convolved.then(conv.outputs, 1 + conv.pool))


def placed_blocks(blocks: Iterable[Layers], spec: NetworkSpec) -> Iterator[PlacedBlock]:
    shape = Shape(spec.channels, *spec.image_size)
    for layers in blocks:
        branch = list(placed(layers.branch, shape))
        yield PlacedBlock(layers, branch, list(placed(layers.shortcut or (), shape)))
        shape = branch[-1].result


@lru_cache(maxsize=2**15)
def _block_cost(layers: Layers, source: Shape) -> tuple[int, int, Shape]:
    """Its parameters, its MACs and its output."""
    params, macs, branch = 0, 0, list(placed(layers.branch, source))
    for each in (*branch, *placed(layers.shortcut or (), source)):
        conv = each.conv
        gate = 2 * conv.outputs * conv.squeezed
        params += conv.weights + 2 * conv.outputs + (gate and gate + conv.outputs + conv.squeezed)
        macs += each.macs + gate
    return params, macs, branch[-1].result


def chain_cost(blocks: Iterable[Layers], spec: NetworkSpec) -> Costs:
    """Of the blocks, a global mean and a linear layer."""
    params, macs, shape = 0, 0, Shape(spec.channels, *spec.image_size)
    for layers in blocks:
        own_params, own_macs, shape = _block_cost(layers, shape)
        params, macs = params + own_params, macs + own_macs
    head = shape.channels * spec.num_classes
    return {"params": params + head + spec.num_classes, "macs": macs + head}
