"""The run folder and its checkpoint."""

import re
import shlex
from collections.abc import Iterable
from itertools import count
from pathlib import Path
from typing import Any, Self

from pydantic import Field, model_validator

from lonas.data.reading import StoredRules
from lonas.errors import LonasError
from lonas.evolution.state import Candidate, SearchState
from lonas.evolution.summary import standings
from lonas.fitness.base import Fitness
from lonas.fitness.registry import fitness_named
from lonas.network.origin import Origin
from lonas.settings.fields import Settings
from lonas.spaces.registry import looks_like_a_genome
from lonas.spaces.spec import NetworkSpec
from lonas.storage.files import Stored

RUNS = Path("results/runs")
CHECKPOINT, PLAN_FILE = "checkpoint.json", "fit.json"


class Checkpoint(Stored):
    KIND = "lonas-search"

    settings: Settings
    network: NetworkSpec
    data_fingerprint: str
    data_rules: StoredRules = 1
    state: SearchState = Field(default_factory=SearchState)
    latencies: dict[str, float] = Field(default_factory=dict)
    """Milliseconds for each genome that was timed, admitted or not."""
    seconds: float = 0.0
    training: dict[str, str | int | float | bool] = Field(default_factory=dict)
    """The training settings that were given with the search. They are `retrain`'s defaults."""
    origin: Origin | None = None
    """Where its networks' weights come from, if they are pretrained."""
    learned: dict[str, Any] | None = None
    """The fitness's state, so that a later release resumes with the same."""

    @property
    def fitness(self) -> Fitness:
        return fitness_named(self.settings.fitness).restored(self.learned)

    def require_its_donor(self) -> None:
        if not (self.origin and (known := [*self.state.history, *self.state.brood])):
            return
        if self.settings.space_for(self.network).weights(known[0].genome).origin.digest != self.origin.digest:
            raise LonasError(
                f"The donor {self.network.donor} has changed since this search began. Restore it, or start "
                "another search."
            )

    @model_validator(mode="after")
    def _has_its_scores(self) -> Self:
        needed = set(self.fitness.scores)
        for candidate in (*self.state.history, *self.state.brood, *self.state.finalists):
            if candidate.scores is not None and not needed <= candidate.scores.keys():
                raise ValueError(f"scores are missing for {candidate.genome}")
        return self

    @property
    def standings(self) -> list[Candidate]:
        return standings(self.state, self.settings.ranking)


def quoted(path: Path | str) -> str:
    return shlex.quote(str(path))


def name_in_folders(dataset: str) -> str:
    path = Path(dataset)
    name = (
        path.parent.name
        if path.suffix.lower() in (".csv", ".tsv", ".jsonl", ".labels") and not path.is_dir()
        else path.name.removesuffix(".npz")
    )
    return re.sub(r"[^\w.-]+", "-", name).strip(".-") or "images"


def default_folder(dataset: str, seed: int) -> Path:
    return RUNS / f"{name_in_folders(dataset)}-seed{seed}"


def default_fit_folder(dataset: str, seed: int) -> Path:
    return RUNS / f"{name_in_folders(dataset)}-fit-seed{seed}"


def latest_of(folders: Iterable[Path]) -> Path | None:
    files = [
        path for folder in folders for name in (CHECKPOINT, PLAN_FILE) if (path := folder / name).exists()
    ]
    return max(files, key=lambda path: path.stat().st_mtime_ns).parent if files else None


def latest_run() -> Path:
    if not (folder := latest_of(RUNS.glob("*/"))):
        raise LonasError(f"There is no run in {RUNS}. Start one with: lonas search")
    return folder


def run_folder(run: str | Path) -> Path:
    folder = Path(run).parent if Path(run).name == CHECKPOINT else Path(run)
    if not (folder / CHECKPOINT).is_file():
        raise LonasError(f"{folder} is not a run: it has no {CHECKPOINT}. Start one with: lonas search")
    return folder


def read_checkpoint(run: str | Path) -> Checkpoint:
    return Checkpoint.read(run_folder(run) / CHECKPOINT)


def names_a_genome(source: str | Path) -> bool:
    """Tell RUN from GENOME. A mistyped genome counts, so that its error says what is wrong with it."""
    text = str(source).strip()
    return looks_like_a_genome(text) and not (
        len(text.encode(errors="replace")) < 255 and Path(text).exists()
    )


def place_for_earlier(folder: Path) -> Path:
    return next(path for number in count(1) if not (path := folder / f"earlier-{number}").exists())


def refuse_to_overwrite(folder: Path) -> None:
    if (folder / CHECKPOINT).exists():
        raise LonasError(
            f"{folder} already holds a run. Carry on with `lonas resume {quoted(folder)}`, "
            "or start another with a different --seed or --out."
        )
