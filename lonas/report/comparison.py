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

from lonas.budget import Budget
from lonas.costs import COSTS
from lonas.errors import LonasError
from lonas.files import write_atomically
from lonas.intervals import span
from lonas.report.charts import label_fitness
from lonas.report.records import Record
from lonas.report.subject import Subject
from lonas.report.tables import cost_cells, table
from lonas.runs.run import Checkpoint
from lonas.spaces.registry import space_of

PLOT_FORMATS = ("png", "svg", "pdf")


def record_of(subject: Subject) -> Record:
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
        **{name: costs.get(name) for name, cost in COSTS.items() if name in costs or not cost.of_a_device},
        "test_accuracy": summary and summary.test.accuracy,
        "test_images": summary and summary.test.images,
        "test_interval": summary and summary.test.interval,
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
            **cost_cells(record),
            "accuracy": "-" if accuracy is None else f"{accuracy:.2f}%",
            "images": str(record["test_images"] or "-"),
            "95% interval": "-" if accuracy is None else span(record["test_interval"]),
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
