"""Train a found genome."""

import logging
from dataclasses import dataclass, replace
from pathlib import Path
from time import monotonic
from typing import TYPE_CHECKING, Any

from lonas.budget import Budget, limit_settings
from lonas.data.dataset import ImageData
from lonas.data.names import BUILTIN, canonical_name
from lonas.data.older import reading_by
from lonas.data.reading import LABELLING, RULES
from lonas.data.splits import train_and_validation
from lonas.errors import LonasError, unknown
from lonas.files import require_own, sole_writer
from lonas.hardware import choose_device, using_threads, with_own_torch_state
from lonas.intervals import Interval
from lonas.loading import data_of, network_spec, recognised
from lonas.model.remembering import suited_to
from lonas.model.start import Start
from lonas.runs.model_card import MODEL_FILE
from lonas.runs.plan import Duration, Rival, Timetable
from lonas.runs.run import (
    RUNS,
    Checkpoint,
    default_folder,
    names_a_genome,
    read_checkpoint,
    run_folder,
)
from lonas.runs.summary import SUMMARY_FILE, Heat, TrainingSummary
from lonas.seeds import derive_seed
from lonas.settings.config import configuration_of, merge_sources
from lonas.settings.fields import DataSettings, Settings
from lonas.settings.recipe import AUTO, TrainingSettings
from lonas.settings.request import with_absolute_paths
from lonas.spaces.registry import space_type_of
from lonas.spaces.spec import FROM_RULES
from lonas.training.clock import Clock
from lonas.training.course import Course, Rivals
from lonas.training.entrants import finalists_of, hand_designs, require_trainable
from lonas.training.older import data_by_older_rules, default_recipe_of_its_day, has_member_in
from lonas.training.teaching import tutor_for
from lonas.training.timed import RACE_ENDS, TimedCourse
from lonas.training.train import foretell_long_training
from lonas.validation import validated

if TYPE_CHECKING:
    from lonas.spaces.reg.genome import Genome

logger = logging.getLogger(__name__)

RETRAIN_SETTINGS = (*DataSettings.model_fields, *FROM_RULES, "seed", "device", "target", "clock")


@dataclass(frozen=True)
class TrainingResult:
    """Accuracies are in percent, on the test images, after the last epoch."""

    model_path: Path
    genome: str
    epochs: int
    test_accuracy: float
    balanced_accuracy: float
    heats: list[Heat]
    test_images: int
    test_interval: Interval


@with_own_torch_state()
@using_threads(None)
def retrain(
    source: "str | Path | Genome | None" = None,
    epochs: int | None = None,
    out: str | Path | None = None,
    *,
    top: int = 1,
    member: int | None = None,
    baselines: bool = False,
    init: str | Path | None = None,
    teacher: str | Path | None = None,
    unlabelled: str | Path | None = None,
    batch_size: int | None = None,
    time: str | float | None = None,
    preset: str | None = None,
    config: str | Path | None = None,
    **settings: Any,
) -> TrainingResult:
    """Train a genome, a hand design or a run's best, and save the model. The same call carries on.

    `top` races a run's fittest first, `baselines` adds the hand designs to the race, and `member` takes one
    of those that `show` lists. The other keywords are the training and data settings, `downsample`, `seed`,
    `device`, for which a run's own are the defaults, and the limits that scale hand designs.
    `init` is a model to fine-tune, in the place of `source`. `teacher` is a timm model to learn from, which
    also labels the images in `unlabelled`. `batch_size` is here another name for `train_batch_size`.
    `time`, like "30m" or in seconds, sets the epochs in the place of `epochs`.
    """
    if time is not None and epochs:
        raise LonasError("Give --time or --epochs, not both.")
    clock = None if time is None else Clock(validated(Duration, {"time": time}).time, monotonic())
    known = (*RETRAIN_SETTINGS, *TrainingSettings.model_fields, *limit_settings())
    for name in settings:
        if name not in known:
            raise unknown("setting for retrain", name, known)
    if batch_size is not None:
        settings["train_batch_size"] = batch_size
    if (source is None) == (init is None) or (init and baselines):
        raise LonasError(
            "Give a run or a genome, or else --init MODEL, which has its own genome and no race."
        )
    checkpoint, start = None, Start.read(init) if init else None
    if start:
        source = start.card.genome
    if isinstance(source, str | Path) and not names_a_genome(source):
        checkpoint = read_checkpoint(source)
        if "donor" not in settings:
            checkpoint.require_its_donor()
        entrants, kind = (
            finalists_of(checkpoint, run_folder(source), top, member),
            checkpoint.settings.space_type,
        )
    elif top != 1 or member is not None:
        raise LonasError("--top and --member choose from a run, and this is a single genome.")
    else:
        entrants, kind = [str(source)], space_type_of(str(source))
        require_trainable(kind)
        kind().parse(entrants[0])  # A typing mistake need not wait for the data.
    if settings.keys() & limit_settings() and not (baselines or kind.design_named(entrants[0])):
        raise LonasError("In retrain, limits only scale hand designs. Name one, or add --baselines.")

    values = merge_sources(preset, config, settings | {"epochs": epochs, "space": kind.name})
    values["format"] = "onnx"  # A genome is given, so no space has to suit a board.
    if start:
        values = {"image_size": start.card.network.image_size} | values
    is_runs_data = checkpoint is not None and _is_same_data(checkpoint, run_folder(str(source)), values)
    inherited_settings = _inherited(checkpoint, is_runs_data) if checkpoint else {}
    chosen, training = configuration_of(inherited_settings | values)
    chosen, inherited = suited_to(start, with_absolute_paths(chosen))
    device, of_data = choose_device(chosen.device), default_folder(chosen.dataset, chosen.seed).name
    tutor = tutor_for(teacher, unlabelled, clock)
    if start:
        folder = RUNS / f"{of_data}-from-{str(start.origin.digest)[:6]}"
    elif checkpoint:
        folder = _folder_in_run(run_folder(str(source)), "" if is_runs_data else of_data, member, entrants[0])
    else:
        name = (
            kind.design_named(entrants[0]) or f"genome-{derive_seed(kind().parse(entrants[0])) % 16**6:06x}"
        )
        folder = RUNS / f"{of_data}-{name}"
    folder = Path(out or folder)
    if checkpoint and is_runs_data:
        data = data_of(chosen, checkpoint.data_rules, stored_in=run_folder(str(source)))
    else:
        data = data_by_older_rules(chosen, folder, inherited) or data_of(chosen, RULES, inherited, folder)
    if "recipe" not in values | inherited_settings:
        default = "fast" if start and not clock and not start.origin.donor else AUTO
        default = default_recipe_of_its_day(data, bool(start), bool(clock)) or default
        training = training.model_copy(update={"recipe": default})
    budget = Budget.of(**{name: limit for name, limit in chosen.limits.items() if name in values})
    space = kind(network_spec(data, chosen), budget)
    rivals: dict[str, str | None] = {space.parse(each): kind.design_named(each) for each in entrants}
    first = next(iter(rivals))
    if baselines:
        searched = checkpoint.settings if checkpoint and member is None else None
        if not budget.most and searched:
            budget = searched.budget
        if not budget.most:
            budget = Budget().capped(space.cost(first))
        timing = searched or Settings()
        rivals |= hand_designs(space.spec, budget, timing.timed_latency, device, timing.runtime)
    data, held_out = _with_validation(data, training.validation)
    course = Course(data, chosen, training, folder, start, tutor, held_out)
    require_own(folder / SUMMARY_FILE, TrainingSummary.KIND)
    with sole_writer(folder):
        summary = _by_the_clock(course, rivals, clock) if clock else _by_the_settings(course, rivals)
    if doubt := (test := summary.test).doubt:
        logger.warning("%s", doubt)
    figures = test.accuracy, test.balanced_accuracy, summary.heats, test.images, test.interval
    return TrainingResult(folder / MODEL_FILE, summary.genome, len(summary.curve), *figures)


def _folder_in_run(run: Path, other_data: str, member: int | None, genome: str) -> Path:
    folder = run / other_data
    return (
        folder
        if member is None or (other_data and has_member_in(folder, genome))
        else folder / f"member-{member}"
    )


def _by_the_settings(course: Course, rivals: Rivals) -> TrainingSummary:
    jobs = [course.job(genome, course.training) for genome in rivals]
    if not any(map(course.has_begun, jobs)):
        foretell_long_training(jobs, course.data, course.device)
    return course.run(rivals)


def _by_the_clock(course: Course, rivals: Rivals, clock: Clock) -> TrainingSummary:
    jobs = [course.job(genome, course.training).identity for genome in rivals]
    tutor = course.tutor and (course.tutor.teacher.name, course.tutor.unlabelled)
    name = f"{derive_seed(jobs, tutor, clock.total) % 16**8:08x}.json"
    path = course.folder / f"timetable-{name}"
    with clock.kept_in(course.folder / f"clock-{name}"):
        plan = (
            Timetable.read(path)
            if path.exists()
            else Timetable(race_until=clock.spent + RACE_ENDS * clock.left)
        )
        timed = TimedCourse(**vars(course), plan=plan, plan_name=path.name, clock=clock)
        if not plan.rivals:
            timed.admit({genome: Rival(design=design) for genome, design in rivals.items()})
        return timed.run(rivals)


def _with_validation(data: ImageData, share: float | None) -> tuple[ImageData, float | None]:
    """Return the data, and the share of its training images that now validate."""
    if share and data.validation:
        logger.warning("%s has validation images of its own, so --validation holds out no more.", data.name)
    if not share or data.validation:
        return data, None
    train, validation = train_and_validation(data, share)
    return replace(data, train=train, validation=validation), share


def _is_same_data(checkpoint: Checkpoint, run: Path, values: dict[str, Any]) -> bool:
    """The same images are the same data set, wherever they lie."""
    searched = checkpoint.settings
    if "dataset" not in values or (name := canonical_name(str(values["dataset"]))) == searched.dataset:
        return True
    if name in BUILTIN or searched.dataset in BUILTIN:
        return False
    place = {"dataset": name, "data_dir": str(values.get("data_dir") or searched.data_dir)}
    moved = searched.model_copy(update=place)
    reading = reading_by(checkpoint.data_rules)
    return recognised(moved, reading, [checkpoint.data_fingerprint], stored_in=run) is not None


def _inherited(checkpoint: Checkpoint, is_same_data: bool) -> dict[str, Any]:
    """The run's settings that are defaults here. Other data gets its own size, flips, channels and labels."""
    searched = checkpoint.settings.model_dump()
    of_the_data = {"image_size", "flips", "channels", *LABELLING}
    names = {*RETRAIN_SETTINGS} - {"device"} - (set() if is_same_data else of_the_data)
    return {name: searched[name] for name in names & searched.keys()} | checkpoint.training
