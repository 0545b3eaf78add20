"""Runs and genomes as plain text. Genomes end a line and are never wrapped, so they can be copied."""

from collections.abc import Sequence
from datetime import timedelta
from pathlib import Path
from typing import Any

from lonas.budget import format_count
from lonas.evolution.state import Candidate
from lonas.outcome import Evaluation
from lonas.report.records import front_of
from lonas.store.run import Checkpoint, quoted


def table(header: Sequence[str], rows: Sequence[Sequence[Any]]) -> str:
    """Right-aligned columns, and a last one that runs free."""
    cells = [[str(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join([*map(str.rjust, row[:-1], widths), row[-1]]) for row in cells)


def candidate_table(
    candidates: Sequence[Candidate], numbers: Sequence[int], ntk: str, first: str, latencies: dict[str, float]
) -> str:
    signals = list(dict.fromkeys(name for each in candidates for name in each.scores or ["ntk_condition"]))
    titles = [f"K_N ({ntk})" if name == "ntk_condition" else name for name in signals]
    rows = [
        [
            number,
            format_count(each.params),
            format_count(each.macs),
            *(f"{each.scores[name]:.4g}" if each.scores else "-" for name in signals),
            *([f"{latencies[each.genome]:.2f}"] if latencies else []),
            each.genome + (f"  (failed: {each.failure})" if each.failure else ""),
        ]
        for number, each in zip(numbers, candidates, strict=True)
    ]
    return table([first, "params", "MACs", *titles, *(["ms"] if latencies else []), "genome"], rows)


def run_status(checkpoint: Checkpoint) -> str:
    settings, state = checkpoint.settings, checkpoint.state
    if state.exhausted:
        status = f"Ended early after round {state.generation}: no unseen genome is left within the limits"
    elif state.finished:
        status = f"Finished {state.generation} rounds"
    else:
        status = f"Not finished: {max(0, state.generation)} of {settings.generations} rounds"
    failed = sum(candidate.failure is not None for candidate in state.scored)
    scored = f"{len(state.scored)} genomes scored" + (f" ({failed} failed)" if failed else "")
    return (
        f"{status}. {scored} in {timedelta(seconds=round(checkpoint.seconds))}, fitness {settings.fitness}."
    )


def run_summary(checkpoint: Checkpoint, folder: Path) -> str:
    settings, state, ranked = checkpoint.settings, checkpoint.state, checkpoint.standings
    lines = [f"{folder}: {settings.dataset}, seed {settings.seed}", run_status(checkpoint)]
    rescored = state.finished and bool(state.finalists)
    if ranked:
        listed = front_of(checkpoint) or ranked[: len(state.finalists) or 5]
        title = "The finalists, on fresh draws" if rescored else "The fittest"
        lines += ["", f"The front of fitness against {settings.pareto}:" if settings.pareto else f"{title}:"]
        lines.append(
            candidate_table(listed, range(1, len(listed) + 1), settings.ntk, "#", checkpoint.latencies)
        )
        best = ranked[0]
        lines += [
            "",
            f"Best genome{'' if state.finished else ' so far'}: {best.genome}",
            f"{best.params:,} parameters, {best.macs:,} MACs, "
            f"K_N {(best.scores or {})['ntk_condition']:.4g} ({settings.ntk})",
        ]
    if not state.finished:
        lines.append(f"If it is not running, carry on with: lonas resume {quoted(folder)}")
    elif settings.space != "reg":
        lines.append(f"Next: lonas report {quoted(folder)}")
    else:
        lines.append(f"Next: lonas retrain {quoted(folder)}")
        if settings.pareto:
            lines.append("Add --member N to train another member of the front.")
    return "\n".join(lines)


def genome_summary(record: dict[str, Any]) -> str:
    rows = [
        [
            each["unit"],
            each["group"],
            each["width"],
            each["f"],
            "yes" if each["se"] else "no",
            "×".join(map(str, each["output"])),
        ]
        for each in record["blocks"]
    ]
    costs = f"{record['params']:,} parameters, {record['macs']:,} MACs, length {record['length']}"
    return "\n".join([record["genome"], costs, table(["unit", "group", "width", "f", "SE", "output"], rows)])


def evaluation_summary(evaluation: Evaluation) -> str:
    rows = [[f"{each.accuracy:.2f}%", each.images, each.name] for each in evaluation.per_class]
    return (
        f"{table(['accuracy', 'images', 'class'], rows)}\n"
        f"Test accuracy: {evaluation.accuracy:.2f}% on {evaluation.images:,} images "
        f"(balanced: {evaluation.balanced_accuracy:.2f}%)"
    )
