"""How well a classifier does on a split."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Iterator

import numpy as np
import torch
from torch import Tensor, nn

from lonas.data.augment.camera import Faults, with_faults
from lonas.data.augment.transforms import normalise, shrink
from lonas.data.dataset import ImageData, Split
from lonas.model.decision import accuracy_of, decide, thresholds_of
from lonas.runs.evaluation import Evaluation
from lonas.runs.thresholds import Thresholds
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


def faulty_chunks(split: Split, faults: Faults) -> Iterator[Tensor]:
    """The same noise every time."""
    generator = torch.Generator().manual_seed(0)
    for images in _batches(split.chunks(), torch.device("cpu")):
        yield (255 * with_faults(images / 255, faults, generator)).round_().byte()


def all_logits(classifier: nn.Module, chunks: Iterable[Tensor], images: int, device: torch.device) -> Tensor:
    parts, done = [], 0
    for logits in logits_in_batches(classifier, chunks, device):
        parts.append(logits)
        report_progress("Evaluate", done := done + len(logits), images)
    return torch.cat(parts)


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


def tally(classes: list[str], split: Split, logits: Tensor, thresholds: Thresholds) -> Evaluation:
    answers, recall = decide(logits, 1, thresholds), thresholds.recall
    counts = Counter(zip(split.labels.tolist(), answers.labels[:, 0].tolist(), strict=True))
    confusion = [(*pair, count) for pair, count in sorted(counts.items())]
    # Built-in data has no keys, and is known by its labels' order.
    images = split.labels.numpy() if split.hashes is None else np.sort(split.hashes["key"])
    return Evaluation(
        classes=classes,
        confusion=confusion,
        independence=split.independent / len(split),
        test_set=hashlib.sha256(images.tobytes()).hexdigest()[:16],
        rejected=None if answers.known is None else int((~answers.known).sum()),
        recall_target=recall and (recall.label, recall.target),
    )


def measured(classifier: nn.Module, classes: list[str], split: Split, device: torch.device) -> Evaluation:
    logits = all_logits(classifier, split.chunks(), len(split), device)
    return tally(classes, split, logits, thresholds_of(classifier))
