"""How well a classifier does on a split."""

from collections import Counter
from collections.abc import Iterable, Iterator

import torch
from torch import Tensor, nn

from lonas.data.dataset import Split
from lonas.outcome import Evaluation
from lonas.progress import report_progress

BATCH_SIZE = {"cpu": 64, "cuda": 512}


def probabilities(classifier: nn.Module, chunks: Iterable[Tensor], device: torch.device) -> Iterator[Tensor]:
    """Yield class probabilities for chunks of uint8 images, in float32 whatever trained the weights."""
    classifier.to(device, memory_format=torch.channels_last).eval()  # type: ignore[call-overload]
    for chunk in chunks:
        for images in chunk.split(BATCH_SIZE[device.type]):
            with torch.no_grad():
                logits = classifier((images.to(device) / 255).contiguous(memory_format=torch.channels_last))
            yield logits.softmax(1).cpu()


def predicted_labels(classifier: nn.Module, split: Split, device: torch.device) -> Tensor:
    labels: list[int] = []
    for batch in probabilities(classifier, split.chunks(), device):
        labels += batch.argmax(1).tolist()
        report_progress("Evaluate", len(labels), len(split))
    return torch.tensor(labels)


def tally(classes: list[str], truth: Tensor, predicted: Tensor) -> Evaluation:
    counts = Counter(zip(truth.tolist(), predicted.tolist(), strict=True))
    return Evaluation(classes=classes, confusion=[(*pair, count) for pair, count in sorted(counts.items())])
