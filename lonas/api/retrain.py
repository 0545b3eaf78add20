"""Train a found genome."""

import logging
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lonas.api.loading import data_of, network_spec
from lonas.api.request import with_absolute_paths
from lonas.api.train import finished_summary, foretell_long_training, train_and_save
from lonas.data.dataset import ImageData
from lonas.data.names import canonical_name
from lonas.data.splits import hold_out
from lonas.errors import LonasError, unknown
from lonas.evolution.summary import pareto_front
from lonas.files import sole_writer
from lonas.hardware import choose_device
from lonas.seeds import derive_seed
from lonas.spaces.base import Space
from lonas.spaces.registry import space_of
from lonas.spaces.spec import FROM_RULES
from lonas.store.config import configuration_of, merge_sources
from lonas.store.run import (
    RUNS,
    Checkpoint,
    default_folder,
    names_a_genome,
    quoted,
    read_checkpoint,
    run_folder,
)
from lonas.store.settings import DataSettings, Settings
from lonas.training.job import TrainingJob
from lonas.training.model_card import MODEL_FILE
from lonas.training.race import Race
from lonas.training.recipe import TrainingSettings, recipe_for
from lonas.training.summary import Heat

if TYPE_CHECKING:
    from lonas.spaces.reg.genome import Genome

logger = logging.getLogger(__name__)

RETRAIN_SETTINGS = (*DataSettings.model_fields, *FROM_RULES, "seed", "device")


@dataclass(frozen=True)
class TrainingResult:
    """Accuracies are in percent, on the test images, after the last epoch."""

    model_path: Path
    genome: str
    epochs: int
    test_accuracy: float
    balanced_accuracy: float
    heats: list[Heat]


def retrain(
    source: "str | Path | Genome",
    epochs: int | None = None,
    out: str | Path | None = None,
    *,
    top: int = 1,
    member: int | None = None,
    batch_size: int | None = None,
    preset: str | None = None,
    config: str | Path | None = None,
    **settings: Any,
) -> TrainingResult:
    """Train a genome, or a run's best, and save the model. The same call carries on after a stop.

    `top` races a run's fittest first, and `member` takes one of those that `show` lists. The other keywords
    are the training and data settings, `downsample`, `seed` and `device`; a run's own are the defaults.
    `batch_size` is here another name for `train_batch_size`.
    """
    known = (*RETRAIN_SETTINGS, *TrainingSettings.model_fields)
    for name in settings:
        if name not in known:
            raise unknown("setting for retrain", name, known)
    if batch_size is not None:
        settings["train_batch_size"] = batch_size
    arguments = settings | {"epochs": epochs}
    if not isinstance(source, str | Path) or names_a_genome(source):
        if top != 1 or member is not None:
            raise LonasError("--top and --member choose from a run, and this is a single genome.")
        space = space_of(str(source))
        _require_trainable(type(space))
        genomes = [space.parse(str(source))]
        chosen, training = configuration_of(merge_sources(preset, config, arguments | {"space": space.name}))
        chosen = with_absolute_paths(chosen)
        name = default_folder(chosen.dataset, chosen.seed).name
        folder = RUNS / f"{name}-genome-{derive_seed(genomes[0]) % 16**6:06x}"
    else:
        folder, checkpoint = run_folder(source), read_checkpoint(source)
        genomes = _entrants(checkpoint, folder, top, member)
        values = merge_sources(preset, config, arguments | {"space": checkpoint.settings.space})
        chosen, training = configuration_of(_inherited(checkpoint, values) | values)
        chosen = with_absolute_paths(chosen)
        if chosen.dataset != checkpoint.settings.dataset:
            folder /= default_folder(chosen.dataset, chosen.seed).name
        if member is not None:
            folder /= f"member-{member}"
    return _race_and_train(genomes, chosen, training, Path(out or folder))


def _race_and_train(
    genomes: list[str], settings: Settings, training: TrainingSettings, folder: Path
) -> TrainingResult:
    device = choose_device(settings.device)
    data, held_out = _with_validation(data_of(settings), training.validation)
    spec, recipe = network_spec(data, settings), recipe_for(training, data.epochs, len(data.train))
    shared = {"network": spec, "recipe": recipe, "seed": settings.seed, "flips": data.flips}
    jobs = [
        TrainingJob(genome=genome, data_fingerprint=data.fingerprint, validation=held_out, **shared)
        for genome in genomes
    ]
    for genome in genomes:
        space_of(genome, spec).cost(genome)

    def has_begun(job: TrainingJob) -> bool:
        return (folder / job.state_name).exists() or finished_summary(job, folder) is not None

    with sole_writer(folder):
        if not any(map(has_begun, jobs)):
            foretell_long_training(jobs, data, device)
        job, heats = jobs[0], list[Heat]()
        if len(jobs) > 1:
            job, heats = Race(data, training, folder, device).run(jobs, has_begun)
        summary = finished_summary(job, folder) or train_and_save(
            job, data, settings, folder, device, training.compile, heats
        )
    test = summary.test
    return TrainingResult(
        folder / MODEL_FILE, job.genome, recipe.epochs, test.accuracy, test.balanced_accuracy, heats
    )


def _with_validation(data: ImageData, share: float | None) -> tuple[ImageData, float | None]:
    """Return the data, and the share of its training images that now validate."""
    if share and data.validation:
        logger.warning("%s has validation images of its own, so --validation holds out no more.", data.name)
    if not share or data.validation:
        return data, None
    train, validation = hold_out(data.train, share, "validation")
    return replace(data, train=train, validation=validation), share


def _inherited(checkpoint: Checkpoint, values: dict[str, Any]) -> dict[str, Any]:
    """The run's settings that are defaults here. Other data gets its own image size and flips."""
    searched = checkpoint.settings.model_dump()
    names = {*RETRAIN_SETTINGS} - {"device"}
    if "dataset" in values and canonical_name(str(values["dataset"])) != searched["dataset"]:
        names -= {"image_size", "flips"}
    return {name: searched[name] for name in names & searched.keys()} | checkpoint.training


def _require_trainable(space: type[Space]) -> None:
    if space.untrainable_because:
        raise LonasError(f"This is from the {space.name} space, and {space.untrainable_because}.")


def _entrants(checkpoint: Checkpoint, folder: Path, top: int, member: int | None) -> list[str]:
    settings = checkpoint.settings
    _require_trainable(settings.space_type)
    if not checkpoint.state.finished:
        raise LonasError(
            f"The search in {folder} is not finished. Finish it with: lonas resume {quoted(folder)}"
        )
    ranked = checkpoint.standings
    if member is None:
        if not 1 <= top <= len(ranked):
            raise LonasError(f"--top {top} is out of range: the population has {len(ranked)} genomes.")
        return [candidate.genome for candidate in ranked[:top]]
    if top != 1:
        raise LonasError("Give --top or --member, not both.")
    listed = pareto_front(checkpoint.state, settings.ranking, settings.pareto) if settings.pareto else ranked
    if not 1 <= member <= len(listed):
        raise LonasError(f"--member {member} is out of range: the run has members 1 to {len(listed)}.")
    return [listed[member - 1].genome]
