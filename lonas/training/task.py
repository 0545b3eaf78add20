"""What a training is given: its data, settings and folder, and any earlier model or teacher."""

from dataclasses import dataclass, replace
from pathlib import Path

import torch

from lonas.data.dataset import ImageData
from lonas.loading import network_spec
from lonas.model.initial import InitialModel
from lonas.network.weights import WeightSource
from lonas.runs.job import TrainingJob
from lonas.runs.model_card import MODEL_FILE
from lonas.runs.summary import SUMMARY_FILE, TrainingSummary
from lonas.runtime.hardware import choose_device
from lonas.settings.fields import Settings
from lonas.settings.recipe import BY_MUON, TrainingSettings
from lonas.spaces.registry import space_of
from lonas.training.older import as_augmented_before
from lonas.training.recipes import choose_recipe, recipe_with_unlabelled

OUTLIER_SHARE = 0.125


@dataclass(frozen=True)
class Task:
    data: ImageData
    settings: Settings
    training: TrainingSettings
    folder: Path = Path()
    start: InitialModel | None = None
    held_out: float | None = None
    """The share of the training images that were made the validation split."""
    teacher: str | None = None
    """The digest of the teacher's cache that `data` was labelled from."""
    keeps_donor: bool = False
    """False with a teacher only in a training that release 0.3 began, which goes on by its rules."""
    is_fit: bool = False
    """Its exported file is what gets tested on altered images."""
    rejects: bool = False
    """It learns to say that an image is of none of its classes, even on a benchmark."""
    weight_steps: int | None = None
    """The largest number that its int8 file stores for a weight. The trained weights are rounded to suit."""

    @property
    def device(self) -> torch.device:
        return choose_device(self.settings.device)

    def weights(self, genome: str) -> WeightSource:
        return self.start or space_of(genome, network_spec(self.data, self.settings)).weights(genome)

    def job(self, genome: str, **changes: object) -> TrainingJob:
        """`changes` are to the training settings."""
        jobs = [self._job(each, genome, changes) for each in as_augmented_before(self.data, self.settings)]
        return next(filter(self.has_begun, jobs[1:]), jobs[0])

    def _job(self, data: ImageData, genome: str, changes: dict[str, object]) -> TrainingJob:
        spec, origin = network_spec(data, self.settings), self.weights(genome).origin
        spec = self.start.adapted(spec) if self.start else spec
        params = space_of(genome, spec).cost(genome)["params"]
        choose = recipe_with_unlabelled if self.keeps_donor else choose_recipe
        recipe = choose(self.training.model_copy(update=changes), data, origin, params)
        rejects = data.negatives or ((self.rejects or data.is_for_the_field) and recipe.name in BY_MUON)
        return TrainingJob(
            genome=genome,
            # A hand design may race against pruned networks, and has no donor.
            network=spec if origin.is_pretrained else replace(spec, donor=None),
            recipe=recipe.model_copy(update={"outliers": OUTLIER_SHARE}) if rejects else recipe,
            seed=self.settings.seed,
            flips=data.flips,
            data_fingerprint=data.fingerprint,
            validation=self.held_out,
            init=origin.digest,
            teacher=self.teacher,
            keeps_donor=self.keeps_donor,
            negatives=data.negatives.digest if data.negatives else None,
            recall=self.training.recall,
        )

    def finished_summary(self, job: TrainingJob) -> TrainingSummary | None:
        if (self.folder / SUMMARY_FILE).exists() and (self.folder / MODEL_FILE).exists():
            summary = TrainingSummary.read(self.folder / SUMMARY_FILE)
            return summary if summary.job == job.identity else None
        return None

    def has_begun(self, job: TrainingJob) -> bool:
        return (self.folder / job.state_name).exists() or self.finished_summary(job) is not None
