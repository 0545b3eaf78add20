"""`retrain`: train a genome, a hand design or the best of a search."""

import logging
from dataclasses import dataclass, replace
from pathlib import Path
from time import monotonic
from typing import TYPE_CHECKING, Any

from lonas.costs.budget import Budget, limit_settings
from lonas.data.dataset import ImageData
from lonas.data.names import BUILTIN, canonical_name, data_folder
from lonas.data.negatives import negatives_folder, with_negatives
from lonas.data.older import reading_by
from lonas.data.reading import LABELLING, RULES
from lonas.data.splits import train_and_validation
from lonas.errors import LonasError, unknown
from lonas.loading import data_of, network_spec, recognised
from lonas.model.initial import InitialModel
from lonas.model.training_data import suited_to
from lonas.quantities.intervals import Interval
from lonas.runs.model_card import MODEL_FILE
from lonas.runs.run import (
    RUNS,
    Checkpoint,
    default_folder,
    latest_run,
    names_a_genome,
    read_checkpoint,
    run_folder,
)
from lonas.runs.summary import SUMMARY_FILE, Rung, TrainingSummary
from lonas.runs.timetable import TimedCandidate, Timetable
from lonas.runtime.hardware import choose_device, using_threads, with_own_torch_state
from lonas.runtime.progress import rough_duration
from lonas.runtime.seeds import derive_seed
from lonas.settings.config import configuration_of, merge_sources, settings_for
from lonas.settings.fields import SPACE_WITH_A_DONOR, DataSettings, Settings
from lonas.settings.fit import Duration, FitOptions
from lonas.settings.recipe import AUTO, TrainingSettings
from lonas.settings.request import with_absolute_paths
from lonas.spaces.registry import space_of, space_type_of
from lonas.spaces.spec import FROM_RULES
from lonas.storage.files import require_own, sole_writer
from lonas.training.candidates import finalists_of, hand_designs, require_trainable
from lonas.training.distillation.teacher import TeacherOptions
from lonas.training.held_out import require_recall
from lonas.training.older import data_by_older_rules, default_recipe_of_its_day, has_member_in
from lonas.training.pipeline import NO_TEACHER, teacher_options, train_winner
from lonas.training.recipes import fast_recipe
from lonas.training.schedule import Candidates, Schedule, TimedSchedule
from lonas.training.speed import Speed
from lonas.training.task import Task
from lonas.training.time_budget import TimeBudget
from lonas.validation import validated

if TYPE_CHECKING:
    from lonas.spaces.reg.genome import Genome

logger = logging.getLogger(__name__)

LONG_SECONDS, MACS_WORTH_TIMING, TIMED_BATCH = 3600, 10**12, 16
OWN_SETTINGS = "time", "init", "teacher", "unlabelled", "negatives"
RETRAIN_SETTINGS = (*DataSettings.model_fields, *FROM_RULES, "seed", "device", "target", "clock")


@dataclass(frozen=True)
class TrainingResult:
    """Accuracies are in percent, on the test images, after the last epoch."""

    model_path: Path
    genome: str
    epochs: int
    test_accuracy: float
    balanced_accuracy: float
    heats: list[Rung]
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
    negatives: str | Path | None = None,
    batch_size: int | None = None,
    time: str | float | None = None,
    preset: str | None = None,
    config: str | Path | None = None,
    **settings: Any,
) -> TrainingResult:
    """Train a genome, a hand design or a run's best, by default the latest's, and save the model.

    The same call carries on.
    `top` races a run's fittest first, `baselines` adds the hand designs to the race, and `member` takes one
    of those that `show` lists. The other keywords are the training and data settings, `downsample`, `seed`,
    `device`, for which a run's own are the defaults, and the limits that scale hand designs.
    `init` is a model to fine-tune, in the place of `source`. `teacher` is a timm model to learn from, which
    also labels the images in `unlabelled`. `negatives` is a folder of images of none of the classes.
    `batch_size` is here another name for `train_batch_size`.
    `time`, like "30m" or in seconds, sets the epochs in the place of `epochs`.
    """
    began, known = monotonic(), (*RETRAIN_SETTINGS, *TrainingSettings.model_fields, *limit_settings())
    if time is not None and epochs:
        raise LonasError("Give --time or --epochs, not both.")
    from_file = settings_for("retrain", config, lambda name, value: name in (*known, *OWN_SETTINGS, "preset"))
    in_file = validated(FitOptions, {name: from_file.pop(name) for name in OWN_SETTINGS if name in from_file})
    teacher, unlabelled = teacher or in_file.teacher, unlabelled or in_file.unlabelled
    of_no_class = negatives_folder(negatives or in_file.negatives)
    init = init or (in_file.init if source is None else None)
    if time is None and "time" in in_file.model_fields_set and not (epochs or "epochs" in from_file):
        time = in_file.time
    time_budget = None if time is None else TimeBudget(validated(Duration, {"time": time}).time, began)
    for name in settings:
        if name not in known:
            raise unknown("setting for retrain", name, known)
    if batch_size is not None:
        settings["train_batch_size"] = batch_size
    source = source or (None if init else latest_run())
    if init and (source or baselines):
        raise LonasError(
            "Give a run or a genome, or else --init MODEL, which has its own genome and no race."
        )
    checkpoint, start = None, InitialModel.read(init) if init else None
    if start:
        source = start.card.genome
    if isinstance(source, str | Path) and not names_a_genome(source):
        checkpoint = read_checkpoint(source)
        if "donor" not in settings:
            checkpoint.require_its_donor()
        genomes, kind = (
            finalists_of(checkpoint, run_folder(source), top, member),
            checkpoint.settings.space_type,
        )
    elif top != 1 or member is not None:
        raise LonasError("--top and --member choose from a run, and this is a single genome.")
    else:
        genomes, kind = [str(source)], space_type_of(str(source))
        require_trainable(kind)
        kind().parse(genomes[0])  # A typing mistake need not wait for the data.
    if settings.keys() & limit_settings() and not (baselines or kind.design_named(genomes[0])):
        raise LonasError("In retrain, limits only scale hand designs. Name one, or add --baselines.")

    if kind.name != SPACE_WITH_A_DONOR:
        from_file.pop("donor", None)
    values = merge_sources(preset, from_file, settings | {"epochs": epochs, "space": kind.name})
    values["format"] = "onnx"  # A genome is given, so no space has to suit a board.
    if start:
        values = {"image_size": start.card.network.image_size} | values
    is_runs_data = checkpoint is not None and _is_same_data(checkpoint, run_folder(str(source)), values)
    of_the_run = _settings_of_the_run(checkpoint, is_runs_data) if checkpoint else {}
    chosen, training = configuration_of(of_the_run | values)
    chosen, already_seen = suited_to(start, with_absolute_paths(chosen))
    device, of_data = choose_device(chosen.device), default_folder(chosen.dataset, chosen.seed).name
    teaching = teacher_options(teacher, unlabelled, time_budget)
    if start:
        folder = RUNS / f"{of_data}-from-{str(start.origin.digest)[:6]}"
    elif checkpoint:
        folder = _folder_in_run(run_folder(str(source)), "" if is_runs_data else of_data, member, genomes[0])
    else:
        name = kind.design_named(genomes[0]) or f"genome-{derive_seed(kind().parse(genomes[0])) % 16**6:06x}"
        folder = RUNS / f"{of_data}-{name}"
    folder = Path(out or folder)
    if checkpoint and is_runs_data:
        data = data_of(chosen, checkpoint.data_rules, stored_in=run_folder(str(source)))
    else:
        data = data_by_older_rules(chosen, folder, already_seen) or data_of(
            chosen, RULES, already_seen, folder
        )
    if "recipe" not in values | of_the_run:
        default = default_recipe_of_its_day(data, bool(start), bool(time_budget)) or AUTO
        training = training.model_copy(update={"recipe": default})
    budget = Budget.of(**{name: limit for name, limit in chosen.limits.items() if name in values})
    space = kind(network_spec(data, chosen), budget)
    designs = {space.parse(each): kind.design_named(each) for each in genomes}
    if baselines:
        searched = checkpoint.settings if checkpoint and member is None else None
        if not budget.most and searched:
            budget = searched.budget
        if not budget.most:
            budget = Budget().capped(space.cost(next(iter(designs))))
        timing = searched or Settings()
        designs |= hand_designs(space.spec, budget, timing.timed_latency, device, timing.runtime)
    data, held_out = _with_validation(data, training.validation)
    data = with_negatives(data, of_no_class, data_folder(chosen.data_dir), chosen.skip_damaged)
    require_recall(data, training.recall, start)
    task = Task(data, chosen, training, folder, start, held_out)
    if unlabelled and not teacher and not all(task.weights(each).origin.is_pretrained for each in designs):
        raise LonasError(NO_TEACHER)
    candidates = {genome: TimedCandidate(design=design) for genome, design in designs.items()}
    require_own(folder / SUMMARY_FILE, TrainingSummary.KIND)
    with sole_writer(folder):
        if time_budget:
            summary = _in_the_time(task, candidates, teaching, time_budget)
        else:
            _foretell_long_training(task, candidates)
            summary = train_winner(task, candidates, Schedule(), teaching)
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


def _foretell_long_training(task: Task, candidates: Candidates) -> None:
    """Before anything is compiled or raced, say how long a long training is, and how long `fast` would be."""
    job, data, fast = task.job(next(iter(candidates))), task.data, fast_recipe(task.data)
    macs = space_of(job.genome, job.network).cost(job.genome)["macs"] * job.recipe.epochs * len(data.train)
    if macs < MACS_WORTH_TIMING or any(task.has_begun(task.job(each)) for each in candidates):
        return
    # A large network's timing would take a CPU long on whole batches.
    batch_size = TIMED_BATCH if task.device.type == "cpu" else job.recipe.batch_size
    speed = Speed(task, task.job(job.genome, recipe="standard", train_batch_size=batch_size))
    # A race costs about one more training.
    per_epoch = min(2, len(candidates)) * len(data.train) * speed.per_image
    seconds, by_fast = (
        per_epoch * each.epochs * each.pixel_share(data.image_size) for each in (job.recipe, fast)
    )
    if seconds > LONG_SECONDS:
        advice = f" --recipe fast, with its {fast.epochs} epochs, would take about {rough_duration(by_fast)}."
        logger.info(
            "Uncompiled, this will take about %s.%s",
            rough_duration(seconds),
            advice * (by_fast < seconds / 2),
        )


def _in_the_time(
    task: Task, candidates: Candidates, teaching: TeacherOptions, budget: TimeBudget
) -> TrainingSummary:
    # Compiling would take a share of the time that no timing foresees.
    task = replace(task, training=task.training.model_copy(update={"compile": bool(task.training.compile)}))
    teacher = (teaching.backbone.name, teaching.unlabelled) if teaching.backbone else teaching.unlabelled
    jobs = [task.job(genome).identity for genome in candidates]
    name = f"{derive_seed(jobs, teacher, budget.total) % 16**8:08x}.json"
    path = task.folder / f"timetable-{name}"
    with budget.kept_in(task.folder / f"clock-{name}"):
        schedule = TimedSchedule(budget, Timetable.read(path) if path.exists() else Timetable(), path)
        if not schedule.timetable.rivals:
            schedule.admit(task, candidates)
        return train_winner(task, schedule.timetable.rivals, schedule, teaching)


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


def _settings_of_the_run(checkpoint: Checkpoint, is_same_data: bool) -> dict[str, Any]:
    """The run's settings that are defaults here. Other data gets its own size, augmentations and labels."""
    searched = checkpoint.settings.model_dump()
    of_the_data = {"image_size", "flips", "augment", "channels", *LABELLING}
    names = {*RETRAIN_SETTINGS} - {"device"} - (set() if is_same_data else of_the_data)
    return {name: searched[name] for name in names & searched.keys()} | checkpoint.training
