"""All that is reported of a classifier on its test images, be it a saved model or an exported file."""

import torch
from torch import nn

from lonas.data.dataset import ImageData, Split
from lonas.data.reading import Shrinking
from lonas.model.evaluation import calibration_error, measured, predictions, tally
from lonas.model.mistakes import some_mistakes
from lonas.runs.summary import Assessment, Calibration


def assessed(
    classifier: nn.Module,
    data: ImageData,
    device: torch.device,
    temperature: float | None,
    quicker: nn.Module | None = None,
) -> Assessment:
    """`temperature` is the one that is folded into it. `quicker` stands in for it on the shrunken images."""
    predicted, *confidences = predictions(classifier, data.test, device, temperature or 1)
    error, error_before = (calibration_error(each, predicted == data.test.labels) for each in confidences)
    return Assessment(
        test=tally(data.classes, data.test, predicted),
        mistakes=some_mistakes(data, predicted),
        calibration=Calibration(temperature=temperature, error=error, error_before=error_before),
        roughly_shrunk=roughly_shrunk_accuracies(quicker or classifier, data, device),
    )


def roughly_shrunk_accuracies(
    classifier: nn.Module, data: ImageData, device: torch.device
) -> dict[str, float]:
    ways: list[Shrinking] = ["nearest", "bilinear"] if data.tolerates_rough_shrinking else []
    splits = {
        way: Split.whole(data.pixels_at(data.image_size, way, data.test.rows), data.test.labels)
        for way in ways
    }
    return {way: measured(classifier, data.classes, split, device).accuracy for way, split in splits.items()}
