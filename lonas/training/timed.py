"""A course that fills a given time. It saves each decision, so that the same call carries on from any."""

import logging
import math
from dataclasses import dataclass, field

from lonas.data.dataset import ImageData
from lonas.progress import short_duration
from lonas.runs.plan import Rival, Timetable
from lonas.runs.summary import Heat
from lonas.settings.recipe import AUTO, TrainingSettings, can_zoom
from lonas.training.batch_norm import STATISTICS_BATCHES
from lonas.training.clock import Clock, Pacer
from lonas.training.course import Course, Rivals
from lonas.training.loop import Pace
from lonas.training.speed import FORWARD_SHARE, SHORT, TIMED_EPOCHS, Speed

logger = logging.getLogger(__name__)

# Shares of the time that is left.
RACE_SHARE, CHECK_SHARE, TIMED_SHARE = 0.12, 0.1, 0.015
# On a machine that has slowed down, the race is cut off after this share of the whole.
RACE_ENDS = 0.33
# Of the data's usual epochs. After a heat that left nothing to learn, the usual ones are the most.
MOST_EPOCHS_FACTOR, PERFECT = 6, 99.5
# The saved model runs the test images once for each way of shrinking them.
TEST_PASSES = 3
RACE_WAS_CUT = "The race was stopped, to leave time for training. Its leader is trained."


def most_epochs(data: ImageData, best_heat: float) -> int:
    return data.epochs * (1 if best_heat >= PERFECT else MOST_EPOCHS_FACTOR)


def fair_race_epochs(affordable: dict[str, float], data: ImageData) -> dict[str, int]:
    """A quicker rival gets more, but only as far as its final training would stay within the usual epochs.

    Past those, more epochs add little to the final training, though they would decide a short heat.
    """
    most = max(min(affordable.values()), data.epochs * RACE_SHARE / (1 - RACE_SHARE))
    return {genome: max(1, round(min(epochs, most))) for genome, epochs in affordable.items()}


@dataclass(kw_only=True)
class TimedCourse(Course):
    plan: Timetable
    plan_name: str
    clock: Clock
    closing_passes: int = 0
    """Images that the caller will run through the model afterwards."""
    _speeds: dict[str, Speed] = field(default_factory=dict)

    def save(self) -> None:
        self.plan.write(self.folder / self.plan_name)

    def note(self, cut: str) -> None:
        if cut not in self.plan.cuts:
            logger.info("%s", cut)
            self.plan.cuts.append(cut)

    def epochs_in(self, seconds: float, genome: str) -> float:
        """Of heats, from a timing of that very network: depthwise layers are far slower on some machines."""
        job = self.job(genome, SHORT)
        if genome not in self._speeds:
            self._speeds[genome] = Speed(job, self.data, self.device, self.start)
        return self._speeds[genome].epochs_in(seconds, job.recipe)

    def admit(self, rivals: dict[str, Rival]) -> None:
        """Give each rival the epochs of a race that fits its share of the time."""
        if len(rivals) > 1:
            seconds, most = RACE_SHARE * self.clock.left, most_epochs(self.data, 0)
            affordable = {genome: min(most, self.epochs_in(seconds, genome)) for genome in rivals}
            for genome, epochs in fair_race_epochs(affordable, self.data).items():
                rivals[genome].race_epochs = epochs
        self.plan.rivals = rivals
        self.save()

    def _with(self, **changes: object) -> TrainingSettings:
        # Compiling would take a share of the time that no timing foresees.
        return self.training.model_copy(update={"compile": bool(self.training.compile), **changes})

    def race(self, rivals: Rivals) -> tuple[str, list[Heat]]:
        plan = self.plan
        if not plan.winner:
            plan.winner, plan.heats = super().race(rivals)
            self.save()
        return plan.winner, plan.heats

    def race_training(self, genome: str) -> TrainingSettings:
        return self._with(epochs=self.plan.rivals[genome].race_epochs)

    def ends_race(self) -> bool:
        if is_late := self.clock.is_past(self.plan.race_until):
            self.note(RACE_WAS_CUT)
        return is_late

    def may_zoom(self, winner: str) -> bool:
        is_open = self.training.recipe == AUTO
        return can_zoom(self.data.image_size, self.data.native_size) if is_open else super().may_zoom(winner)

    def check_epochs(self, winner: str, taught: ImageData) -> int:
        if not self.plan.check_epochs:
            job = self.job(winner, SHORT, taught)
            epochs = Speed(job, taught, self.device, self.start).epochs_in(
                CHECK_SHARE / 2 * self.clock.left, job.recipe
            )
            self.plan.check_epochs = max(1, min(round(epochs), self.data.epochs))
            self.save()
        return self.plan.check_epochs

    def schedule(self, winner: str, data: ImageData) -> tuple[TrainingSettings, Pace]:
        plan = self.plan
        most = most_epochs(data, max((heat.validation_accuracy for heat in plan.heats), default=0))
        plan.training = plan.training or self._filling_the_time(winner, data, most)
        self.save()
        return plan.training, Pacer(self.clock, plan.epoch_seconds, plan.closing_seconds, most)

    def _filling_the_time(self, winner: str, data: ImageData, most: int) -> TrainingSettings:
        plan, clock, first = self.plan, self.clock, self.job(winner, SHORT, data)
        speed = Speed(first, data, self.device, self.start)
        epochs = max(1, round(min(most, speed.epochs_in(clock.left, first.recipe))))
        job = self.job(winner, self._with(epochs=epochs), data)
        timed_images = speed.epochs_in(TIMED_SHARE * clock.left, first.recipe) * len(data.train)
        steps = int(timed_images / job.recipe.batch_size / TIMED_EPOCHS)
        if steps > 1 or job.recipe.name != first.recipe.name:
            speed = Speed(job, data, self.device, self.start, min(8, max(1, steps)))
        passes = (TEST_PASSES if data.tolerates_rough_shrinking else 1) * len(data.test) + self.closing_passes
        passes += 2 * min(
            STATISTICS_BATCHES * job.recipe.batch_size, 2 * len(data.train)
        )  # To calibrate, and save.
        plan.closing_seconds += passes * FORWARD_SHARE * speed.per_image
        affordable = speed.epochs_in(clock.left - plan.closing_seconds, job.recipe)
        training = self._with(recipe=job.recipe.name, epochs=max(1, math.floor(min(most, affordable + 0.9))))
        plan.epoch_seconds = speed.epoch_seconds(self.job(winner, training, data).recipe)
        logger.info(
            "Plan: %d epochs of the %s recipe, in about %s.%s",
            training.epochs,
            training.recipe,
            short_duration(min(sum(plan.epoch_seconds), max(0, clock.left))),
            " More would add nothing, so this will end early." * (affordable > 1.1 * most),
        )
        return training
