"""One self-contained HTML page for a run."""

import math
from collections import Counter
from itertools import groupby
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from lonas.budget import format_count
from lonas.cells.nb201 import Cell201
from lonas.files import write_atomically
from lonas.report import charts
from lonas.report.records import front_of, genome_record
from lonas.report.subject import Subject
from lonas.report.text import run_status
from lonas.report.training import training_status
from lonas.space.genome import Genome
from lonas.space.layout import NetworkSpec, stem_layers
from lonas.store.run import Checkpoint, quoted
from lonas.training.folder import Training
from lonas.training.summary import Evaluation

REPORT_FILE = "report.html"
CLASSES_IN_MATRIX = 25
LISTED = 10


def _drawing(genome: str, spec: NetworkSpec) -> dict[str, Any]:
    if genome.startswith("|"):
        return {"edges": Cell201.parse(genome).edges}
    blocks = genome_record(Genome.parse(genome), spec)["blocks"]
    for block in blocks:
        block["height"] = max(30, round(24 * math.log2(block["output"].channels) - 110))
    units = [list(members) for _, members in groupby(blocks, lambda block: block["unit"])]
    return {"units": units, "stem": stem_layers(spec)[-1].result, "classes": spec.num_classes}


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
    ranked, plots = checkpoint.standings, (charts.fitness_by_generation, charts.fitness_against_size)
    return {
        "name": f"{Path(checkpoint.settings.dataset).name}, seed {checkpoint.settings.seed}",
        "settings": checkpoint.settings,
        "status": run_status(checkpoint),
        "best": ranked[0] if ranked else None,
        "drawing": _drawing(ranked[0].genome, checkpoint.network) if ranked else None,
        "search_charts": [plot(checkpoint) for plot in plots] if ranked else [],
        "listed": front_of(checkpoint) or ranked[: len(checkpoint.state.finalists) or LISTED],
    }


def _training_part(training: Training) -> dict[str, Any]:
    return {
        "genome": training.genome,
        "status": training_status(training),
        "drawing": training.network and _drawing(training.genome, training.network),
        "last": training.curve[-1],
        "curves": charts.training_curves(training.curve),
        "summary": training.summary,
        "matrix": training.summary and _matrix(training.summary.test),
    }


def write_report(subject: Subject) -> Path:
    environment = Environment(
        loader=PackageLoader(__package__, ""), autoescape=True, undefined=StrictUndefined
    )
    environment.filters["short"] = format_count
    search = (
        _search_part(subject.search)
        if subject.search
        else {"name": subject.folder.absolute().name, "best": None}
    )
    page = environment.get_template("page.html").render(
        folder=quoted(subject.folder),
        checkpoint=subject.search,
        trainings=list(map(_training_part, subject.trainings)),
        others={each.folder.name: training_status(each) for each in subject.others},
        **search,
    )
    write_atomically(subject.folder / REPORT_FILE, page.encode(errors="replace"))
    return subject.folder / REPORT_FILE
