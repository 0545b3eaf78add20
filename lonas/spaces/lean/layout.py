"""The layers of each lean block. Both the costs and the network are made from these."""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from lonas.costs import Costs
from lonas.spaces.lean.genome import Block, Blocks
from lonas.spaces.spec import NetworkSpec, Shape

SE_REDUCTION = 4


class Conv(NamedTuple):
    """Convolution, optional 2×2 max-pool, BN, optional ReLU, optional SE."""

    inputs: int
    outputs: int
    kernel: int = 1
    groups: int = 1
    stride: bool = False
    pool: bool = False
    relu: bool = True
    se: bool = False

    @property
    def squeezed(self) -> int:
        return max(1, self.outputs // SE_REDUCTION)


class Layers(NamedTuple):
    branch: tuple[Conv, ...]
    shortcut: tuple[Conv, ...] | None = None
    """Empty for the identity, and None for no shortcut."""
    relu_after_sum: bool = False


def layers_of(block: Block, inputs: int) -> Layers:
    width, se, keeps_shape = block.width, block.se, inputs == block.width and not block.halvings

    def spatial(source: int, outputs: int, groups: int = 1, se: bool = False) -> Conv:
        return Conv(source, outputs, block.kernel, groups, block.stride, block.pool, se=se)

    shortcut = () if keeps_shape else (Conv(inputs, width, stride=block.stride, pool=block.pool, relu=False),)
    match block.kind:
        case "conv":
            return Layers((spatial(inputs, width, se=se),))
        case "res":
            return Layers((spatial(inputs, width, se=se),), shortcut)
        case "basic":
            return Layers(
                (spatial(inputs, width), Conv(width, width, block.kernel, relu=False, se=se)), shortcut, True
            )
        case "sep":
            return Layers((spatial(inputs, inputs, inputs, se), Conv(inputs, width)))
        case "inv":
            wide = inputs * block.expansion
            expand = [Conv(inputs, wide)] if block.expansion > 1 else []
            branch = (*expand, spatial(wide, wide, wide, se), Conv(wide, width, relu=False))
            return Layers(branch, () if keeps_shape else None)
    inner = width // 2
    branch = (Conv(inputs, inner), spatial(inner, inner, block.groups), Conv(inner, width, relu=False, se=se))
    return Layers(branch, shortcut, True)


def block_shapes(blocks: Blocks, spec: NetworkSpec) -> Iterator[tuple[Block, Shape, Shape]]:
    """Yield each block with its input and output."""
    shape = Shape(spec.channels, *spec.image_size)
    for block in blocks:
        yield block, shape, (shape := shape.then(block.width, 2**block.halvings))


@lru_cache(maxsize=2**15)
def _block_cost(block: Block, source: Shape) -> tuple[int, int]:
    layers, params, macs = layers_of(block, source.channels), 0, 0
    for chain in (layers.branch, layers.shortcut or ()):
        shape = source
        for conv in chain:
            weights = conv.inputs // conv.groups * conv.kernel**2 * conv.outputs
            shape = shape.then(conv.outputs, 1 + conv.stride)
            gate = 2 * conv.outputs * conv.squeezed * conv.se
            params += weights + 2 * conv.outputs + gate + (conv.outputs + conv.squeezed) * conv.se
            macs += weights * shape.pixels + gate
            shape = shape.then(conv.outputs, 1 + conv.pool)
    return params, macs


def count_cost(blocks: Blocks, spec: NetworkSpec) -> Costs:
    params, macs = zip(
        *(_block_cost(block, source) for block, source, _ in block_shapes(blocks, spec)), strict=True
    )
    head = blocks[-1].width * spec.num_classes
    return {"params": sum(params) + head + spec.num_classes, "macs": sum(macs) + head}
