"""BatchNorm's statistics, measured afresh. Its running averages lag behind weights that change quickly."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from lonas.runtime.hardware import in_fast_precision

# About as many as a running average at the usual momentum spans.
STATISTICS_BATCHES = 16


@torch.no_grad()
def refresh_statistics(network: nn.Module, batches: Iterable[Tensor], device: torch.device) -> None:
    """Leaves the network in evaluation mode. Unlike in PyTorch's `update_bn`, dropout is off meanwhile."""
    momenta = {each: each.momentum for each in network.eval().modules() if isinstance(each, _BatchNorm)}
    # Inside any outer autocast, even a disabled one, its copies of the weights outlive changes to them.
    torch.clear_autocast_cache()
    for norm in momenta:
        norm.train().reset_running_stats()
    for number, images in enumerate(batches if momenta else (), 1):
        for norm in momenta:
            norm.momentum = 1 / number
        with in_fast_precision(device):
            network(images)
    for norm, momentum in momenta.items():
        norm.eval().momentum = momentum
