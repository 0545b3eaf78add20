"""One self-contained HTML page for a run."""

import math
from collections import Counter
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from lonas.costs.kinds import COSTS
from lonas.quantities.intervals import span
from lonas.report import charts
from lonas.report.exports import export_summary, files_in_words
from lonas.report.fits import (
    OF_THE_FLOAT_MODEL,
    FitResult,
    advice_on,
    cost_table,
    fit_result,
    search_in_words,
    speed_and_frame,
)
from lonas.report.fronts import front_table
from lonas.report.records import RunRecords
from lonas.report.subject import Subject
from lonas.report.tables import block_table, score_title
from lonas.report.text import leaders, run_status
from lonas.report.training import race_verdict, rung_table, training_status
from lonas.runs.evaluation import Evaluation
from lonas.runs.run import Checkpoint, quoted
from lonas.runs.trainings import Training
from lonas.scoring.catalogue import K_N
from lonas.spaces.base import Box
from lonas.spaces.registry import space_of
from lonas.spaces.spec import NetworkSpec
from lonas.storage.files import require_own, write_atomically

REPORT_FILE, REPORT_MARK = "report.html", "<title>lonas: "
CLASSES_IN_MATRIX = 25


def _drawing(genome: str, spec: NetworkSpec) -> dict[str, Any]:
    description = space_of(genome, spec).describe(genome)

    def height(box: Box) -> int:
        return max(30, round(24 * math.log2(box.output[0]) - 110)) if box.searched else 34

    frames = [
        (title, [(box, height(box)) for box in boxes])
        for title, boxes in groupby(description.boxes, lambda box: box.group)
    ]
    blocks = block_table(description.blocks) if description.blocks and not frames else None
    return {"frames": frames, "table": blocks, "caption": description.caption}


def _matrix(evaluation: Evaluation) -> dict[str, Any]:
    """The confusion matrix, or of many classes the part with the most confused ones."""
    errors: Counter[int] = Counter(dict.fromkeys(range(len(evaluation.classes)), 0))
    totals: Counter[int] = Counter()
    for true, predicted, count in evaluation.confusion:
        totals[true] += count
        if true != predicted:
            errors.update({true: count, predicted: count})
    return {
        "shown": sorted(label for label, _ in errors.most_common(CLASSES_IN_MATRIX)),
        "counts": {(true, predicted): count for true, predicted, count in evaluation.confusion},
        "totals": totals,
    }


def _search_part(checkpoint: Checkpoint) -> dict[str, Any]:
    settings, records = checkpoint.settings, RunRecords(checkpoint)
    part: dict[str, Any] = {
        "name": f"{Path(settings.dataset).name}, seed {settings.seed}",
        "status": run_status(checkpoint),
    }
    if not (best := records.best):
        return part | {"best": None}
    figures = {
        cost.title if cost.stands_for else cost.noun: cost.format(best[name])
        for name, cost in COSTS.items()
        if name in best
    }
    shown = [name for name in checkpoint.fitness.scores if name in (K_N, settings.ranking.sole_part)]
    return part | {
        "best": best,
        "figures": figures | {score_title(name, settings.ntk): f"{best[name]:.4g}" for name in shown},
        "drawing": _drawing(best["genome"], checkpoint.network),
        "search_charts": [charts.fitness_by_generation(checkpoint), charts.fitness_against_size(checkpoint)],
        "leaders": leaders(checkpoint, records),
    }


def _training_part(training: Training) -> dict[str, Any]:
    return {
        "genome": training.genome,
        "status": training_status(training),
        "drawing": training.network and _drawing(training.genome, training.network),
        "last": training.curve[-1] if training.curve else None,
        "curves": charts.training_curves(training.curve) if training.curve else [],
        "summary": training.summary,
        "verdict": training.summary and race_verdict(training.summary.heats, training.genome),
        "heats": training.summary and training.summary.heats and rung_table(training.summary.heats),
        "roc": training.summary
        and training.summary.roc
        and charts.roc_chart(training.summary.roc, training.summary.test),
        "matrix": training.summary and _matrix(training.summary.test),
    }


def _fit_part(subject: Subject) -> dict[str, Any] | None:
    """Of a finished fit whose file is that of the folder's model."""
    plan, summary = subject.fit, subject.training and subject.training.summary
    export = subject.measured_export
    if not (plan and subject.timetable and subject.timetable.finished and summary and export):
        return None
    if export.path.name != plan.export_name:
        return None
    result = fit_result(subject.folder)
    return {
        "result": result,
        "costs": cost_table(result, plan),
        "speed": speed_and_frame(result, export.record),
        "cuts": [*filter(None, [search_in_words(plan)]), *subject.timetable.cuts],
        "advice": advice_on(result, summary),
        "export": quoted(result.export),
        "caveat": "" if export.record.assessment else OF_THE_FLOAT_MODEL,
    }


def _write_page(folder: Path, template: str, **values: Any) -> Path:
    require_own(path := folder / REPORT_FILE, REPORT_MARK)
    environment = Environment(
        loader=PackageLoader(__package__, ""), autoescape=True, undefined=StrictUndefined
    )
    page = environment.get_template(template).render(folder=quoted(folder), **values)
    write_atomically(path, page.encode(errors="replace"))
    return path


def write_front_report(folder: Path, result: FitResult) -> Path:
    chart, name = charts.front_chart(result.front), folder.absolute().name
    return _write_page(folder, "front.html", name=name, result=result, table=front_table(result), chart=chart)


def write_report(subject: Subject) -> Path:
    export, measured = subject.measured_export, "the float model"
    if export and export.record.assessment and (first := subject.training) and first.summary:
        first, measured = replace(first, summary=export.record.as_exported(first.summary)), export.path.name
        subject = replace(subject, trainings=[first, *subject.trainings[1:]])
    search = (
        _search_part(subject.search)
        if subject.search
        else {"name": subject.folder.absolute().name, "best": None}
    )
    fit = _fit_part(subject)
    return _write_page(
        subject.folder,
        "page.html",
        checkpoint=subject.search,
        trainings=list(map(_training_part, subject.trainings)),
        others={each.folder.name: training_status(each) for each in subject.others},
        exports=[
            files_in_words(each, False)
            if fit and export and each.path.name == export.path.name
            else export_summary(each)
            for each in (each._replace(path=Path(each.path.name)) for each in subject.exports)
        ],
        fit=fit,
        measured=measured,
        span=span,
        **search,
    )
