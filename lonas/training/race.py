"""Successive halving: train the rivals briefly, keep the better half, and train those for twice as long."""

import math
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import torch
from pydantic import Field

from lonas.data.dataset import ImageData
from lonas.data.splits import train_and_validation
from lonas.files import Stored
from lonas.intervals import standard_error
from lonas.model.evaluation import measured
from lonas.model.file import Classifier
from lonas.network.weights import WeightSource
from lonas.runs.job import TrainingJob
from lonas.runs.summary import Heat
from lonas.settings.recipe import BY_MUON, INHERITED, TrainingSettings, for_fine_tuning, recipe_for
from lonas.training.loop import Trainer
from lonas.training.older import races_as_run_before

RACE_FILE = "race.json"
Result = tuple[TrainingJob, list[Heat]]


class Heats(Stored):
    KIND = "lonas-race"
    IF_DAMAGED = "Delete it, and the heats are run again."

    by_job: dict[str, Heat] = Field(default_factory=dict)


class _OutOfTime(Exception):
    pass


def first_heat_epochs(rivals: int, full_epochs: int) -> int:
    """Each round costs about the same, and all of them together about one full training."""
    return max(1, full_epochs // (rivals * max(1, math.ceil(math.log2(rivals)))))


class Race:
    """Ties go to the earlier job, and `outsiders` must lead by a standard error. Test images take no part."""

    def __init__(
        self,
        data: ImageData,
        settings: TrainingSettings,
        folder: Path,
        device: torch.device,
        outsiders: Collection[str] = (),
        out_of_time: Callable[[], bool] = lambda: False,
    ) -> None:
        self._settings, self._folder, self._device, self._outsiders = settings, folder, device, outsiders
        train, self._validation = train_and_validation(data)
        self._data = replace(data, train=train, validation=None)
        self._path = folder / RACE_FILE
        self._saved = Heats.read(self._path) if self._path.exists() else Heats()
        self._begun, self._out_of_time = 0, out_of_time

    def run(self, jobs: list[TrainingJob], has_begun: Callable[[TrainingJob], bool]) -> Result:
        """Return the winner's job and every heat."""
        if (result := self._recorded(jobs, self._settings, self._outsiders)) and has_begun(result[0]):
            return result
        for settings in races_as_run_before(self._settings):  # Judging anew could abandon a training.
            if (older := self._recorded(jobs, settings, ())) and has_begun(older[0]):
                return older
        return self._halve(jobs, self.heat, self._outsiders)

    def _halve(
        self, jobs: list[TrainingJob], heat_of: Callable[[TrainingJob, int], Heat], outsiders: Collection[str]
    ) -> Result:
        heats: list[Heat] = []
        rivals, doublings = len(jobs), 0
        while len(jobs) > 1:
            try:
                heats += [
                    heat_of(job, first_heat_epochs(rivals, job.recipe.epochs) * 2**doublings) for job in jobs
                ]
            except _OutOfTime:  # The last whole round stands.
                break
            standing = {heat.genome: self._standing(heat, outsiders) for heat in heats}
            jobs = sorted(jobs, key=lambda job: -standing[job.genome])[: math.ceil(len(jobs) / 2)]
            doublings += 1
        return jobs[0], heats

    def _standing(self, heat: Heat, outsiders: Collection[str]) -> float:
        noise = standard_error(heat.validation_accuracy, len(self._validation))
        return heat.validation_accuracy - noise * (heat.genome in outsiders)

    def _recorded(
        self, jobs: list[TrainingJob], settings: TrainingSettings, outsiders: Collection[str]
    ) -> Result | None:
        with suppress(KeyError):
            return self._halve(
                jobs,
                lambda job, epochs: self._saved.by_job[self._shortened(job, epochs, settings).identity],
                outsiders,
            )
        return None

    def _shortened(self, job: TrainingJob, epochs: int, settings: TrainingSettings) -> TrainingJob:
        # Each heat is a whole short schedule: accuracy in the middle of a long one is mostly noise.
        if job.recipe.name == INHERITED:  # Such weights do badly on the small images of `fast`.
            return job.as_heat(job.recipe.model_copy(update={"epochs": epochs, "trivial_augment": False}))
        changes = {"recipe": "fast" if settings.recipe in BY_MUON else "quick", "epochs": epochs}
        recipe = recipe_for(settings.model_copy(update=changes), epochs, len(self._data.train))
        return job.as_heat(for_fine_tuning(recipe) if job.init else recipe)

    def _in_time(self, job: TrainingJob, epochs_done: int) -> float:
        if self._out_of_time():
            (self._folder / job.state_name).unlink(missing_ok=True)
            raise _OutOfTime
        return 1

    def heat(self, job: TrainingJob, epochs: int, start: WeightSource | None = None) -> Heat:
        data, short = self._data, self._shortened(job, epochs, self._settings)
        self._begun += 1
        if short.identity not in self._saved.by_job:
            trainer = Trainer(short, data, self._device, self._settings.compile, start=start)
            network = trainer.train(self._folder, f"Heat {self._begun}", partial(self._in_time, short))
            classifier = Classifier(
                network, data.classes, data.image_size, job.network.taken_off(data.mean), data.std
            )
            result, balanced = (
                measured(classifier, data.classes, self._validation, self._device),
                short.recipe.balance,
            )
            self._saved.by_job[short.identity] = Heat(
                genome=job.genome,
                epochs=epochs,
                validation_accuracy=result.balanced_accuracy if balanced else result.accuracy,
                images=result.images,
                interval=result.balanced_interval if balanced else result.interval,
            )
            self._saved.write(self._path)
        (self._folder / short.state_name).unlink(missing_ok=True)
        return self._saved.by_job[short.identity]
