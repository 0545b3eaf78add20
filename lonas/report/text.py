"""Runs and genomes as plain text. Genomes end a line and are never wrapped, so they can be copied."""

from collections.abc import Sequence
from datetime import timedelta
from pathlib import Path
from typing import Any

from lonas.budget import format_count
from lonas.evolution.state import Candidate
from lonas.report.records import front_of
from lonas.report.subject import Subject
from lonas.report.tables import table
from lonas.report.training import training_status, training_summary
from lonas.store.run import Checkpoint, quoted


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


def folder_summary(subject: Subject) -> str:
    parts = [run_summary(subject.search, subject.folder, bool(subject.trainings))] if subject.search else []
    parts += map(training_summary, subject.trainings)
    if subject.others:
        parts.append("\n".join(f"{each.folder}: {training_status(each)}" for each in subject.others))
    return "\n\n".join(parts)


def run_summary(checkpoint: Checkpoint, folder: Path, trained: bool) -> str:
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
    elif not trained:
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
