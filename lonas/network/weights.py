"""Where a network's first weights come from."""

import math
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from lonas.network.origin import Origin


class Examples(NamedTuple):
    """What a source may know of the data."""

    classes: list[str]
    mean: list[float]
    std: list[float]
    """With `mean`, how the network's input is normalised."""
    pixels: NDArray[np.uint8] | None = None
    """Some training images, for weights that come from a donor."""
    labels: NDArray[np.int64] | None = None


class WeightSource:
    """By default a seeded draw, which is the same on every device and leaves the global generator alone."""

    origin = Origin()

    def fill(self, network: nn.Module, seed: int, examples: Examples) -> None:
        draw_weights(network, seed)

    def donor_network(self) -> nn.Module | None:
        """The pretrained network that these weights were pruned from, as a teacher's backbone."""
        return None


@torch.no_grad()
def draw_weights(module: nn.Module, seed: int) -> None:
    """Redraw convolutions and linear layers from PyTorch's default, U(±1/√fan-in)."""
    parameters, bounds = [], []
    for layer in module.modules():
        if isinstance(layer, nn.Conv2d | nn.Linear):
            for parameter in layer.parameters():
                parameters.append(parameter)
                bounds.append(1 / math.sqrt(math.prod(layer.weight.shape[1:])))
    sizes = [parameter.numel() for parameter in parameters]
    # One draw and one copy to the device, however many layers there are.
    noise = torch.empty(sum(sizes)).uniform_(-1, 1, generator=torch.Generator().manual_seed(seed))
    for parameter, values, bound in zip(
        parameters, noise.to(parameters[0]).split(sizes), bounds, strict=True
    ):
        torch.mul(values.view(parameter.shape), bound, out=parameter)
