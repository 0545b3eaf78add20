"""Draw the docs' plots from the files in results/."""

import json
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from experiments.common import RESULTS
from experiments.lean_evidence import ARMS, CONTESTS, schedule_name
from experiments.table_rows import CIFAR, SHORT_EPOCHS, read_table

IMAGES = Path("docs/images")
NORMAL_95 = 1.96


def _read(name: str) -> Any:
    return json.loads((RESULTS / f"{name}.json").read_text())


def _panels(titles: list[str], height: float) -> tuple[Figure, list[Axes]]:
    figure = Figure((11, height), dpi=90, layout="constrained")
    panels = list(figure.subplots(1, len(titles), squeeze=False)[0])
    for axes, title in zip(panels, titles, strict=True):
        axes.set_title(title)
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.25)
    return figure, panels


def _intervals(axes: Axes, rows: list[Any], offset: float = 0, label: str | None = None) -> None:
    kept = [(place + offset, row) for place, row in enumerate(rows) if row]
    places = [place for place, _ in kept]
    (dots,) = axes.plot([row["value"] for _, row in kept], places, "o", label=label)
    axes.hlines(places, [row["low"] for _, row in kept], [row["high"] for _, row in kept], dots.get_color())


def _legend(figure: Figure, columns: int) -> None:
    """One entry for each label, whichever panels have it."""
    marks: dict[str, Any] = {}
    for axes in figure.axes:
        handles, labels = axes.get_legend_handles_labels()
        marks.update(zip(labels, handles, strict=True))
    figure.legend(marks.values(), marks, loc="outside lower center", ncols=columns, frameon=False)


def _band(axes: Axes, xs: list[int], curve: dict[str, Any], label: str, start: int = 0) -> None:
    mean, margin = np.array(curve["mean"][start:]), NORMAL_95 * np.array(curve["standard_error"][start:])
    (line,) = axes.plot(xs[start:], mean, "--" if "ridge" in label else "-", marker=".", label=label)
    axes.fill_between(
        xs[start:], mean - margin, mean + margin, color=line.get_color(), alpha=0.12, linewidth=0
    )


def signals() -> Figure:
    result = _read("signals")
    figure, panels = _panels(["1,000 NAS-Bench-201 cells", "47 Reg genomes (in-sample)"], 3.8)
    for axes, rows in zip(panels, (result["nasbench201"], result["reg"]), strict=True):
        _intervals(axes, [row["tau"] for row in rows.values()], -0.15, "τ")
        _intervals(axes, [row.get("partial_tau") for row in rows.values()], 0.15, "τ with size held fixed")
        axes.set_yticks(range(len(rows)), list(rows))
        axes.invert_yaxis()
    _legend(figure, 2)
    return figure


def cell_searches() -> Figure:
    result, budgets = _read("cell-searches"), ["0.5M", "no budget"]
    figure, panels = _panels(budgets, 3.8)
    for axes, budget in zip(panels, budgets, strict=True):
        rows = {name: row for name, row in result[budget].items() if isinstance(row, dict)}
        _intervals(axes, list(rows.values()))
        for name, style in (("largest cell", "--"), ("best cell", ":")):
            axes.axvline(result[budget][name], color="black", linestyle=style, label=name)
        axes.set_yticks(range(len(rows)), list(rows))
        axes.set_xlabel("the winner's CIFAR-10 test accuracy, %")
        axes.invert_yaxis()
    _legend(figure, 2)
    return figure


def trained_table() -> Figure:
    rows = [e for e in read_table() if (e.row["data"], e.epochs, e.row["seed"]) == (CIFAR, SHORT_EPOCHS, 0)]
    figure, panels = _panels([f"{SHORT_EPOCHS} epochs on CIFAR-10"] * 2, 4.2)
    for axes, cost, label in zip(panels, ("params", "macs"), ("parameters", "MACs"), strict=True):
        for origin, marker in (("lean", "."), ("hand design", "D"), ("Reg", "x")):
            points = [(each.row[cost], each.accuracy) for each in rows if each.origin == origin]
            axes.plot(*zip(*points, strict=True), marker, label=origin, fillstyle="none")
        axes.set(xscale="log", xlabel=label, ylabel="validation accuracy, %")
    _legend(figure, 3)
    return figure


def lean_evidence() -> Figure:
    result = _read("lean-evidence")
    contests = {
        name: result[name][schedule]
        for name, contest in CONTESTS.items()
        if contest.arms == ARMS
        and (schedule := schedule_name(contest.data, "fast", contest.epochs)) in result[name]
    }
    figure, panels = _panels(list(contests), 3.8)
    for axes, arms in zip(panels, contests.values(), strict=True):
        for name, arm in arms.items():
            style = {"fmt": "o", "color": f"C{ARMS.index(name)}", "label": name}
            axes.errorbar(arm["macs"] / 1e6, arm["mean"], arm["standard_error"], **style)
        axes.set(xlabel="millions of MACs", ylabel="test accuracy, %", xlim=(0, 1.05 * axes.get_xlim()[1]))
    _legend(figure, 6)
    return figure


def predictor_tau() -> Figure:
    result = _read("predictor-tau")
    figure, panels = _panels(["NAS-Bench-201", "NAS-Bench-101"], 4.2)
    for axes, space in zip(panels, ("nasbench201", "nasbench101"), strict=True):
        for name, curve in result[space].items():
            if "signals" not in name:
                _band(axes, result["labels"], curve, name)
        axes.set(xlabel="labels", ylabel="Kendall's τ on unseen cells", xticks=result["labels"])
    _legend(figure, 3)
    return figure


def predictor_search() -> Figure:
    result = _read("predictor-search")
    figure, panels = _panels(["NAS-Bench-201", "NAS-Bench-101"], 4.2)
    for axes, space in zip(panels, (result["nasbench201"], result["nasbench101"]), strict=True):
        for name, curve in space["arms"].items():
            if "fixed" not in name:
                _band(axes, space["queries"], curve, name, start=1)
        axes.axhline(space["best"], color="black", linestyle=":", label="the table's best")
        axes.set(xlabel="queries", ylabel=f"best {space['selected_on']} so far, %")
    _legend(figure, 3)
    return figure


def main() -> None:
    IMAGES.mkdir(exist_ok=True)
    plots = signals, cell_searches, trained_table, lean_evidence, predictor_tau, predictor_search
    for plot in plots:
        plot().savefig(IMAGES / f"{plot.__name__.replace('_', '-')}.png")


if __name__ == "__main__":
    main()
