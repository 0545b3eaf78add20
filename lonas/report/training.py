"""Trainings as plain data and as text."""

from datetime import timedelta
from pathlib import Path
from typing import Any

from lonas.quantities.intervals import span
from lonas.report.tables import Table, table
from lonas.runs.evaluation import Evaluation
from lonas.runs.model_card import MODEL_FILE
from lonas.runs.run import quoted
from lonas.runs.summary import FROM_SCRATCH, Rung, TrainingSummary
from lonas.runs.trainings import Training


def doubtful_paths(summary: TrainingSummary, dataset: str) -> list[str]:
    """Images in an .npz have none."""
    root = Path(dataset).parent if Path(dataset).is_file() else Path(dataset)
    return [str(root / each.file) for each in summary.doubtful_labels if each.file]


def operating_point_record(evaluation: Evaluation) -> dict[str, Any] | None:
    if not evaluation.recall_target:
        return None
    label, target = evaluation.recall_target
    recall, false_alarms = (each and each._asdict() for each in evaluation.recall_and_false_alarms(label))
    return {
        "class": evaluation.classes[label],
        "target": target,
        "recall": recall,
        "false_alarms": false_alarms,
    }


def training_record(training: Training) -> dict[str, Any]:
    summary = training.summary
    return {
        "folder": str(training.folder),
        "genome": training.genome,
        "finished": summary is not None,
        "recipe": training.recipe,
        "epochs": training.epochs,
        "curve": [epoch.model_dump() for epoch in training.curve],
        "test_accuracy": summary and summary.test.accuracy,
        "balanced_accuracy": summary and summary.test.balanced_accuracy,
        "test_images": summary and summary.test.images,
        "test_interval": summary and summary.test.interval,
        "balanced_interval": summary and summary.test.balanced_interval,
        "roughly_shrunk": summary.roughly_shrunk if summary else {},
        "augmentations": summary and summary.augmentations,
        "camera_accuracies": {each.name: each.accuracy for each in summary.camera} if summary else {},
        "rejected": summary and summary.test.rejected,
        "operating_point": summary and operating_point_record(summary.test),
        "doubtful_labels": doubtful_paths(summary, training.source) if summary else [],
        "calibration": summary and summary.calibration and summary.calibration.model_dump(),
        "heats": [rung.model_dump() for rung in summary.heats] if summary else [],
        "teacher": summary
        and summary.teacher
        and summary.teacher.model_dump() | {"used": summary.teacher.is_used},
    }


def training_status(training: Training) -> str:
    spent = timedelta(seconds=round(sum(epoch.seconds for epoch in training.curve)))
    if not (summary := training.summary):
        done = f"{len(training.curve)} of {training.epochs} epochs"
        return f"Not finished: {done} of the {training.recipe} recipe in {spent}."
    return (
        f"{summary.test.in_words}, "
        f"after {training.epochs} epochs of the {training.recipe} recipe on {summary.dataset} in {spent}."
    )


def training_summary(training: Training) -> str:
    status, last_epoch = training_status(training), ""
    if training.curve:
        last = training.curve[-1]
        last_epoch = (
            f"Last epoch: {', '.join(filter(None, (last.training_figures, last.validation_figures)))}"
        )
    lines: list[object]
    if summary := training.summary:
        lines = [
            summary.heats and race_summary(summary.heats, summary.genome),
            summary.teacher,
            f"Trained {training.genome}",
            summary.augmentations_in_words,
            f"Test accuracy: {status}",
            *summary.test.classes_in_words,
            *summary.field_in_words,
            summary.calibration,
            last_epoch,
            f"The model is {training.folder / MODEL_FILE}. Next: lonas evaluate {quoted(training.folder)}",
        ]
    else:
        advice = "If it is not running, the same retrain command carries on."
        lines = [f"Training {training.genome}", status, last_epoch, advice]
    return "\n".join(str(line) for line in lines if line)


def rung_table(rungs: list[Rung]) -> Table:
    rows = [
        [
            rung.epochs,
            f"{rung.validation_accuracy:.2f}%",
            rung.images or "-",
            span(rung.interval) if rung.interval else "-",
            rung.design or rung.genome,
        ]
        for rung in rungs
    ]
    return Table(["epochs", "validation", "images", "95% interval", "genome"], rows)


def _outsider(design: str) -> str:
    return "The network from scratch" if design == FROM_SCRATCH else f"The hand design {design}"


def race_verdict(rungs: list[Rung], winner: str) -> str:
    """Nothing, unless hand designs or a network from scratch took part."""
    if design := next((rung.design for rung in rungs if rung.genome == winner), None):
        return f"{_outsider(design)} won the race, so it is the one that was trained."
    leader = max(rungs[-2:], key=lambda rung: (rung.validation_accuracy, not rung.design), default=None)
    if leader and leader.design:
        return f"{_outsider(leader.design)} led by less than the noise, so it did not win the race."
    return (
        "No hand design won the race."
        if any(rung.design not in (None, FROM_SCRATCH) for rung in rungs)
        else ""
    )


def race_summary(rungs: list[Rung], winner: str) -> str:
    return f"{rung_table(rungs)}\n{race_verdict(rungs, winner)}".rstrip()


def evaluation_record(evaluation: Evaluation) -> dict[str, Any]:
    return {
        "accuracy": evaluation.accuracy,
        "interval": evaluation.interval,
        "balanced_accuracy": evaluation.balanced_accuracy,
        "balanced_interval": evaluation.balanced_interval,
        "images": evaluation.images,
        "verdict": evaluation.verdict,
        "rejected": evaluation.rejected,
        "operating_point": operating_point_record(evaluation),
        "classes": [
            each._asdict() | {"interval": evaluation.interval_of(each.accuracy, each.images)}
            for each in evaluation.per_class
        ],
    }


def evaluation_summary(evaluation: Evaluation) -> str:
    rows = [
        [
            f"{each.accuracy:.2f}%",
            each.images,
            span(evaluation.interval_of(each.accuracy, each.images)),
            each.name,
        ]
        for each in evaluation.per_class
    ]
    by_class = table(["recall", "images", "95% interval", "class"], rows)
    lines = [by_class, f"Test accuracy: {evaluation.in_words}", *evaluation.classes_in_words[1:]]
    return "\n".join(
        filter(None, (*lines, evaluation.operating_point_in_words, evaluation.rejection_in_words))
    )
