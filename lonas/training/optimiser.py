"""How a recipe turns gradients into new weights."""

from typing import Any

import torch
from torch import Tensor, nn

from lonas.training.muon import Muon
from lonas.training.recipe import Recipe


def _orthogonalised_weights(network: nn.Module) -> list[Tensor]:
    """A convolution without a bias is taken to have BN after it, which makes its weight's norm irrelevant."""
    return [each.weight for each in network.modules() if isinstance(each, nn.Conv2d) and each.bias is None]


class Optimiser:
    """Nesterov SGD, and Muon for the convolutions if the recipe has it."""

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
        groups: list[dict[str, Any]] = [
            {"params": [each for each in plain if each.dim() > 1], "weight_decay": recipe.weight_decay},
            {"params": [each for each in vectors if each not in of_norms]},
            {"params": [each for each in vectors if each in of_norms], "boost": recipe.norm_boost},
        ]
        self._sgd = torch.optim.SGD(groups, momentum=recipe.momentum, nesterov=True, foreach=True)
        momenta = self._muon.momenta | {each: torch.zeros_like(each) for each in plain}
        for parameter in plain:
            self._sgd.state[parameter]["momentum_buffer"] = momenta[parameter]
        self.momenta = {name: momenta[each] for name, each in network.named_parameters()}

    def step(self, step: int, steps: int) -> None:
        for group in self._sgd.param_groups:
            group["lr"] = self._recipe.learning_rate_at(step, steps) * group.get("boost", 1)
        self._sgd.step()
        self._muon.step(self._recipe.muon_rate_at(step, steps))
