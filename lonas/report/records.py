"""Runs and genomes as plain data, for JSON and CSV."""

import csv
import io
import math
from statistics import stdev
from typing import Any

from lonas.boards.arena import arena_bytes
from lonas.boards.instructions import instructions
from lonas.boards.targets import TARGETS
from lonas.costs.kinds import COSTS
from lonas.evolution.state import Candidate, Scored
from lonas.evolution.summary import final_merits, logbook, pareto_front
from lonas.report.exports import export_record
from lonas.report.subject import Subject
from lonas.report.training import training_record
from lonas.runs.run import Checkpoint
from lonas.runs.summary import Epoch
from lonas.scoring.catalogue import K_N
from lonas.settings.fields import Settings
from lonas.spaces.base import Space

Record = dict[str, Any]
_OF_A_SEARCH = ("generation", "parent", "removed")
LISTED = 5


def candidate_record(candidate: Candidate) -> Record:
    return {
        "genome": candidate.genome,
        "generation": candidate.generation,
        **candidate.costs,
        K_N: None,
        **(candidate.scores or {}),
        "failure": candidate.failure,
        "parent": candidate.parent,
        "removed": candidate.removed,
    }


def score_records(results: list[Scored], settings: Settings) -> list[Record]:
    merits = settings.ranking.merits(
        list({each.candidate.genome: each.candidate for each in results}.values())
    )
    records = []
    for each in results:
        merit = merits.get(each.candidate.genome)
        draws = {name: [scores[name] for scores in each.draws] for name in each.candidate.scores or ()}
        records.append(
            {
                name: value
                for name, value in candidate_record(each.candidate).items()
                if name not in _OF_A_SEARCH
            }
            | {
                "ntk": settings.ntk,
                "fitness": merit,
                # A failed genome ranks below every other.
                "rank": 1 + sum(other > (-math.inf if merit is None else merit) for other in merits.values()),
                "draws": draws,
                "spread": {name: stdev(values) for name, values in draws.items() if len(values) > 1},
            }
            | ({} if each.latency is None else {"latency_ms": each.latency})
        )
    return records


class RunRecords:
    """A search's genomes, each with its fitness: higher is better, and None if it failed."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        settings, state = checkpoint.settings, checkpoint.state
        names = checkpoint.fitness.scores
        merits, final = settings.ranking.merits(state.scored), final_merits(state, settings.ranking)
        searched: dict[str, Record] = {
            each.genome: candidate_record(each) | {"fitness": merits.get(each.genome)}
            for each in state.scored
        }
        fresh: dict[str, Record] = {
            each.genome: candidate_record(each)
            | {
                "fitness": final.get(each.genome) if state.finished else None,
                "in_search": {name: searched[each.genome].get(name) for name in (*names, "fitness")},
            }
            for each in state.finalists
        }
        rescored = {
            name: record for name, record in fresh.items() if state.finished and not record["failure"]
        }
        front = pareto_front(state, settings.ranking, settings.pareto) if settings.pareto else []
        self.history, self.finalists = list(searched.values()), list(fresh.values())
        self.front = [searched[each.genome] for each in front]
        self.standings = [rescored.get(each.genome) or searched[each.genome] for each in checkpoint.standings]
        self.best = self.standings[0] if self.standings else None
        self.listed = self.front or self.standings[: len(fresh) or LISTED]
        """Those that `--member` numbers."""


def run_record(checkpoint: Checkpoint) -> Record:
    settings, state, records = checkpoint.settings, checkpoint.state, RunRecords(checkpoint)
    return {
        "finished": state.finished,
        "ended_early": state.exhausted,
        "ntk": settings.ntk,
        "best": records.best,
        "population": [each["genome"] for each in records.standings],
        "finalists": records.finalists,
        "front": records.front,
        "history": records.history,
        "logbook": list(logbook(state, settings.ranking, settings.plan)),
        "learned_fit": checkpoint.fitness.version,
        "latencies_ms": checkpoint.latencies,
        "seconds": checkpoint.seconds,
        "settings": settings.model_dump(mode="json"),
    }


def folder_record(subject: Subject) -> Record:
    own, others = ([training_record(each) for each in group] for group in (subject.trainings, subject.others))
    trainings = {"training": own[0] if own else None, "other_trainings": own[1:] + others}
    exports = {"exports": list(map(export_record, subject.exports))}
    return (run_record(subject.search) if subject.search else {}) | trainings | exports


def folder_csv(subject: Subject) -> str:
    if not (checkpoint := subject.search):
        rows = [
            {"epoch": number, **dict(epoch)} for number, epoch in enumerate(subject.trainings[0].curve, 1)
        ]
        return _as_csv(["epoch", *Epoch.model_fields], rows)
    settings = checkpoint.settings
    rows = [
        each
        | {
            "stage": settings.plan.stage(each["generation"]),
            "ntk": settings.ntk,
            "latency_ms": checkpoint.latencies.get(each["genome"]),
        }
        for each in RunRecords(checkpoint).history
    ]
    first = [
        "genome",
        "generation",
        "stage",
        "params",
        "macs",
        "ntk",
        K_N,
        *checkpoint.fitness.scores,
        "latency_ms",
    ]
    costs = [
        name for name, cost in COSTS.items() if not cost.of_a_device or name in dict(settings.budget.most)
    ]
    # Programs may count columns, so further costs come last.
    return _as_csv(list(dict.fromkeys([*first, "failure", "parent", "removed", "fitness", *costs])), rows)


def _as_csv(columns: list[str], rows: list[Record]) -> str:
    text = io.StringIO()
    writer = csv.DictWriter(text, columns, extrasaction="ignore", lineterminator="\n")
    writer.writeheader()
    writer.writerows({name: _as_text_cell(value) for name, value in row.items()} for row in rows)
    return text.getvalue()


def _as_text_cell(value: Any) -> Any:
    """A spreadsheet runs a cell that starts like a formula."""
    return f"'{value}" if isinstance(value, str) and value.startswith(tuple("=+-@\t\r")) else value


def genome_record(genome: str, space: Space) -> Record:
    description = space.describe(genome)
    return {"genome": genome, **space.cost(genome), **description.facts, "blocks": description.blocks}


def board_record(genome: str, space: Space) -> Record:
    """The costs of its int8 TFLite file, whether or not they are limited."""
    operators, spec = space.operators(genome), space.spec
    sizes = {name: measure(space, genome) for name in ("flash", "ram") if (measure := COSTS[name].measure)}
    return sizes | {
        "target": spec.target,
        "arenas": {name: arena_bytes(operators, name) for name in TARGETS},
        "instructions": instructions(operators),
        "megahertz": spec.megahertz,
    }
