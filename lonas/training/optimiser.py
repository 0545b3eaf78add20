"""How a recipe turns gradients into new weights."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from lonas.network.layers import PositiveNorm
from lonas.settings.recipe import Recipe
from lonas.training.muon import Muon


class _Group(NamedTuple):
    weights: list[Tensor]
    weight_decay: float = 0.0
    boost: float = 1.0


def _orthogonalised_weights(network: nn.Module) -> list[Tensor]:
    """A convolution without a bias is taken to have BN after it, which makes its weight's norm irrelevant."""
    return [each.weight for each in network.modules() if isinstance(each, nn.Conv2d) and each.bias is None]


class Optimiser:
    """Nesterov SGD, and Muon for the convolutions if the recipe has it.

    Its rates are tensors on the device, so a recorded `step` follows the schedule. torch.optim.SGD reads such
    a rate back to the host, which a CUDA graph cannot do.
    """

    def __init__(self, network: nn.Module, recipe: Recipe) -> None:
        self._recipe = recipe
        self._muon = Muon(_orthogonalised_weights(network) if recipe.muon_rate else [], recipe.muon_momentum)
        plain = [each for each in network.parameters() if each not in self._muon.momenta]
        of_norms = {
            each
            for layer in network.modules()
            if isinstance(layer, nn.BatchNorm2d)
            for each in layer.parameters()
        }
        vectors = [each for each in plain if each.dim() <= 1]
        self._groups = [
            _Group([each for each in plain if each.dim() > 1], weight_decay=recipe.weight_decay),
            _Group([each for each in vectors if each not in of_norms]),
            _Group([each for each in vectors if each in of_norms], boost=recipe.norm_boost),
        ]
        self._momenta = self._muon.momenta | {each: torch.zeros_like(each) for each in plain}
        self.momenta = {name: self._momenta[each] for name, each in network.named_parameters()}
        self._positive: list[Tensor] = [
            each.weight for each in network.modules() if isinstance(each, PositiveNorm)
        ]
        self._rate, self._muon_rate = (next(network.parameters()).new_zeros(()) for _ in range(2))

    def set_rates(self, step: int, steps: int) -> None:
        self._rate.fill_(self._recipe.learning_rate_at(step, steps))
        self._muon_rate.fill_(self._recipe.muon_rate_at(step, steps))

    @torch.no_grad()
    def step(self) -> None:
        for group in self._groups:
            if not (weights := [each for each in group.weights if each.grad is not None]):
                continue
            gradients = [each.grad for each in weights if each.grad is not None]
            momenta = [self._momenta[each] for each in weights]
            updates = torch._foreach_add(gradients, weights, alpha=group.weight_decay)
            torch._foreach_mul_(momenta, self._recipe.momentum)
            torch._foreach_add_(momenta, updates)
            torch._foreach_add_(updates, momenta, alpha=self._recipe.momentum)
            torch._foreach_mul_(updates, self._rate)
            torch._foreach_sub_(weights, updates, alpha=group.boost)
        if self._positive:
            torch._foreach_clamp_min_(self._positive, 0)
        self._muon.step(self._muon_rate)
