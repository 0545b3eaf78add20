"""A network in training that also predicts a teacher's feature maps from its own last map."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from lonas.network.layers import GlobalMean
from lonas.network.regression import ridge, rows_of
from lonas.network.weights import draw_weights

# Beside the cross-entropy's one.
IMITATION_WEIGHT = 4.0
PROJECTION_PENALTY = 0.1


def can_imitate(network: nn.Module) -> bool:
    """Those of other spaces learn from the teacher's class probabilities alone."""
    return hasattr(network, "last_map")


class Student(nn.Module):
    """The projection is no part of the saved model."""

    def __init__(self, network: Any, features: int, seed: int) -> None:
        super().__init__()
        self.network, self.mean = network, GlobalMean()
        self.projection = nn.Linear(network.head.in_features, features, device=network.head.weight.device)
        draw_weights(self.projection, seed)

    @torch.no_grad()
    def fit_projection(self, last: Tensor, maps: Tensor) -> None:
        """For inherited weights, which the gradients from a drawn projection would harm."""
        weight, bias = ridge(rows_of(last), rows_of(maps), PROJECTION_PENALTY)
        self.projection.weight.copy_(weight), self.projection.bias.copy_(bias)

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        last = self.network.last_map(images)
        return self.network.head(self.mean(last)), self.projection(last.movedim(1, 3)).movedim(3, 1)


def imitation_loss(guessed: Tensor, maps: Tensor) -> Tensor:
    """By angle, since a squared error diverges at the rates that suit the cross-entropy."""
    wanted = functional.adaptive_avg_pool2d(maps, (guessed.shape[2], guessed.shape[3]))
    return IMITATION_WEIGHT * (1 - functional.cosine_similarity(guessed.float(), wanted).mean())
