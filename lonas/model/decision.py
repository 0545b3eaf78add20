"""From logits to an answer. `model_classify` and `model_is_known` in deploy/c/header.h.jinja mirror this.

Temperature scaling is folded into the last layer, so every model and exported file gives calibrated logits.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from lonas.runs.thresholds import Thresholds

NO_THRESHOLDS = Thresholds()


class Answers(NamedTuple):
    """A row for each image, with its answer and then the likeliest others. Ties go to the earlier class."""

    labels: Tensor
    probabilities: Tensor
    known: Tensor | None
    """Whether each image is of any of the classes, if the model can say."""


def thresholds_of(classifier: nn.Module) -> Thresholds:
    return getattr(classifier, "thresholds", NO_THRESHOLDS)


def known_scores(logits: Tensor) -> Tensor:
    """The negative of the energy score (Liu et al., 2020)."""
    return logits.float().logsumexp(1)


def margins(logits: Tensor, label: int) -> Tensor:
    """By how much that class's logit leads the best of the others."""
    return logits[:, label] - logits.index_fill(1, torch.tensor(label), -torch.inf).amax(1)


def _biased(logits: Tensor, thresholds: Thresholds) -> Tensor:
    if recall := thresholds.recall:
        logits = logits.clone()
        logits[:, recall.label] -= recall.margin
    return logits


def decide(logits: Tensor, top: int = 1, thresholds: Thresholds = NO_THRESHOLDS) -> Answers:
    labels = _biased(logits, thresholds).argsort(dim=1, descending=True, stable=True)[:, :top]
    known = None if thresholds.known is None else known_scores(logits) >= thresholds.known
    return Answers(labels, logits.float().softmax(1).gather(1, labels), known)


def leeway(logits: Tensor, thresholds: Thresholds) -> Tensor:
    """How far each image's logits are from giving another answer."""
    first, second = _biased(logits, thresholds).topk(2).values.T
    if thresholds.known is None:
        return first - second
    return (first - second).minimum((known_scores(logits) - thresholds.known).abs())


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
