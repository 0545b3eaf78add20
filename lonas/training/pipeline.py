"""From candidates to a saved model: race them, bring in any teacher, and train the winner."""

import logging
from dataclasses import replace
from pathlib import Path

from lonas.data.names import data_folder
from lonas.data.readers.unlabelled import UnlabelledImages, image_files
from lonas.data.splits import with_validation_joined
from lonas.errors import LonasError
from lonas.loading import with_other_resolutions
from lonas.network.hub import folder_of
from lonas.network.origin import EXAMPLE_TEACHER
from lonas.runs.summary import TeacherCheck, TrainingSummary
from lonas.training.distillation.cache import TeacherCache
from lonas.training.distillation.teacher import Teacher, TeacherOptions, TimmBackbone
from lonas.training.doubtful_labels import doubtful_labels
from lonas.training.held_out import with_images_held_out
from lonas.training.schedule import Candidates, Schedule
from lonas.training.successive_halving import SuccessiveHalving
from lonas.training.task import Task
from lonas.training.time_budget import TimeBudget
from lonas.training.train import train_and_save

logger = logging.getLogger(__name__)

NO_TEACHER = (
    f"--unlabelled needs a teacher to label the images, and this network has no donor. Add one, like "
    f"--teacher {EXAMPLE_TEACHER}"
)


def teacher_options(
    teacher: str | Path | None, unlabelled: str | Path | None, budget: TimeBudget | None
) -> TeacherOptions:
    """Check the folder and fetch the teacher now, so that a mistake costs no time."""
    if folder := Path(unlabelled).expanduser().absolute() if unlabelled else None:
        image_files(folder)
    if teacher and budget:
        folder_of(str(teacher), "teacher", budget.paused)
    return TeacherOptions(TimmBackbone(str(teacher)) if teacher else None, folder)


def train_winner(
    task: Task,
    candidates: Candidates,
    schedule: Schedule,
    options: TeacherOptions,
    joins_validation: bool = False,
) -> TrainingSummary:
    """The caller holds the folder's lock. The same call carries on."""
    task.data.keep_manifest_in(task.folder)
    winner, rungs = schedule.race(task, candidates)
    if joins_validation and task.data.validation:
        logger.info("The %d validation images now train too.", len(task.data.validation))
        task = replace(task, data=with_validation_joined(task.data), held_out=0)
    doubts = []
    if task.data.is_for_the_field:
        doubts = doubtful_labels(task.data, task.weights(winner).donor_network(), task.device)
    longest = schedule.longest_job(task, winner)
    data = with_other_resolutions(task.data, bool(longest.recipe.zoom))
    if longest.recipe.outliers or longest.recall:
        data = with_images_held_out(data, longest.recall, task.start)
    task, check = replace(task, data=data), None
    if options.backbone or options.unlabelled:
        task, check = _with_teacher(task, winner, schedule, options)
    job, pace = schedule.final_job(task, winner)
    summary = train_and_save(task, job, rungs, check, pace, doubts)
    return summary.model_copy(update={"heats": summary.heats or rungs})


def _with_teacher(
    task: Task, genome: str, schedule: Schedule, options: TeacherOptions
) -> tuple[Task, TeacherCheck | None]:
    """Label the task's images by the teacher, unless it is too slow, or worse than its student."""
    data, settings, named = task.data, task.settings, options.backbone
    backbones = [named, task.weights(genome).donor_network() if options.unlabelled else None]
    if not (teachers := [Teacher(each, data.image_size, task.device) for each in backbones if each]):
        raise LonasError(NO_TEACHER)
    count = len(image_files(options.unlabelled)) if options.unlabelled else 0
    if not (allowance := schedule.allowance(task, genome, teachers, count)):
        return task, None
    (teacher, check_epochs, most), unlabelled = allowance, None
    if options.unlabelled and most != 0:
        folder = data_folder(settings.data_dir)
        unlabelled = UnlabelledImages(options.unlabelled, most, data, folder, settings.skip_damaged)
    if count and most is not None and most < count:
        logger.info("The time allows %d of the %d unlabelled images.", most, count)
    cache = TeacherCache(teacher, data, unlabelled, task.folder)
    taught = replace(task, data=cache.taught(), teacher=cache.digest, keeps_donor=True)
    if "checking" in cache.tensors:  # Release 0.3 began this training, and has made its own check.
        is_turned_down = task.has_begun(schedule.final_job(task, genome)[0])
        return task if is_turned_down else replace(taught, keeps_donor=False), None
    alone = replace(task, data=cache.with_validation)
    rung = SuccessiveHalving(alone).rung(alone.job(genome), check_epochs)
    check = TeacherCheck(
        teacher=cache.header.teacher,
        images=rung.images or 0,
        teacher_accuracy=cache.header.validation_accuracy,
        alone_accuracy=rung.validation_accuracy,
    )
    logger.log(logging.INFO if check.is_used else logging.WARNING, "%s", check)
    return taught if check.is_used else task, check
