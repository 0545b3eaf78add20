"""Trainings as plain data and as text."""

from datetime import timedelta
from typing import Any

from lonas.intervals import span
from lonas.report.tables import Table, table
from lonas.runs.run import quoted
from lonas.runs.summary import FROM_SCRATCH, Evaluation, Heat
from lonas.runs.trainings import Training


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
        "calibration": summary and summary.calibration and summary.calibration.model_dump(),
        "heats": [heat.model_dump() for heat in summary.heats] if summary else [],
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
    summary = training.summary
    lines = [race_summary(summary.heats, summary.genome)] if summary and summary.heats else []
    lines += [str(summary.teacher)] if summary and summary.teacher else []
    lines += [f"{'Trained' if summary else 'Training'} {training.genome}", training_status(training)]
    lines += [summary.shrinking_in_words] if summary and summary.roughly_shrunk else []
    lines += [str(summary.calibration)] if summary and summary.calibration else []
    for last in training.curve[-1:]:
        lines.append(
            f"Last epoch: {', '.join(filter(None, (last.training_figures, last.validation_figures)))}"
        )
    if summary:
        lines.append(f"Next: lonas evaluate {quoted(training.folder)}")
    else:
        lines.append("If it is not running, the same retrain command carries on.")
    return "\n".join(lines)


def heat_table(heats: list[Heat]) -> Table:
    rows = [
        [
            heat.epochs,
            f"{heat.validation_accuracy:.2f}%",
            heat.images or "-",
            span(heat.interval) if heat.interval else "-",
            heat.design or heat.genome,
        ]
        for heat in heats
    ]
    return Table(["epochs", "validation", "images", "95% interval", "genome"], rows)


def _outsider(design: str) -> str:
    return "The network from scratch" if design == FROM_SCRATCH else f"The hand design {design}"


def race_verdict(heats: list[Heat], winner: str) -> str:
    """Nothing, unless hand designs or a network from scratch took part."""
    if design := next((heat.design for heat in heats if heat.genome == winner), None):
        return f"{_outsider(design)} won the race, so it is the one that was trained."
    leader = max(heats[-2:], key=lambda heat: (heat.validation_accuracy, not heat.design), default=None)
    if leader and leader.design:
        return f"{_outsider(leader.design)} led by less than the noise, so it did not win the race."
    return (
        "No hand design won the race."
        if any(heat.design not in (None, FROM_SCRATCH) for heat in heats)
        else ""
    )


def race_summary(heats: list[Heat], winner: str) -> str:
    return f"{heat_table(heats)}\n{race_verdict(heats, winner)}".rstrip()


def evaluation_record(evaluation: Evaluation) -> dict[str, Any]:
    return {
        "accuracy": evaluation.accuracy,
        "interval": evaluation.interval,
        "balanced_accuracy": evaluation.balanced_accuracy,
        "balanced_interval": evaluation.balanced_interval,
        "images": evaluation.images,
        "verdict": evaluation.verdict,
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
    return "\n".join([by_class, f"Test accuracy: {evaluation.in_words}", *evaluation.classes_in_words[1:]])
