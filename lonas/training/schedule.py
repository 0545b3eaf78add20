"""How long each step of a training is: by the settings, or so as to fill a given time."""

import logging
import math
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

from lonas.data.dataset import ImageData
from lonas.model.assessment import altered_passes
from lonas.runs.job import TrainingJob
from lonas.runs.summary import Rung
from lonas.runs.timetable import TimedCandidate, Timetable
from lonas.runtime.progress import short_duration
from lonas.training.batch_norm import STATISTICS_BATCHES
from lonas.training.distillation.teacher import Teacher
from lonas.training.loop import Pace
from lonas.training.speed import FORWARD_SHARE, TIMED_EPOCHS, Speed, speed_of
from lonas.training.successive_halving import SuccessiveHalving
from lonas.training.task import Task
from lonas.training.time_budget import (
    CHECK_SHARE,
    RACE_SHARE,
    SECOND_TEACHER_SHARE,
    TEACHER_SHARE,
    TIMING_SHARE,
    Pacer,
    TimeBudget,
)

logger = logging.getLogger(__name__)

# A timed training has at most so many times the data's usual epochs.
MOST_EPOCHS_FACTOR = 6
# Unlabelled images are left out if they would leave fewer epochs than this.
FEWEST_EPOCHS_WITH_UNLABELLED = 8
Candidates = Mapping[str, TimedCandidate]


def most_epochs(data: ImageData) -> int:
    return MOST_EPOCHS_FACTOR * data.epochs


def _race(
    task: Task, jobs: list[TrainingJob], candidates: Candidates, out_of_time: Callable[[], bool]
) -> tuple[str, list[Rung]]:
    if len(jobs) == 1:
        return jobs[0].genome, []
    # The search's finalists usually end ahead of hand designs, which a few hundred images cannot show.
    designs = {genome: each.design for genome, each in candidates.items() if each.design}
    winner, rungs = SuccessiveHalving(task, out_of_time).run(jobs, designs)
    return winner.genome, [rung.model_copy(update={"design": designs.get(rung.genome)}) for rung in rungs]


class Allowance(NamedTuple):
    teacher: Teacher
    check_epochs: int
    """Of the student's short training, whose accuracy the teacher must match."""
    most_unlabelled: int | None


class Schedule:
    """Takes its lengths from the training settings."""

    def race(self, task: Task, candidates: Candidates) -> tuple[str, list[Rung]]:
        return _race(task, list(map(task.job, candidates)), candidates, lambda: False)

    def longest_job(self, task: Task, genome: str) -> TrainingJob:
        return task.job(genome)

    def allowance(
        self, task: Task, genome: str, teachers: list[Teacher], unlabelled: int
    ) -> Allowance | None:
        """None if there is no time for any of the teachers, of which the best comes first."""
        return Allowance(teachers[0], max(1, round(RACE_SHARE * task.job(genome).recipe.epochs)), None)

    def final_job(self, task: Task, genome: str) -> tuple[TrainingJob, Pace | None]:
        return task.job(genome), None


class TimedSchedule(Schedule):
    """Takes its lengths from timings. It saves each decision, so that the same call carries on from any."""

    def __init__(self, budget: TimeBudget, timetable: Timetable, path: Path) -> None:
        self.budget, self.timetable, self._path = budget, timetable, path
        self._race_speeds: dict[str, Speed] = {}
        self.closing_seconds = self.closing_passes = 0
        """What the caller needs after the training: seconds, and images to run through the model."""

    def save(self) -> None:
        self.timetable.write(self._path)

    def note(self, cut: str) -> None:
        if cut not in self.timetable.cuts:
            logger.info("%s", cut)
            self.timetable.cuts.append(cut)

    def race_epochs(self, task: Task, genome: str) -> float:
        """From a timing of that very network, since depthwise layers are far slower on some machines."""
        if genome not in self._race_speeds:
            self._race_speeds[genome] = speed_of(task, genome)
        return min(most_epochs(task.data), self._race_speeds[genome].epochs_in(RACE_SHARE * self.budget.left))

    def admit(self, task: Task, candidates: Candidates) -> None:
        """Give each the epochs of a race that fits its share of the time."""
        self.timetable.rivals = dict(candidates)
        if len(candidates) > 1:
            affordable = {genome: self.race_epochs(task, genome) for genome in candidates}
            # A quicker one gets more, but only as far as more epochs would still help its final training.
            most = max(min(affordable.values()), task.data.epochs * RACE_SHARE / (1 - RACE_SHARE))
            for genome, epochs in affordable.items():
                candidates[genome].race_epochs = max(1, round(min(epochs, most)))
            self.timetable.race_until = self.budget.deadline(RACE_SHARE)
        self.save()

    def _is_race_late(self) -> bool:
        if is_late := self.budget.is_past(self.timetable.race_until):
            self.note("The race was stopped, to leave time for training. Its leader is trained.")
        return is_late

    def race(self, task: Task, candidates: Candidates) -> tuple[str, list[Rung]]:
        timetable = self.timetable
        if not timetable.winner:
            jobs = [task.job(genome, epochs=each.race_epochs) for genome, each in candidates.items()]
            timetable.winner, timetable.heats = _race(task, jobs, candidates, self._is_race_late)
            self.save()
        return timetable.winner, timetable.heats

    def longest_job(self, task: Task, genome: str) -> TrainingJob:
        return task.job(genome, epochs=most_epochs(task.data))

    def allowance(
        self, task: Task, genome: str, teachers: list[Teacher], unlabelled: int
    ) -> Allowance | None:
        timetable = self.timetable
        if timetable.check_epochs is None:
            self._choose_teacher(task, genome, teachers, unlabelled)
            if timetable.teacher or not timetable.check_epochs:
                self.note("The teacher would take more of the time than it is worth, and is not used.")
            self.save()
        if not timetable.check_epochs:
            return None
        return Allowance(teachers[timetable.teacher], timetable.check_epochs, timetable.most_unlabelled)

    def _choose_teacher(self, task: Task, genome: str, teachers: list[Teacher], unlabelled: int) -> None:
        """Enter in the timetable the first teacher that the time allows, or that there is none."""
        timetable, labelled = self.timetable, len(task.data.train)
        epochs = speed_of(task, genome).epochs_in(self.budget.left)
        trainable = labelled * (epochs * (1 - TEACHER_SHARE) / FEWEST_EPOCHS_WITH_UNLABELLED - 1)
        adds_little = not unlabelled and task.weights(genome).origin.is_pretrained
        seconds = (SECOND_TEACHER_SHARE if adds_little else TEACHER_SHARE) * self.budget.left
        for place, teacher in enumerate(teachers):
            affordable = seconds / teacher.seconds_per_image(task.data.train) - labelled
            # A better teacher is not worth leaving out most of the unlabelled images for.
            if affordable >= (0 if teacher is teachers[-1] else min(unlabelled, labelled)):
                timetable.teacher = place
                timetable.most_unlabelled = max(0, int(min(affordable, trainable)))
                timetable.check_epochs = max(1, round(CHECK_SHARE * min(epochs, task.data.epochs)))
                return
        timetable.check_epochs = 0

    def final_job(self, task: Task, genome: str) -> tuple[TrainingJob, Pace]:
        timetable = self.timetable
        if not timetable.training:
            self._fill_the_time(task, genome)
            self.save()
        assert timetable.training
        job = task.job(genome, recipe=timetable.training.recipe, epochs=timetable.training.epochs)
        return job, Pacer(
            self.budget, timetable.epoch_seconds, timetable.closing_seconds, most_epochs(task.data)
        )

    def _fill_the_time(self, task: Task, genome: str) -> None:
        """A short timing gives rough epochs and so the recipe, and a longer one of that recipe the epochs."""
        timetable, budget, data, most = self.timetable, self.budget, task.data, most_epochs(task.data)
        speed = speed_of(task, genome)
        job = task.job(genome, epochs=max(1, round(min(most, speed.epochs_in(budget.left)))))
        timed_images = speed.epochs_in(TIMING_SHARE * budget.left) * len(data.train)
        steps = int(timed_images / job.recipe.batch_size / TIMED_EPOCHS)
        if steps > 1 or job.recipe.name != speed.recipe.name:
            speed = Speed(task, job, min(8, max(1, steps)))
        passes = (1 + altered_passes(data) * (not task.is_fit)) * len(data.test) + self.closing_passes
        # BN's statistics are measured to calibrate, and again to save.
        passes += 2 * min(STATISTICS_BATCHES * job.recipe.batch_size, 2 * len(data.train))
        timetable.closing_seconds = self.closing_seconds + passes * FORWARD_SHARE * speed.per_image
        affordable = speed.epochs_in(budget.left - timetable.closing_seconds)
        changes = {"recipe": job.recipe.name, "epochs": max(1, min(most, math.ceil(affordable)))}
        timetable.training = task.training.model_copy(update=changes)
        timetable.epoch_seconds = speed.epoch_seconds(task.job(genome, **changes).recipe)
        logger.info(
            "Plan: %d epochs of the %s recipe, in about %s.%s",
            len(timetable.epoch_seconds),
            job.recipe.name,
            short_duration(min(sum(timetable.epoch_seconds), max(0, budget.left))),
            " More would add nothing, so this will end early." * (affordable > 1.1 * most),
        )
