"""The network of a pretrained genome."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import torch
from torch import nn

from lonas.network.channels import MOST_ENLARGING, scalable_channels
from lonas.spaces.chain import ChainNetwork

Pair = tuple[nn.Conv2d, nn.BatchNorm2d]


class PrunedNetwork(ChainNetwork):
    def pairs(self) -> Iterator[list[Pair]]:
        """Each block's convolutions, with their BN."""
        for block in self.blocks:
            layers: list[Any] = list(block.get_submodule("branch").children())
            yield [pair for pair in pairwise(layers) if isinstance(pair[0], nn.Conv2d)]

    @torch.no_grad()
    def level_scales(self) -> None:
        """Bring BN's scales near 1 and each filter's norm to 1, as the recipes' rates expect."""
        for channels in scalable_channels(self):
            sizes = torch.stack([norm.weight for norm in channels.makers]).norm(dim=0)
            channels.multiply(1 / sizes.clamp(min=sizes.median().item() / MOST_ENLARGING + 1e-12))
        for conv, norm in (pair for pairs in self.pairs() for pair in pairs):
            assert norm.running_mean is not None and norm.running_var is not None
            lengths = conv.weight.flatten(1).norm(dim=1).clamp(min=1e-12)
            conv.weight.div_(lengths[:, None, None, None])
            norm.running_mean.div_(lengths)
            norm.running_var.add_(norm.eps).div_(lengths**2).sub_(norm.eps).clamp_(min=0)
