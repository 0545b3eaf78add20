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
from lonas.outcome import SUMMARY_FILE, Evaluation, TrainingSummary
from lonas.report import charts
from lonas.report.records import front_of, genome_record
from lonas.report.text import run_status
from lonas.space.genome import Genome
from lonas.space.layout import stem_layers
from lonas.store.run import Checkpoint, quoted, read_checkpoint

REPORT_FILE = "report.html"
CLASSES_IN_MATRIX = 25
LISTED = 10


def _drawing(genome: str, checkpoint: Checkpoint) -> dict[str, Any]:
    if checkpoint.settings.space != "reg":
        return {"edges": Cell201.parse(genome).edges}
    blocks = genome_record(Genome.parse(genome), checkpoint.network)["blocks"]
    for block in blocks:
        block["height"] = max(30, round(24 * math.log2(block["output"].channels) - 110))
    units = [list(members) for _, members in groupby(blocks, lambda block: block["unit"])]
    return {"units": units, "stem": stem_layers(checkpoint.network)[-1].result}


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


def write_report(folder: Path) -> Path:
    checkpoint = read_checkpoint(folder)
    ranked, state = checkpoint.standings, checkpoint.state
    training = TrainingSummary.read(folder / SUMMARY_FILE) if (folder / SUMMARY_FILE).exists() else None
    environment = Environment(
        loader=PackageLoader(__package__, ""), autoescape=True, undefined=StrictUndefined
    )
    environment.filters["short"] = format_count
    plots = (charts.fitness_by_generation, charts.fitness_against_size)
    page = environment.get_template("page.html").render(
        folder=quoted(folder),
        name=Path(checkpoint.settings.dataset).name,
        checkpoint=checkpoint,
        settings=checkpoint.settings,
        status=run_status(checkpoint),
        best=ranked[0] if ranked else None,
        drawing=_drawing(ranked[0].genome, checkpoint) if ranked else None,
        search_charts=[plot(checkpoint) for plot in plots] if ranked else [],
        listed=front_of(checkpoint) or ranked[: len(state.finalists) or LISTED],
        training=training,
        curves=charts.training_curves(training) if training else [],
        matrix=_matrix(training.test) if training else None,
    )
    write_atomically(folder / REPORT_FILE, page.encode(errors="replace"))
    return folder / REPORT_FILE
