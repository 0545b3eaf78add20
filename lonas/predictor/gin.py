"""The graph encoder: three GIN layers (Xu et al., 2019), as dense batched products."""

from collections.abc import Callable
from typing import TypeVar

import torch
from torch import Tensor, nn

WIDTH = 32
LAYERS = 3
WEIGHT_DECAY = 1e-4
Built = TypeVar("Built")


class Encoder(nn.Module):
    """Thrice: add the predecessors' vectors, linear, ReLU, linear, ReLU, BN. Then the mean over nodes."""

    def __init__(self, node_features: int) -> None:
        super().__init__()
        self.layers = nn.ModuleList(
            nn.Sequential(
                nn.Linear(inputs, WIDTH),
                nn.ReLU(inplace=True),
                nn.Linear(WIDTH, WIDTH),
                nn.ReLU(inplace=True),
                nn.BatchNorm1d(WIDTH),
            )
            for inputs in (node_features, *[WIDTH] * (LAYERS - 1))
        )

    def forward(self, features: Tensor, edges: Tensor) -> Tensor:
        present = features.any(2).bool()
        real = None if present.all() else present.flatten().nonzero().flatten()
        nodes, incoming = features.float(), edges.transpose(1, 2).float()
        for layer in self.layers:
            summed = torch.baddbmm(nodes, incoming, nodes).flatten(0, 1)
            if real is None:
                flat = layer(summed)
            else:  # Padding must not enter BN's statistics.
                flat = summed.new_zeros(len(summed), WIDTH).index_copy(
                    0, real, layer(summed.index_select(0, real))
                )
            nodes = flat.view(len(features), -1, WIDTH)
        return nodes.sum(1) / present.sum(1, keepdim=True)


def seeded(build: Callable[[], Built], seed: int) -> Built:
    """Build modules from a seed, leaving the caller's generator alone."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        return build()
