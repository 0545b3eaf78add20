"""Runs and genomes as plain text."""

from datetime import timedelta
from pathlib import Path

from lonas.costs.kinds import COSTS, in_words
from lonas.fitness.registry import fitness_named
from lonas.quantities.units import format_size
from lonas.report.boards import arenas_in_words, speed_in_words
from lonas.report.exports import export_summary
from lonas.report.records import Record, RunRecords
from lonas.report.subject import Subject
from lonas.report.tables import WHY_FINALISTS_DIFFER, Table, block_table, genome_table
from lonas.report.training import training_status, training_summary
from lonas.runs.run import Checkpoint, quoted
from lonas.scoring.catalogue import K_N
from lonas.settings.fields import Settings
from lonas.spaces.base import Space


def score_table(records: list[Record], settings: Settings) -> str:
    latencies = {each["genome"]: each["latency_ms"] for each in records if "latency_ms" in each}
    text = str(genome_table(records, fitness_named(settings.fitness).scores, settings.ntk, latencies))
    if any(each["spread"] for each in records):
        text += f"\n± is the standard deviation over the {settings.draws} draws."
    return text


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
    fitness = settings.fitness + (f" (fit {version})" if (version := checkpoint.fitness.version) else "")
    return f"{status}. {scored} in {timedelta(seconds=round(checkpoint.seconds))}, fitness {fitness}."


def leaders(checkpoint: Checkpoint, records: RunRecords) -> tuple[str, Table, str]:
    """Return a title, the table, and a note for below it."""
    settings = checkpoint.settings
    table = genome_table(records.listed, checkpoint.fitness.scores, settings.ntk, checkpoint.latencies)
    if settings.pareto:
        return f"The front of fitness against {settings.pareto}", table, ""
    if any(each.get("in_search", each)["fitness"] != each["fitness"] for each in records.listed):
        return "The finalists, on fresh draws (and in the search)", table, WHY_FINALISTS_DIFFER
    return "The fittest", table, ""


def folder_summary(subject: Subject) -> str:
    has_next_step = bool(subject.fit or subject.trainings)
    parts = [_run_summary(subject.search, subject.folder, has_next_step)] if subject.search else []
    parts += map(training_summary, subject.trainings)
    parts += map(export_summary, subject.exports)
    if subject.others:
        parts.append("\n".join(f"{each.folder}: {training_status(each)}" for each in subject.others))
    if subject.timetable and not subject.timetable.finished:
        parts.append(f"If this fit is not running, carry on with: lonas resume {quoted(subject.folder)}")
    return "\n\n".join(parts)


def _run_summary(checkpoint: Checkpoint, folder: Path, trained: bool) -> str:
    settings, state, records = checkpoint.settings, checkpoint.state, RunRecords(checkpoint)
    lines = [f"{folder}: {settings.dataset}, seed {settings.seed}", run_status(checkpoint)]
    if best := records.best:
        title, table, note = leaders(checkpoint, records)
        costs = in_words({name: best[name] for name in COSTS if name in best})
        lines += ["", f"{title}:", *filter(None, (str(table), note)), ""]
        lines.append(f"Best genome{'' if state.finished else ' so far'}: {best['genome']}")
        lines.append(costs + (f", K_N {best[K_N]:.4g} ({settings.ntk})" if best[K_N] else ""))
    if not state.finished:
        again = " --fitness MODULE:FUNCTION" if checkpoint.fitness.is_code else ""
        lines.append(f"If it is not running, carry on with: lonas resume {quoted(folder)}{again}")
    elif settings.space_type.untrainable_because:
        lines.append(f"Next: lonas report {quoted(folder)}")
    elif not trained:
        lines.append(f"Next: lonas retrain {quoted(folder)}")
        if settings.pareto:
            lines.append("Add --member N to train another member of the front.")
    return "\n".join(lines)


def genome_summary(genome: str, space: Space) -> str:
    description = space.describe(genome)
    facts = [in_words(space.cost(genome)), *(f"{name} {value}" for name, value in description.facts.items())]
    blocks = [str(block_table(description.blocks))] if description.blocks else []
    return "\n".join([genome, ", ".join(facts), *blocks])


def board_summary(record: Record) -> str:
    flash, ram = format_size(record["flash"]), format_size(record["ram"])
    lines = (
        f"On {record['target']}, its int8 file takes at most {flash} of flash and {ram} of RAM.",
        arenas_in_words(record["arenas"], record["target"]),
        speed_in_words(record["instructions"], record["megahertz"], record["target"]),
    )
    return "\n".join(filter(None, lines))
