"""The trainings in a folder, finished or not, as `show` and `report` read them. No torch."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from lonas.errors import LonasError
from lonas.runs.job import OF_A_RUNG, STATE_FILES, TrainingState
from lonas.runs.model_card import MODEL_FILE, ModelCard
from lonas.runs.summary import SUMMARY_FILE, Epoch, TrainingSummary
from lonas.spaces.spec import NetworkSpec
from lonas.storage.tensor_files import read_header


@dataclass(frozen=True)
class Training:
    folder: Path
    genome: str
    network: NetworkSpec | None
    """None if the model file has been taken away."""
    recipe: str
    epochs: int
    curve: list[Epoch]
    summary: TrainingSummary | None = None
    """None until the training has finished."""
    source: str = ""
    """The path of its images, as the model file has it."""


def finished_training(folder: Path) -> Training | None:
    if not (folder / SUMMARY_FILE).exists():
        return None
    summary, model = TrainingSummary.read(folder / SUMMARY_FILE), folder / MODEL_FILE
    card = read_header(model, ModelCard) if model.exists() else None
    network, source = (card.network, card.dataset) if card else (None, "")
    return Training(
        folder, summary.genome, network, summary.recipe, len(summary.curve), summary.curve, summary, source
    )


def unfinished_trainings(folder: Path) -> list[Training]:
    trainings = []
    for path in sorted(folder.glob(STATE_FILES)):
        try:
            state = read_header(path, TrainingState)
        except LonasError:
            if path.exists():
                raise
            continue  # It has just finished.
        job = state.job
        if not job.is_rung:
            trainings.append(
                Training(folder, job.genome, job.network, job.recipe.name, job.recipe.epochs, state.curve)
            )
    return trainings


def trainings_in(folder: Path) -> list[Training]:
    """The finished one first."""
    return [*filter(None, [finished_training(folder)]), *unfinished_trainings(folder)]


def trainings_below(folder: Path) -> list[Training]:
    """Those of other members and other data, and the earlier models."""
    return [
        each
        for inner in sorted([*folder.glob("*/"), *folder.glob("*/member-*/")])
        for each in trainings_in(inner)
    ]


def data_used_in(folder: Path) -> dict[str, int]:
    """The rules that read the data of each fingerprint. A damaged file's own reader reports it."""
    rules = {}
    for path in folder.glob(STATE_FILES):
        with suppress(LonasError):
            state = read_header(path, TrainingState)
            rules[state.job.data_fingerprint.removesuffix(OF_A_RUNG)] = state.data_rules
    with suppress(LonasError):
        card = read_header(folder / MODEL_FILE, ModelCard)
        rules[card.data_fingerprint] = card.data_rules
    return rules
