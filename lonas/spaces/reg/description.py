"""A Reg genome as a table and as a drawing."""

from lonas.spaces.base import Box, Description
from lonas.spaces.reg.genome import Genome
from lonas.spaces.reg.layout import block_inputs, stem_layers
from lonas.spaces.spec import NetworkSpec

CAPTION = (
    "Each block shows groups × width, above its output's channels and size. "
    "Orange blocks halve the resolution."
)


def describe(genome: Genome, spec: NetworkSpec) -> Description:
    units = [number for number, unit in enumerate(genome.units, 1) for _ in unit]
    rows, boxes = [], [Box("conv", stem_layers(spec)[-1].result, "Conv Unit", searched=False)]
    for unit, (block, source) in zip(units, block_inputs(genome, spec), strict=True):
        output = source.then(block.out_channels, block.stride)
        genes = {"group": block.group, "width": block.width, "f": block.stride, "se": block.has_se}
        rows.append({"unit": unit, **genes, "output": output})
        title = f"{block.group}×{block.width}"
        boxes.append(Box(title, output, f"Reg Unit {unit}", "SE" * block.has_se, halves=block.stride == 2))
    boxes.append(Box("linear", (spec.num_classes,), "Head", searched=False))
    return Description(rows, {"length": genome.length}, boxes, CAPTION)
