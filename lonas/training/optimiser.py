"""How a recipe turns gradients into new weights."""

from typing import Any

import torch
from torch import Tensor, nn

from lonas.training.muon import Muon
from lonas.training.recipe import Recipe


def _orthogonalised_weights(network: nn.Module, recipe: Recipe) -> list[Any]:
    if not recipe.muon_rate:
        return []
    convolutions = [layer for layer in network.modules() if isinstance(layer, nn.Conv2d)]
    return [
        layer.weight
        for layer in convolutions[0 if recipe.muon_first else 1 :]
        if (layer.weight.shape[1] > 1 or recipe.muon_depthwise) and layer.bias is None
    ]


class Optimiser:
    """Nesterov SGD, and Muon for the convolutions if the recipe has it."""

    def __init__(self, network: nn.Module, recipe: Recipe) -> None:
        self._recipe = recipe
        self._muon = Muon(_orthogonalised_weights(network, recipe), recipe.muon_momentum)
        plain = {name: each for name, each in network.named_parameters() if each not in self._muon.momenta}
        groups: list[dict[str, Any]] = [
            {"params": [each for each in plain.values() if each.dim() > 1], "boost": 1.0},
            {
                "params": [each for n, each in plain.items() if each.dim() == 1 and not n.endswith("bias")],
                "weight_decay": 0.0,
                "boost": recipe.scale_boost,
            },
            {
                "params": [each for n, each in plain.items() if each.dim() == 1 and n.endswith("bias")],
                "weight_decay": 0.0,
                "boost": recipe.bias_boost,
            },
        ]
        self._sgd = torch.optim.SGD(
            groups, momentum=recipe.momentum, weight_decay=recipe.weight_decay, nesterov=True, foreach=True
        )
        momenta = self._muon.momenta | {each: torch.zeros_like(each) for each in plain.values()}
        for parameter in plain.values():
            self._sgd.state[parameter]["momentum_buffer"] = momenta[parameter]
        self.momenta: dict[str, Tensor] = {name: momenta[each] for name, each in network.named_parameters()}

    def step(self, step: int, steps: int) -> None:
        rate = self._recipe.learning_rate_at(step, steps)
        for group in self._sgd.param_groups:
            group["lr"] = rate * group["boost"]
        self._sgd.step()
        self._muon.step(rate / self._recipe.learning_rate * self._recipe.muon_rate / steps**0.5)
