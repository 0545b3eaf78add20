"""Several runs in one table and one plot."""

import io
import math
from collections import defaultdict
from dataclasses import replace
from datetime import timedelta
from itertools import accumulate
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from lonas.costs.budget import Budget
from lonas.costs.kinds import COSTS
from lonas.errors import LonasError
from lonas.quantities.intervals import span
from lonas.report.boards import milliseconds
from lonas.report.charts import label_fitness
from lonas.report.records import Record
from lonas.report.subject import Subject
from lonas.report.tables import table
from lonas.runs.evaluation import Evaluation
from lonas.runs.model_card import MODEL_FILE
from lonas.runs.run import Checkpoint
from lonas.spaces.registry import space_of
from lonas.storage.files import write_atomically

PLOT_FORMATS = ("png", "svg", "pdf")
_MEASURED = (
    "flash",
    "ram",
    "latency",
    "test_accuracy",
    "balanced_accuracy",
    "test_images",
    "test_interval",
    "test_set",
)


def _measurements(subject: Subject, test: Evaluation | None) -> Record:
    """Of the exported file if there is one, since that is what a device gets. `test` replaces its own."""
    summary, export = subject.training and subject.training.summary, subject.measured_export
    figures: Record = {"measured": export.path.name if export else summary and MODEL_FILE}
    if export:
        record = export.record
        timed = subject.timetable and subject.timetable.rivals.get(record.card.genome)
        on_a_board = milliseconds(record.instructions, record.megahertz, record.target)
        latency = timed.latency if timed and timed.latency else on_a_board
        figures |= {"flash": record.flash, "ram": record.ram, "latency": latency}
        if not (test := test or (record.assessment.test if record.assessment else None)):
            figures |= {"test_accuracy": record.exported_accuracy, "test_images": record.test_images}
            return figures | {"test_interval": record.exported_interval}
    if not (test := test or (summary.test if summary else None)):
        return figures
    return figures | {
        "test_accuracy": test.accuracy,
        "balanced_accuracy": test.balanced_accuracy,
        "test_images": test.images,
        "test_interval": test.interval,
        "test_set": test.test_set,
    }


def difference_in_tests(records: list[Record]) -> str | None:
    tested = [each for each in records if each["test_accuracy"] is not None]
    if len(tested) < 2:
        return None
    advice = "To measure them on the same images, add --dataset."
    known = {each["test_set"] for each in tested}
    if len(known - {None}) > 1 or len({each["test_images"] for each in tested}) > 1:
        return f"These were tested on different images, so their accuracies do not compare. {advice}"
    return (
        f"Some of these do not record which images they were tested on. {advice}" if None in known else None
    )


def record_of(subject: Subject, test: Evaluation | None = None) -> Record:
    search, training = subject.search, subject.training
    summary, (genome, spec) = (
        training and training.summary,
        subject.winner or (training and training.genome, None),
    )
    costs = space_of(genome, spec).cost(genome) if genome and spec else {}
    limits = search and search.settings.limits | {"max_latency": search.settings.max_latency}
    return {
        "run": str(subject.folder),
        "dataset": Path(search.settings.dataset).name if search else summary and summary.dataset,
        "space": search and search.settings.space,
        "budget": {name: limit for name, limit in (limits or {}).items() if limit},
        "fitness": search and search.settings.fitness,
        "scorings": len(search.state.scored) if search else 0,
        "finished": search.state.finished if search else bool(summary),
        "genome": genome,
        **dict.fromkeys(_MEASURED),
        **{name: costs.get(name) for name, cost in COSTS.items() if name in costs or not cost.of_a_device},
        **_measurements(subject, test),
        "search_seconds": search and search.seconds,
        "training_seconds": training and sum(epoch.seconds for epoch in training.curve),
    }


def table_of(records: list[Record]) -> str:
    def cells(record: Record) -> dict[str, str]:
        latency, accuracy = record["budget"].get("max_latency"), record["test_accuracy"]
        budget = f"{Budget.of(**record['budget'])} {f'--max-latency {latency:g}' if latency else ''}"
        times = {name: record[f"{name}_seconds"] for name in ("search", "training")}
        return {
            "run": record["run"] + ("" if record["finished"] else " (not finished)"),
            "data": record["dataset"] or "-",
            "budget": budget.strip() or "-",
            "fitness": record["fitness"] or "-",
            "measured": record["measured"] or "-",
            **{
                COSTS[name].title or name: "-" if record[name] is None else COSTS[name].format(record[name])
                for name in ("params", "macs", "flash", "ram")
            },
            "ms": f"{record['latency']:.1f}" if record["latency"] else "-",
            "accuracy": "-" if accuracy is None else f"{accuracy:.2f}%",
            "balanced": "-" if record["balanced_accuracy"] is None else f"{record['balanced_accuracy']:.2f}%",
            "images": str(record["test_images"] or "-"),
            "95% interval": span(record["test_interval"]) if record["test_interval"] else "-",
            **{
                name: "-" if each is None else str(timedelta(seconds=round(each)))
                for name, each in times.items()
            },
            "winner": record["genome"] or "-",
        }

    rows = list(map(cells, records))
    return table(list(rows[0]), [list(row.values()) for row in rows])


def best_by_scorings(searches: list[Checkpoint]) -> list[list[float]]:
    """For searches of one fitness. Ranks are taken over all of them, so that their blends compare."""
    pools = [
        [replace(each, genome=f"{number} {each.genome}") for each in search.state.scored]
        for number, search in enumerate(searches)
    ]
    merits = searches[0].settings.ranking.merits([each for pool in pools for each in pool])
    return [list(accumulate((merits.get(each.genome, -math.inf) for each in pool), max)) for pool in pools]


def _draw(axes: Axes, searches: dict[str, Checkpoint]) -> None:
    sign = label_fitness(axes, next(iter(searches.values())).settings)
    lines = [
        axes.step(range(1, len(best) + 1), [sign * each for each in best], where="post")[0]
        for best in best_by_scorings(list(searches.values()))
    ]
    for label in axes.legend(lines, list(searches)).get_texts():
        label.set_parse_math(False)
    axes.set_xlabel("scorings")
    axes.spines[["top", "right"]].set_visible(False)


def write_plot(subjects: list[Subject], path: Path) -> bool:
    """One panel for each fitness, since their scales differ. Return whether there was anything to plot."""
    if (kind := path.suffix[1:].lower()) not in PLOT_FORMATS:
        raise LonasError(f"--out must end in .png, .svg or .pdf, and {path} does not.")
    panels: dict[tuple[str, str], dict[str, Checkpoint]] = defaultdict(dict)
    for subject in subjects:
        if (search := subject.search) and search.standings:
            name = str(subject.folder).encode(errors="replace").decode()
            panels[search.settings.fitness, search.settings.ntk][name] = search
    if not panels:
        return False
    figure, content = Figure((7, 3.4 * len(panels)), layout="constrained"), io.BytesIO()
    for axes, searches in zip(figure.subplots(len(panels), squeeze=False).flat, panels.values(), strict=True):
        _draw(axes, searches)
    figure.suptitle("The best fitness so far")
    figure.savefig(content, format=kind, dpi=130)
    write_atomically(path, content.getvalue())
    return True
