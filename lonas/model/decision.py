"""From logits to an answer. `model_classify` in deploy/c/header.h.jinja mirrors this.

Temperature scaling is folded into the last layer, so every model and exported file gives calibrated logits.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn


class Answers(NamedTuple):
    """A row for each image, with its likeliest classes first. A tie goes to the earlier class."""

    labels: Tensor
    probabilities: Tensor


def decide(logits: Tensor, top: int = 1) -> Answers:
    labels = logits.argsort(dim=1, descending=True, stable=True)[:, :top]
    return Answers(labels, logits.float().softmax(1).gather(1, labels))


def accuracy_of(logits: Tensor, labels: Tensor) -> float:
    """In percent."""
    return 100 * int((decide(logits).labels[:, 0] == labels).sum()) / len(labels)


@torch.no_grad()
def fold_temperature(network: nn.Module, temperature: float, images: Tensor) -> bool:
    """Divide the last linear layer by the temperature. Return False if that layer does not give logits."""
    heads = [each for each in network.modules() if isinstance(each, nn.Linear)][-1:]
    saved, expected = [(each, each.clone()) for head in heads for each in head.parameters()], network(images)
    for parameter, _ in saved:
        parameter.div_(temperature)
    if torch.allclose(network(images) * temperature, expected, rtol=0.01, atol=0.01):
        return True
    for parameter, before in saved:
        parameter.copy_(before)
    return False
