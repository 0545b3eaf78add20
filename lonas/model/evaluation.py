"""How well a classifier does on a split."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Iterator

import numpy as np
import torch
from torch import Tensor, nn

from lonas.data.augment.transforms import normalise, shrink
from lonas.data.dataset import ImageData, Split
from lonas.model.decision import accuracy_of, decide
from lonas.runs.summary import Evaluation
from lonas.runtime.progress import report_progress


def images_at_once(size: tuple[int, ...], device: torch.device) -> int:
    """Fewer of larger images, so that memory does not grow with their size."""
    images, side = (64, 64) if device.type == "cpu" else (512, 32)
    return max(1, min(images, images * side**2 // (size[0] * size[1])))


def _batches(chunks: Iterable[Tensor], device: torch.device) -> Iterator[Tensor]:
    for chunk in chunks:
        for images in chunk.split(images_at_once(chunk.shape[2:], device)):
            yield images.to(device).contiguous(memory_format=torch.channels_last)


def logits_in_batches(
    classifier: nn.Module, chunks: Iterable[Tensor], device: torch.device
) -> Iterator[Tensor]:
    """For chunks of uint8 images, in float32 whatever trained the weights."""
    classifier.to(device, memory_format=torch.channels_last).eval()  # type: ignore[call-overload]
    for images in _batches(chunks, device):
        with torch.no_grad():
            logits = classifier(images / 255)
        yield logits.cpu()


def predictions(
    classifier: nn.Module, split: Split, device: torch.device, temperature: float = 1
) -> tuple[Tensor, Tensor, Tensor]:
    """Each image's label, its probability, and that before the logits were divided by `temperature`."""
    parts, done = [], 0
    for logits in logits_in_batches(classifier, split.chunks(), device):
        parts.append((*decide(logits), decide(logits * temperature).probabilities))
        report_progress("Evaluate", done := done + len(logits), len(split))
    labels, confidences, uncalibrated = (torch.cat(each)[:, 0] for each in zip(*parts, strict=True))
    return labels, confidences, uncalibrated


def calibration_error(confidences: Tensor, is_right: Tensor) -> float:
    """In points: the mean gap between probability and accuracy, in ten groups of like probability."""
    gaps = (confidences - is_right.float())[confidences.argsort()]
    return 100 * sum(abs(group.sum().item()) for group in gaps.tensor_split(10)) / len(gaps)


@torch.no_grad()
def logits_of(
    network: nn.Module, split: Split, data: ImageData, size: tuple[int, int], device: torch.device
) -> Tensor:
    """Of a network in training, on images shrunk to `size`: BN's statistics suit no other."""
    batches = (
        shrink(normalise(each, data.mean, data.std), size) for each in _batches(split.chunks(), device)
    )
    return torch.cat(list(map(network, batches))).cpu()


def loss_and_accuracy(
    network: nn.Module, split: Split, data: ImageData, size: tuple[int, int], device: torch.device
) -> tuple[float, float]:
    logits = logits_of(network, split, data, size, device)
    return nn.functional.cross_entropy(logits, split.labels).item(), accuracy_of(logits, split.labels)


def tally(classes: list[str], split: Split, predicted: Tensor) -> Evaluation:
    counts = Counter(zip(split.labels.tolist(), predicted.tolist(), strict=True))
    confusion = [(*pair, count) for pair, count in sorted(counts.items())]
    # Built-in data has no keys, and is known by its labels' order.
    images = split.labels.numpy() if split.hashes is None else np.sort(split.hashes["key"])
    return Evaluation(
        classes=classes,
        confusion=confusion,
        independence=split.independent / len(split),
        test_set=hashlib.sha256(images.tobytes()).hexdigest()[:16],
    )


def measured(classifier: nn.Module, classes: list[str], split: Split, device: torch.device) -> Evaluation:
    return tally(classes, split, predictions(classifier, split, device)[0])
