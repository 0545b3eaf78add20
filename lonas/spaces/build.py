"""The network of a genome of any space."""

from typing import TYPE_CHECKING

import torch
from torch import nn

from lonas.spaces.registry import space_of, space_type_of
from lonas.spaces.rules import rules_of
from lonas.spaces.spec import Downsample, NetworkSpec

if TYPE_CHECKING:
    from lonas.spaces.reg.genome import Genome


def _built(text: str, spec: NetworkSpec) -> nn.Module:
    space = space_of(text, spec)
    genome = space.parse(text)
    space.cost(genome)
    return space.network(genome)


def network_of(genome: str, spec: NetworkSpec) -> nn.Module:
    """The same weights every time, also in layers that `draw_weights` does not know."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        return _built(genome, spec)


def build_network(
    genome: "Genome | str",
    num_classes: int = 10,
    *,
    channels: int = 3,
    image_size: int | tuple[int, int] = 32,
    downsample: Downsample = "stride",
) -> nn.Module:
    """Build the network of a genome of any space, with PyTorch's default initialisation.

    A Reg network takes images of any size: `image_size` only decides whether its Conv Unit downsamples.
    """
    height, width = (image_size, image_size) if isinstance(image_size, int) else image_size
    spec = NetworkSpec(channels, (height, width), num_classes, downsample)
    if downsample != NetworkSpec().downsample:
        rules_of(space_type_of(str(genome)), {"downsample": downsample})
    return _built(str(genome), spec)
