"""Weights that an int8 file holds exactly."""

import torch
from torch import Tensor, nn


def rounding_step(layer: nn.Conv2d | nn.Linear, weight: Tensor, steps: int) -> Tensor:
    """A convolution has one for each filter. `steps` is the largest number stored for a weight."""
    return (
        weight.abs().max() if isinstance(layer, nn.Linear) else weight.abs().amax((1, 2, 3), True)
    ) / steps


@torch.no_grad()
def round_weights(network: nn.Module, std: list[float], steps: int) -> None:
    """BN folds in as a factor on each filter, which keeps its numbers. Its statistics must be measured anew.

    An export divides the first layer's weights by the input's `std`.
    """
    layers = [each for each in network.modules() if isinstance(each, nn.Conv2d | nn.Linear)]
    for layer in layers:
        reads_image = layer is layers[0] and layer.weight.dim() == 4 and layer.weight.shape[1] == len(std)
        divisors = layer.weight.new_tensor(std)[:, None, None] if reads_image else 1
        step = rounding_step(layer, weight := layer.weight / divisors, steps).clamp(min=1e-30)
        layer.weight.copy_((weight / step).round_() * step * divisors)
