"""The report's plots, as SVG."""

import io
from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter

from lonas.costs.kinds import COSTS
from lonas.evolution.summary import logbook
from lonas.fitness.registry import fitness_named
from lonas.report.fits import FitResult
from lonas.report.fronts import latency_of
from lonas.report.records import RunRecords
from lonas.report.tables import score_title
from lonas.runs.assessment import RocCurve
from lonas.runs.evaluation import Evaluation
from lonas.runs.run import Checkpoint
from lonas.runs.summary import Epoch
from lonas.scoring.catalogue import K_N, sign_of
from lonas.settings.fields import Settings

BLUE, ORANGE, GREY = "#2563a8", "#d9730d", "#9aa5b1"
STAGES = ("1: fitness", "2: ageing", "3: fitness")


def _axes(x_label: str, y_label: str) -> Axes:
    axes = Figure((5.6, 3.4), layout="constrained").subplots()
    axes.set(xlabel=x_label, ylabel=y_label)
    axes.spines[["top", "right"]].set_visible(False)
    return axes


def _svg(axes: Axes) -> str:
    figure, text = axes.get_figure(root=True), io.StringIO()
    assert figure is not None
    figure.savefig(text, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    return "<svg" + text.getvalue().partition("<svg")[2]


def label_fitness(axes: Axes, settings: Settings) -> int:
    """Name the y axis, and return the sign that turns a merit into what it shows."""
    part = settings.ranking.sole_part or "blend of ranks"
    sign = sign_of(part)
    title = fitness_named(settings.fitness).title_of(score_title(part, settings.ntk))
    axes.set_ylabel(f"{title} ({'higher' if sign > 0 else 'lower'} is better)", parse_math=False)
    if part == K_N:
        axes.set_yscale("log")
        axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 3, 5, 7)))
        axes.yaxis.set(
            major_formatter=FuncFormatter(lambda value, _: f"{value:g}"), minor_formatter=NullFormatter()
        )
    return sign


def _fitness_axes(checkpoint: Checkpoint, x_label: str) -> tuple[Axes, int]:
    axes = _axes(x_label, "")
    return axes, label_fitness(axes, checkpoint.settings)


def fitness_by_generation(checkpoint: Checkpoint) -> str:
    settings, scored = checkpoint.settings, checkpoint.state.scored
    axes, sign = _fitness_axes(checkpoint, "generation")
    merits = settings.ranking.merits(scored)
    viable = [each for each in scored if each.genome in merits]
    births = [each.generation for each in viable]
    axes.scatter(births, [sign * merits[each.genome] for each in viable], 8, GREY, label="scored")
    book = logbook(checkpoint.state, settings.ranking, settings.plan)
    for name, colour in (("median", BLUE), ("best", ORANGE)):
        axes.plot(book.select("generation"), [sign * each for each in book.select(name)], colour, label=name)
    edges = (0, *settings.plan.stage_ends, settings.generations)
    for number, title in enumerate(STAGES):
        start, end = edges[number] + 0.5, edges[number + 1] + 0.5
        if end > start:
            axes.axvspan(start, end, color=(BLUE, ORANGE)[number % 2], alpha=0.07, linewidth=0)
            title = f"stage {number + 1}" if settings.pareto else title
            axes.text((start + end) / 2, 1.02, title, ha="center", transform=axes.get_xaxis_transform())
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.legend()
    return _svg(axes)


def fitness_against_size(checkpoint: Checkpoint) -> str:
    cost, records = COSTS[checkpoint.settings.pareto or "params"], RunRecords(checkpoint)
    axes, sign = _fitness_axes(checkpoint, cost.noun)
    viable = [each for each in records.history if each["fitness"] is not None]
    groups = (
        ("scored", viable, "o", 12, GREY),
        ("front", records.front, "o", 24, BLUE),
        (
            "best",
            [each for each in viable if each["genome"] == records.standings[0]["genome"]],
            "*",
            160,
            ORANGE,
        ),
    )
    for label, members, marker, area, colour in groups:
        if members:
            sizes, values = (
                [each[cost.name] for each in members],
                [sign * each["fitness"] for each in members],
            )
            axes.scatter(sizes, values, area, colour, marker=marker, label=label)
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: cost.format(int(value))))
    axes.legend()
    return _svg(axes)


def training_curves(curve: list[Epoch]) -> list[str]:
    charts = []
    for name, label in (("loss", "loss"), ("accuracy", "accuracy, %")):
        axes = _axes("epoch", label)
        for split, prefix, colour in (("training", "", BLUE), ("validation", "validation_", ORANGE)):
            values = [getattr(epoch, prefix + name) for epoch in curve]
            if points := [point for point in enumerate(values, 1) if point[1] is not None]:
                axes.plot(*zip(*points, strict=True), colour, marker=".", markersize=4, label=split)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.legend()
        charts.append(_svg(axes))
    return charts


def roc_chart(curve: RocCurve, test: Evaluation) -> str:
    axes = _axes("false alarms, % of the other images", "recall, %")
    axes.step(
        [0, *curve.false_alarms, 100], [0, *curve.recalls, 100], BLUE, where="post", label="any threshold"
    )
    recall, false_alarms = test.recall_and_false_alarms(curve.label)
    if recall and false_alarms:
        axes.scatter(false_alarms.percent, recall.percent, 50, ORANGE, zorder=3, label="its own threshold")
    axes.legend(loc="lower right")
    return _svg(axes)


def front_chart(front: Sequence[FitResult]) -> str:
    latencies = [*filter(None, map(latency_of, front))]
    axes = _axes("milliseconds" if latencies else "MACs", "test accuracy, %")
    costs, accuracies = latencies or [each.macs for each in front], [each.exported_accuracy for each in front]
    axes.plot(costs, accuracies, BLUE, marker="o")
    for cost, each in zip(costs, front, strict=True):
        axes.vlines(cost, *each.exported_interval, GREY)
        axes.annotate(each.folder.name, (cost, each.exported_accuracy), (6, -12), textcoords="offset points")
    axes.set_xscale("log")
    axes.margins(x=0.2)
    return _svg(axes)
