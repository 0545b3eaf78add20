"""Runs and genomes as plain data, for JSON and CSV."""

import csv
import io
from typing import Any

from lonas.evolution.state import Candidate
from lonas.evolution.summary import logbook, pareto_front
from lonas.report.subject import Subject
from lonas.report.training import training_record
from lonas.space.genome import Genome
from lonas.space.layout import NetworkSpec, block_inputs, buildable_cost
from lonas.store.run import Checkpoint
from lonas.training.folder import Training
from lonas.training.summary import Epoch

_OF_A_SEARCH = ("generation", "parent", "removed")


def candidate_record(candidate: Candidate) -> dict[str, Any]:
    return {
        "genome": candidate.genome,
        "generation": candidate.generation,
        "params": candidate.params,
        "macs": candidate.macs,
        "ntk_condition": None,
        **(candidate.scores or {}),
        "failure": candidate.failure,
        "parent": candidate.parent,
        "removed": candidate.removed,
    }


def score_record(candidate: Candidate, rank: int, ntk: str, latencies: dict[str, float]) -> dict[str, Any]:
    record = {name: value for name, value in candidate_record(candidate).items() if name not in _OF_A_SEARCH}
    timing = {"latency_ms": latencies[candidate.genome]} if latencies else {}
    return {**record, "ntk": ntk, "rank": rank, **timing}


def front_of(checkpoint: Checkpoint) -> list[Candidate]:
    settings = checkpoint.settings
    return pareto_front(checkpoint.state, settings.ranking, settings.pareto) if settings.pareto else []


def run_record(checkpoint: Checkpoint) -> dict[str, Any]:
    settings, state, ranked = checkpoint.settings, checkpoint.state, checkpoint.standings
    return {
        "finished": state.finished,
        "ended_early": state.exhausted,
        "ntk": settings.ntk,
        "best": candidate_record(ranked[0]) if ranked else None,
        "population": [candidate.genome for candidate in ranked],
        "finalists": [candidate_record(candidate) for candidate in state.finalists],
        "front": [candidate_record(candidate) for candidate in front_of(checkpoint)],
        "history": [candidate_record(candidate) for candidate in state.scored],
        "logbook": list(logbook(state, settings.ranking, settings.plan)),
        "latencies_ms": checkpoint.latencies,
        "seconds": checkpoint.seconds,
        "settings": settings.model_dump(mode="json"),
    }


def folder_record(subject: Subject) -> dict[str, Any]:
    first, *more = [*map(training_record, subject.trainings)] or [None]
    trainings = {"training": first, "other_trainings": [*more, *map(training_record, subject.others)]}
    return (run_record(subject.search) if subject.search else {}) | trainings


def curve_csv(training: Training) -> str:
    rows = [{"epoch": number, **dict(epoch)} for number, epoch in enumerate(training.curve, 1)]
    return _as_csv(["epoch", *Epoch.model_fields], rows)


def history_csv(checkpoint: Checkpoint) -> str:
    settings = checkpoint.settings
    signals = dict.fromkeys(("ntk_condition", *settings.ranking.signals))
    columns = ["genome", "generation", "stage", "params", "macs", "ntk", *signals, "latency_ms"]
    rows = [
        candidate_record(candidate)
        | {
            "stage": settings.plan.stage(candidate.generation),
            "ntk": settings.ntk,
            "latency_ms": checkpoint.latencies.get(candidate.genome),
        }
        for candidate in checkpoint.state.scored
    ]
    return _as_csv([*columns, "failure", "parent", "removed"], rows)


def _as_csv(columns: list[str], rows: list[dict[str, Any]]) -> str:
    text = io.StringIO()
    writer = csv.DictWriter(text, columns, extrasaction="ignore", lineterminator="\n")
    writer.writeheader()
    writer.writerows({name: _as_text_cell(value) for name, value in row.items()} for row in rows)
    return text.getvalue()


def _as_text_cell(value: Any) -> Any:
    """A spreadsheet runs a cell that starts like a formula."""
    return f"'{value}" if isinstance(value, str) and value.startswith(tuple("=+-@\t\r")) else value


def genome_record(genome: Genome, spec: NetworkSpec) -> dict[str, Any]:
    units = [number for number, unit in enumerate(genome.units, 1) for _ in unit]
    blocks = [
        {
            "unit": unit,
            "group": block.group,
            "width": block.width,
            "f": block.stride,
            "se": block.has_se,
            "output": source.then(block.out_channels, block.stride),
        }
        for unit, (block, source) in zip(units, block_inputs(genome, spec), strict=True)
    ]
    return {
        "genome": str(genome),
        **buildable_cost(genome, spec)._asdict(),
        "length": genome.length,
        "blocks": blocks,
    }
