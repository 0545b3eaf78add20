"""From rivals to a saved model: race them, check a teacher, and train the winner."""

import logging
from dataclasses import dataclass
from pathlib import Path

import torch

from lonas.data.dataset import ImageData
from lonas.data.splits import with_validation_joined
from lonas.hardware import choose_device
from lonas.loading import with_other_views
from lonas.model.start import Start
from lonas.runs.job import TrainingJob
from lonas.runs.summary import Heat, TeacherCheck, TrainingSummary
from lonas.settings.fields import Settings
from lonas.settings.recipe import TrainingSettings
from lonas.training.loop import Pace
from lonas.training.race import Race
from lonas.training.teaching import Tutor
from lonas.training.train import finished_summary, job_for, train_and_save

logger = logging.getLogger(__name__)

CHECKS_IN_A_TRAINING = 4
# Each genome, with its name if it is a hand design.
Rivals = dict[str, str | None]


@dataclass
class Course:
    """Its lengths are those of the settings. `TimedCourse` takes them from a clock."""

    data: ImageData
    settings: Settings
    training: TrainingSettings
    folder: Path
    start: Start | None = None
    tutor: Tutor | None = None
    held_out: float | None = None
    """The share of the training images that were made the validation split."""
    joins_validation: bool = False
    """After the race, the data's own validation images train too."""

    @property
    def device(self) -> torch.device:
        return choose_device(self.settings.device)

    def job(self, genome: str, training: TrainingSettings, data: ImageData | None = None) -> TrainingJob:
        job = job_for(genome, data or self.data, self.settings, training, self.start)
        return job.model_copy(update={"validation": self.held_out})

    def has_begun(self, job: TrainingJob) -> bool:
        return (self.folder / job.state_name).exists() or finished_summary(job, self.folder) is not None

    def run(self, rivals: Rivals) -> TrainingSummary:
        """The caller holds the folder's lock. The same call carries on."""
        self.data.keep_manifest_in(self.folder)
        winner, heats = self.race(rivals)
        if self.joins_validation and self.data.validation:
            logger.info("The %d validation images now train too.", len(self.data.validation))
            self.data, self.held_out = with_validation_joined(self.data), 0
        self.data = with_other_views(self.data, self.may_zoom(winner))
        data, check, digest = self._taught(winner)
        training, pace = self.schedule(winner, data)
        job = self.job(winner, training, data).model_copy(update={"teacher": digest})
        summary = train_and_save(
            job,
            data,
            self.settings,
            self.folder,
            self.device,
            training.compile,
            heats,
            check,
            self.start,
            pace,
        )
        return summary.model_copy(update={"heats": summary.heats or heats})

    def race(self, rivals: Rivals) -> tuple[str, list[Heat]]:
        if len(rivals) == 1:
            return next(iter(rivals)), []
        # The search's finalists usually end ahead, which a few hundred images cannot show.
        designs = {genome for genome, design in rivals.items() if design}
        race = Race(self.data, self.training, self.folder, self.device, designs, self.ends_race)
        winner, heats = race.run(
            [self.job(each, self.race_training(each)) for each in rivals], self.has_begun
        )
        return winner.genome, [heat.model_copy(update={"design": rivals[heat.genome]}) for heat in heats]

    def _taught(self, winner: str) -> tuple[ImageData, TeacherCheck | None, str | None]:
        """Return the data to train on, the teacher's check, and its digest if it is used."""
        if not self.tutor:
            return self.data, None, None
        lesson = self.tutor.lesson(self.data, self.settings, self.folder)
        taught = lesson.taught()
        check = lesson.check(
            self.job(winner, self.training), self.check_epochs(winner, taught), self.training, self.start
        )
        return (taught, check, lesson.digest) if check.is_used else (self.data, check, None)

    def race_training(self, genome: str) -> TrainingSettings:
        """The heats together cost about as much as this."""
        return self.training

    def ends_race(self) -> bool:
        return False

    def may_zoom(self, winner: str) -> bool:
        return bool(self.job(winner, self.training).recipe.zoom)

    def check_epochs(self, winner: str, taught: ImageData) -> int:
        return max(1, self.job(winner, self.training).recipe.epochs // CHECKS_IN_A_TRAINING)

    def schedule(self, winner: str, data: ImageData) -> tuple[TrainingSettings, Pace | None]:
        return self.training, None
