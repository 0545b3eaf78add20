"""Networks that people designed, as lean genomes for 32-pixel images."""

import re
from dataclasses import replace

from lonas.spaces.lean.genome import Block, Blocks, parse_blocks
from lonas.spaces.spec import NetworkSpec

LARGEST_SIDE = 48
_DESIGNS = {
    # MLPerf Tiny's (Banbury et al., 2021).
    "resnet8": "conv16_basic16_basic32-stride_basic64-stride",
    # He et al., 2016, with projections on the shortcuts that halve.
    "resnet20": "conv16_basic16_basic16_basic16"
    "_basic32-stride_basic32_basic32_basic64-stride_basic64_basic64",
    # Sandler et al., 2018, at half width, with the usual strides for CIFAR, and ReLU for ReLU6.
    "mobilenetv2": "conv16_inv8_inv16-x6_inv16-x6_inv16-x6-stride_inv16-x6_inv16-x6"
    "_inv32-x6-stride_inv32-x6_inv32-x6_inv32-x6_inv48-x6_inv48-x6_inv48-x6"
    "_inv80-x6-stride_inv80-x6_inv80-x6_inv160-x6_conv1280-k1",
    "plain-cnn": "conv16-pool_conv32_conv32-pool_conv64_conv80",
    "residual-cnn": "conv32-pool_res32_res32_conv48-pool_res48_res48_conv64-k1",
}
NAMES = tuple(_DESIGNS)


def design_name(text: str) -> str | None:
    """Letter case and separators make no difference."""
    plain = re.sub(r"[-_ ]", "", text.lower())
    return next((name for name in NAMES if name.replace("-", "") == plain), None)


def design(name: str, spec: NetworkSpec) -> Blocks:
    """A larger image is first brought down to about 32 pixels, by a stride and by narrow convolutions."""
    first, *rest = parse_blocks(_DESIGNS[name])
    halvings = 0
    while max(spec.image_size) > LARGEST_SIDE * 2**halvings:
        halvings += 1
    before = [Block("conv", first.width // 2, stride=True)] * (halvings - 1)
    return (*before, replace(first, stride=halvings > 0), *rest)
