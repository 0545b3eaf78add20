"""The layers of each lean block. Both the costs and the network are made from these."""

from collections.abc import Iterator
from functools import lru_cache

from lonas.costs.kinds import Costs
from lonas.quantities.shape import Shape
from lonas.spaces.layers import Conv, Layers, chain_cost
from lonas.spaces.lean.genome import Block, Blocks, swishes
from lonas.spaces.spec import NetworkSpec

SE_REDUCTION = 4


@lru_cache(maxsize=2**15)
def layers_of(block: Block, inputs: int) -> Layers:
    width, keeps_shape = block.width, inputs == block.width and not block.halvings

    def spatial(source: int, outputs: int, groups: int = 1) -> Conv:
        return Conv(source, outputs, block.kernel, groups, block.stride, block.pool)

    def gated(conv: Conv) -> Conv:
        return conv._replace(squeezed=max(1, conv.outputs // SE_REDUCTION)) if block.se else conv

    projection = Conv(inputs, width, stride=block.stride, pool=block.pool, activated=False)
    shortcut = () if keeps_shape else (projection,)
    match block.kind:
        case "conv":
            return Layers((gated(spatial(inputs, width)),))
        case "res":
            return Layers((gated(spatial(inputs, width)),), shortcut)
        case "basic":
            second = Conv(width, width, block.kernel, activated=False)
            return Layers((spatial(inputs, width), gated(second)), shortcut, True)
        case "sep":
            return Layers((gated(spatial(inputs, inputs, inputs)), Conv(inputs, width)))
        case "inv":
            wide = inputs * block.expansion
            expand = [Conv(inputs, wide)] if block.expansion > 1 else []
            branch = (*expand, gated(spatial(wide, wide, wide)), Conv(wide, width, activated=False))
            return Layers(branch, () if keeps_shape else None)
    inner = width // 2
    last = Conv(inner, width, activated=False)
    return Layers((Conv(inputs, inner), spatial(inner, inner, block.groups), gated(last)), shortcut, True)


def network_layers(blocks: Blocks, spec: NetworkSpec) -> list[Layers]:
    widths = (spec.channels, *(block.width for block in blocks))
    return [
        layers_of(block, inputs)._replace(swish=swish)
        for block, inputs, swish in zip(blocks, widths, swishes(blocks), strict=False)
    ]


def block_shapes(blocks: Blocks, spec: NetworkSpec) -> Iterator[tuple[Block, Shape, Shape]]:
    """Yield each block with its input and output."""
    shape = Shape(spec.channels, *spec.image_size)
    for block in blocks:
        yield block, shape, (shape := shape.then(block.width, 2**block.halvings))


def count_cost(blocks: Blocks, spec: NetworkSpec) -> Costs:
    return chain_cost(map(layers_of, blocks, (spec.channels, *(block.width for block in blocks))), spec)
