"""Successive halving: train the candidates briefly, keep the better half, and train those twice as long."""

import math
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import replace
from functools import partial

from pydantic import Field

from lonas.data.splits import train_and_validation
from lonas.model.evaluation import measured
from lonas.model.file import Classifier
from lonas.quantities.intervals import standard_error
from lonas.runs.job import TrainingJob
from lonas.runs.summary import Rung
from lonas.settings.recipe import TrainingSettings
from lonas.storage.files import Stored
from lonas.training.loop import Trainer
from lonas.training.older import races_as_run_before
from lonas.training.recipes import rung_recipe
from lonas.training.task import Task

RACE_FILE = "race.json"
Result = tuple[TrainingJob, list[Rung]]


class Rungs(Stored):
    KIND = "lonas-race"
    IF_DAMAGED = "Delete it, and the race is run again."

    by_job: dict[str, Rung] = Field(default_factory=dict)


class _OutOfTime(Exception):
    pass


class SuccessiveHalving:
    """Ties go to the earlier job. Validation images judge, and test images take no part."""

    def __init__(self, task: Task, out_of_time: Callable[[], bool] = lambda: False) -> None:
        train, self._validation = train_and_validation(task.data)
        self._task, self._data = task, replace(task.data, train=train, validation=None)
        self._path = task.folder / RACE_FILE
        self._saved = Rungs.read(self._path) if self._path.exists() else Rungs()
        self._begun, self._out_of_time = 0, out_of_time

    def run(self, jobs: list[TrainingJob], designs: Collection[str]) -> Result:
        """Return the winner's job and every rung. A genome among `designs` must lead by a standard error."""
        # If a stored race's winner has begun to train, judging anew could abandon that training.
        ways = [
            (self._task.training, designs),
            *((each, ()) for each in races_as_run_before(self._task.training)),
        ]
        for settings, handicapped in ways:
            with suppress(KeyError):
                result = self._halve(jobs, partial(self._stored_rung, settings), handicapped)
                if self._task.has_begun(result[0]):
                    return result
        return self._halve(jobs, self.rung, designs)

    def _halve(
        self, jobs: list[TrainingJob], rung_of: Callable[[TrainingJob, int], Rung], designs: Collection[str]
    ) -> Result:
        # Each round costs about the same, and all of them together about one full training.
        rungs, divisor, factor = list[Rung](), len(jobs) * math.ceil(math.log2(len(jobs))), 1
        while len(jobs) > 1:
            try:
                rungs += [rung_of(job, max(1, job.recipe.epochs // divisor) * factor) for job in jobs]
            except _OutOfTime:  # The last whole round stands.
                break
            standing = {rung.genome: self._standing(rung, designs) for rung in rungs}
            jobs = sorted(jobs, key=lambda job: -standing[job.genome])[: math.ceil(len(jobs) / 2)]
            factor *= 2
        return jobs[0], rungs

    def _standing(self, rung: Rung, designs: Collection[str]) -> float:
        noise = standard_error(rung.validation_accuracy, len(self._validation))
        return rung.validation_accuracy - noise * (rung.genome in designs)

    def _shortened(self, settings: TrainingSettings, job: TrainingJob, epochs: int) -> TrainingJob:
        return job.as_rung(rung_recipe(job, settings, epochs, len(self._data.train)))

    def _stored_rung(self, settings: TrainingSettings, job: TrainingJob, epochs: int) -> Rung:
        return self._saved.by_job[self._shortened(settings, job, epochs).identity]

    def _in_time(self, job: TrainingJob, epochs_done: int) -> float:
        if self._out_of_time():
            (self._task.folder / job.state_name).unlink(missing_ok=True)
            raise _OutOfTime
        return 1

    def rung(self, job: TrainingJob, epochs: int) -> Rung:
        task, data, short = self._task, self._data, self._shortened(self._task.training, job, epochs)
        self._begun += 1
        if short.identity not in self._saved.by_job:
            trainer = Trainer(short, data, task.device, task.training.compile, start=task.start)
            network = trainer.train(task.folder, f"Rung {self._begun}", partial(self._in_time, short))
            mean, balanced = job.network.taken_off(data.mean), short.recipe.balance
            classifier = Classifier(network, data.classes, data.image_size, mean, data.std)
            result = measured(classifier, data.classes, self._validation, task.device)
            self._saved.by_job[short.identity] = Rung(
                genome=job.genome,
                epochs=epochs,
                validation_accuracy=result.balanced_accuracy if balanced else result.accuracy,
                images=result.images,
                interval=result.balanced_interval if balanced else result.interval,
            )
            self._saved.write(self._path)
        (task.folder / short.state_name).unlink(missing_ok=True)
        return self._saved.by_job[short.identity]
