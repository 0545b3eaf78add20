"""All that is reported of a classifier on its test images, be it a saved model or an exported file."""

import torch
from torch import Tensor, nn

from lonas.data.augment.camera import CONDITIONS, Faults
from lonas.data.augment.outliers import empty_frames
from lonas.data.dataset import ImageData, Split
from lonas.data.reading import Shrinking
from lonas.model.decision import decide, margins, thresholds_of
from lonas.model.evaluation import all_logits, calibration_error, faulty_chunks, measured, tally
from lonas.model.mistakes import some_mistakes, thumbnail
from lonas.runs.assessment import Assessment, Calibration, Condition, RocCurve

CURVE_POINTS = 100


def assessed(
    classifier: nn.Module,
    data: ImageData,
    device: torch.device,
    temperature: float | None,
    quicker: nn.Module | None = None,
    only_as_stored: bool = False,
) -> Assessment:
    """`temperature` is the one that is folded into it. `quicker` stands in for it on altered images."""
    test, thresholds, quick = data.test, thresholds_of(classifier), quicker or classifier
    logits = all_logits(classifier, test.chunks(), len(test), device)
    labels, probabilities, _ = decide(logits, 1, thresholds)
    uncalibrated = (logits * (temperature or 1)).softmax(1).gather(1, labels)
    error, error_before = (
        calibration_error(each[:, 0], labels[:, 0] == test.labels) for each in (probabilities, uncalibrated)
    )
    assessment = Assessment(
        test=tally(data.classes, test, logits, thresholds),
        mistakes=some_mistakes(data, labels[:, 0]),
        calibration=Calibration(temperature=temperature, error=error, error_before=error_before),
    )
    if thresholds.recall or len(data.classes) == 2:
        rarer = int(test.labels.bincount(minlength=2).argmin())
        assessment.roc = _roc_curve(
            logits, test.labels, thresholds.recall.label if thresholds.recall else rarer
        )
    if thresholds.known is not None:
        frames = (255 * empty_frames(data.channels, data.image_size)).round().byte()
        known = decide(all_logits(classifier, [frames], len(frames), device), 1, thresholds).known
        assert known is not None
        assessment.empty_frames_rejected = int((~known).sum()), len(frames)
    if not only_as_stored:
        assessment.roughly_shrunk = _roughly_shrunk_accuracies(quick, data, device)
        assessment.camera = _under_faults(quick, data, device) if data.read_again else []
    return assessment


def altered_passes(data: ImageData) -> int:
    """How many times an assessment runs the test images, besides as they are stored."""
    return 2 * data.tolerates_rough_shrinking + len(CONDITIONS) * bool(data.read_again)


def _roc_curve(logits: Tensor, labels: Tensor, label: int) -> RocCurve | None:
    scores, is_of_class = margins(logits, label), labels == label
    if is_of_class.all() or not is_of_class.any():
        return None
    # Each of the class's scores is a step of the curve.
    levels = scores[is_of_class].unique().flip(0)
    levels = levels[torch.linspace(0, len(levels) - 1, min(len(levels), CURVE_POINTS)).round().long()]
    false_alarms, recalls = (
        (100 * (scores[each] >= levels[:, None]).double().mean(1)).round(decimals=2).tolist()
        for each in (~is_of_class, is_of_class)
    )
    return RocCurve(label=label, false_alarms=false_alarms, recalls=recalls)


def _under_faults(classifier: nn.Module, data: ImageData, device: torch.device) -> list[Condition]:
    conditions, test = [], data.test
    for name, faults in CONDITIONS.items():
        if data.channels == 3 or faults != Faults(gains=faults.gains):
            logits = all_logits(classifier, faulty_chunks(test, faults), len(test), device)
            result = tally(data.classes, test, logits, thresholds_of(classifier))
            example = thumbnail(next(faulty_chunks(test.subset(torch.arange(1)), faults))[0])
            conditions.append(
                Condition(name=name, accuracy=result.accuracy, rejected=result.rejected, png=example)
            )
    return conditions


def _roughly_shrunk_accuracies(
    classifier: nn.Module, data: ImageData, device: torch.device
) -> dict[str, float]:
    ways: list[Shrinking] = ["nearest", "bilinear"] if data.tolerates_rough_shrinking else []
    splits = {
        way: Split.whole(data.pixels_at(data.image_size, way, data.test.rows), data.test.labels)
        for way in ways
    }
    return {way: measured(classifier, data.classes, split, device).accuracy for way, split in splits.items()}
