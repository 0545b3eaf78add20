"""Sets thresholds on held-out images, each seen as it is and through a mildly faulty camera."""

import math
from typing import Literal

import numpy as np
import torch
from torch import Tensor, nn

from lonas.data.augment.camera import MILD
from lonas.data.dataset import Split
from lonas.model.decision import known_scores, margins
from lonas.model.evaluation import faulty_chunks, logits_in_batches
from lonas.runs.thresholds import KNOWN_SHARE, RecallThreshold, Thresholds

# A threshold lies this far below the score that set it, so that rounding cannot decide an int8 tie.
CLEARANCE = 0.001
# In percent. So that one odd photo cannot switch rejection off, a threshold below 0 need keep only this many.
FEWEST_KEPT = 90


def images_needed(percent: float) -> int:
    """A new image scores under all of n held-out ones once in n + 1 times."""
    return max(1, math.ceil(round(100 / (100 - percent) - 1, 6)))


def hashes_of(split: Split) -> list[str]:
    """The same at every image size, except in built-in data."""
    return [
        each[:6].hex() for each in (split.digests() if split.hashes is None else split.hashes["key"].tolist())
    ]


def held_out_logits(classifier: nn.Module, held_out: Split, camera: bool, device: torch.device) -> Tensor:
    """Shaped (views, images, classes). A model that did not train for the camera has only the clean view."""
    views = [held_out.chunks()] + [faulty_chunks(held_out, MILD)] * camera
    return torch.stack([torch.cat([*logits_in_batches(classifier, each, device)]) for each in views])


def _keeping(percent: float, scores: Tensor, method: Literal["weibull", "median_unbiased"]) -> float:
    """The level that so many new images reach, on average or in half of all fits. A mean over the views."""
    return float(np.quantile(scores.numpy(), 1 - percent / 100, axis=1, method=method).mean())


def _cleared(level: float) -> float:
    return round(level - CLEARANCE, 4)


def _margin(logits: Tensor, is_of_class: Tensor, label: int, target: float) -> float:
    scores = torch.stack([margins(view, label) for view in logits])
    level, others = _keeping(target, scores[:, is_of_class], "weibull"), scores[:, ~is_of_class].flatten()
    if level <= 0:
        return _cleared(level)
    # Recall is given up only to spare a false alarm.
    spared = others[(others >= 0) & (others < level)]
    return round(spared.max().item() + CLEARANCE, 4) if len(spared) else 0


def _known_level(logits: Tensor) -> float:
    """Training put the border between known and unknown at 0, which steadies what a few images say."""
    scores = torch.stack([*map(known_scores, logits)])
    level, laxer = (_keeping(each, scores, "median_unbiased") for each in (KNOWN_SHARE, FEWEST_KEPT))
    is_supported = scores.shape[1] >= images_needed(KNOWN_SHARE)
    return _cleared(max(level, min(0, laxer)) if is_supported else min(0, level))


def fitted_thresholds(
    logits: Tensor, labels: Tensor, rejects: bool, recall: tuple[int, float] | None
) -> Thresholds:
    """`logits` are `held_out_logits`, and `recall` has a class and its target."""
    of_class = None
    if recall:
        label, target = recall
        of_class = RecallThreshold(
            label=label, target=target, margin=_margin(logits, labels == label, *recall)
        )
    return Thresholds(known=_known_level(logits) if rejects else None, recall=of_class)
