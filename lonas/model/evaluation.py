"""How well a classifier does on a split."""

from collections import Counter
from collections.abc import Iterable, Iterator

import torch
from torch import Tensor, nn
from torch.nn import functional

from lonas.data.augment import normalise, shrink
from lonas.data.dataset import ImageData, Split
from lonas.progress import report_progress
from lonas.runs.summary import Evaluation


def images_at_once(size: tuple[int, ...], device: torch.device) -> int:
    """Fewer of larger images, so that memory does not grow with their size."""
    images, side = (64, 64) if device.type == "cpu" else (512, 32)
    return max(1, min(images, images * side**2 // (size[0] * size[1])))


def _batches(chunks: Iterable[Tensor], device: torch.device) -> Iterator[Tensor]:
    for chunk in chunks:
        for images in chunk.split(images_at_once(chunk.shape[2:], device)):
            yield images.to(device).contiguous(memory_format=torch.channels_last)


def probabilities(classifier: nn.Module, chunks: Iterable[Tensor], device: torch.device) -> Iterator[Tensor]:
    """Yield class probabilities for chunks of uint8 images, in float32 whatever trained the weights."""
    classifier.to(device, memory_format=torch.channels_last).eval()  # type: ignore[call-overload]
    for images in _batches(chunks, device):
        with torch.no_grad():
            logits = classifier(images / 255)
        yield logits.softmax(1).cpu()


def predicted_labels(classifier: nn.Module, split: Split, device: torch.device) -> Tensor:
    labels: list[int] = []
    for batch in probabilities(classifier, split.chunks(), device):
        labels += batch.argmax(1).tolist()
        report_progress("Evaluate", len(labels), len(split))
    return torch.tensor(labels)


@torch.no_grad()
def loss_and_accuracy(
    network: nn.Module, split: Split, data: ImageData, size: tuple[int, int], device: torch.device
) -> tuple[float, float]:
    """Of a network in training, on images shrunk to `size`: BN's statistics suit no other."""
    totals, done = torch.zeros(2, device=device), 0
    for images in _batches(split.chunks(), device):
        logits = network(shrink(normalise(images, data.mean, data.std), size))
        labels = split.labels[done : (done := done + len(images))].to(device)
        summed = functional.cross_entropy(logits, labels, reduction="sum")
        totals += torch.stack([summed, 100 * (logits.argmax(1) == labels).float().sum()])
    loss, accuracy = (totals / len(split)).tolist()
    return loss, accuracy


def tally(classes: list[str], split: Split, predicted: Tensor) -> Evaluation:
    counts = Counter(zip(split.labels.tolist(), predicted.tolist(), strict=True))
    confusion = [(*pair, count) for pair, count in sorted(counts.items())]
    return Evaluation(classes=classes, confusion=confusion, independence=split.independent / len(split))


def measured(classifier: nn.Module, classes: list[str], split: Split, device: torch.device) -> Evaluation:
    return tally(classes, split, predicted_labels(classifier, split, device))
