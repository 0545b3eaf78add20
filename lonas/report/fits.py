"""A finished fit, as plain data and as text."""

from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from lonas.boards.targets import ANY
from lonas.costs.kinds import COSTS
from lonas.errors import LonasError, visible
from lonas.quantities.intervals import Interval, interval_of
from lonas.report.boards import milliseconds, speed_in_words
from lonas.report.exports import accuracy_of_export, export_at, files_in_words, frame_of
from lonas.report.records import board_record
from lonas.report.tables import Table
from lonas.report.training import doubtful_paths, operating_point_record, race_summary
from lonas.runs.evaluation import Verdict
from lonas.runs.export_record import ExportRecord, record_of
from lonas.runs.plan import FitPlan
from lonas.runs.run import PLAN_FILE, quoted
from lonas.runs.summary import TrainingSummary
from lonas.runs.timetable import CLOCK_FILE, TimeSpent, timetable_of_fit
from lonas.runs.trainings import finished_training, trainings_below
from lonas.spaces.registry import space_of

# In points: an interval that says little, and a lead of the training images that shows too few of them.
WIDE_INTERVAL, OVERFITTED = 15, 10
FEW_EPOCHS = 20
OF_THE_FLOAT_MODEL = "The figures below are the float model's. `lonas export` measures the file's own."


@dataclass(frozen=True)
class FitResult:
    """Accuracies are in percent, on the test images. A cost, or a limit, that does not apply is None."""

    folder: Path
    export: Path
    genome: str
    image_size: tuple[int, int]
    epochs: int
    test_accuracy: float
    exported_accuracy: float
    params: int
    max_params: int | None
    macs: int
    max_macs: int | None
    flash: int
    max_flash: int | None
    ram: int | None
    max_ram: int | None
    latency: float | None
    max_latency: float | None
    seconds: float
    time: float
    test_images: int
    test_interval: Interval
    exported_interval: Interval
    beats_chance: bool
    within_limits: bool
    target: str
    instructions: int | None
    """On a Cortex-M4, as int8."""
    megahertz: float
    calibration_error: float | None
    donor: str | None
    verdict: Verdict
    balanced_accuracy: float
    recalls: dict[str, float]
    """Of each class that has test images."""
    missing_donor: str | None
    """Why it has none, if one was wanted and could not be loaded."""
    augmentations: list[str] | None
    """A fit of release 0.3 does not say."""
    harmful_augmentations: dict[str, float] | None
    camera_accuracies: dict[str, float]
    """Under each simulated fault."""
    rejected: int | None
    """The test images that it wrongly takes for none of its classes."""
    operating_point: dict[str, Any] | None
    doubtful_labels: list[str]
    """The paths of training images, the most doubtful first."""
    front: "tuple[FitResult, ...]" = ()
    """With --pareto, every member, from the slowest to the fastest."""


def training_behind(export: Path) -> TrainingSummary:
    """That of the exported model, which a later retrain may have moved aside. Its figures are the file's."""
    if not (record := record_of(export)):
        raise LonasError(
            f"{export} is not the file that this fit wrote. Move it away, and fit writes it again."
        )
    for training in filter(None, (finished_training(export.parent), *trainings_below(export.parent))):
        if (summary := training.summary) and record.is_of(record.card, summary, summary.model_checksum):
            return record.as_exported(summary)
    raise LonasError(f"The training behind {export} is gone. Move that file away, and fit makes both again.")


def fit_result(folder: Path) -> FitResult:
    plan, candidates = FitPlan.read(folder / PLAN_FILE), timetable_of_fit(folder).rivals
    training, record = training_behind(path := folder / plan.export_name), export_at(path).record
    genome, spec, clock, test = record.card.genome, record.card.network, folder / CLOCK_FILE, training.test
    space, settings = space_of(genome, spec), plan.request.settings
    limits: dict[str, Any] = {
        f"max_{name}": plan.members[0].settings.limits[f"max_{name}"]
        for name in ("params", "macs", "flash", "ram")
    }
    if record.test_accuracy is None or record.exported_accuracy is None:
        raise LonasError(
            f"{path} was exported again without its images. Move it away, and fit writes it again."
        )
    images, board = record.test_images or test.images, {}
    with suppress(LonasError):  # Another package's space has no operators.
        board = board_record(genome, space)
    ram = record.ram or (settings.limits["max_ram"] and board.get("ram"))
    count, latency = record.instructions or board.get("instructions"), None
    if settings.timed_latency and genome in candidates:
        latency = candidates[genome].latency
    elif settings.max_latency:
        latency = milliseconds(count, spec.megahertz, spec.target)
    counts = space.count(genome)
    held = (record.flash, limits["max_flash"]), (ram, limits["max_ram"]), (latency, settings.max_latency)
    return FitResult(
        folder,
        path,
        genome,
        spec.image_size,
        len(training.curve),
        record.test_accuracy,
        record.exported_accuracy,
        params=counts["params"],
        macs=counts["macs"],
        flash=record.flash,
        ram=ram,
        latency=latency,
        **limits,
        max_latency=settings.max_latency,
        seconds=round(TimeSpent.read(clock).seconds, 1) if clock.exists() else 0,
        time=plan.request.options.time,
        test_images=images,
        test_interval=record.test_interval or interval_of(record.test_accuracy, images),
        exported_interval=record.exported_interval or interval_of(record.exported_accuracy, images),
        beats_chance=test.beats_chance,
        verdict=test.verdict,
        balanced_accuracy=test.balanced_accuracy,
        recalls={each.name: each.accuracy for each in test.per_class},
        missing_donor=plan.missing_donor,
        augmentations=training.augmentations,
        harmful_augmentations=training.harmful_augmentations,
        camera_accuracies={each.name: each.accuracy for each in training.camera},
        rejected=test.rejected,
        operating_point=operating_point_record(test),
        doubtful_labels=doubtful_paths(training, record.card.dataset),
        within_limits=all(cost <= limit for cost, limit in held if cost and limit),
        donor=record.card.origin.donor if record.card.origin else None,
        target=spec.target,
        instructions=count,
        megahertz=spec.megahertz,
        calibration_error=training.calibration.error if training.calibration else None,
    )


def fit_record(result: FitResult) -> dict[str, Any]:
    paths = {"folder": str(result.folder), "export": str(result.export)}
    return asdict(result) | paths | {"front": list(map(fit_record, result.front))}


def cost_table(result: FitResult, plan: FitPlan) -> Table:
    rows, asked = [], plan.request.settings.limits
    for name, cost in COSTS.items():
        if amount := getattr(result, name, None):
            limit = getattr(result, f"max_{name}")
            notes = [cost.title or name]
            notes += [f"on {'every target' if result.target == ANY else result.target}"] * (name == "ram")
            notes += ["limit set by fit, for this time and data"] * (limit != asked[f"max_{name}"])
            rows.append([cost.format(amount), cost.format(limit) if limit else "-", ", ".join(notes)])
    if result.latency:
        where = "here" if plan.request.settings.timed_latency else f"on {result.target}, estimated"
        rows.append([f"{float(f'{result.latency:.3g}'):g}", f"{result.max_latency:g}", f"ms {where}"])
    return Table(["cost", "limit", ""], [*rows, [f"{result.seconds:.0f}", f"{result.time:g}", "seconds"]])


def search_in_words(plan: FitPlan) -> str:
    if not (search := (member := plan.members[0]).search):
        return ""
    niches = ", ".join(
        f"{each.space} at {each.image_size[0]}×{each.image_size[1]} {each.best:.2f}" for each in member.niches
    )
    scored = sum(each.scored for each in member.niches)
    count = "one network" if scored == 1 else f"{scored} networks"
    return f"The search scored {count} in {search.seconds:.0f} s. The best score of each kind: {niches}."


def speed_and_frame(result: FitResult, record: ExportRecord) -> str:
    return (
        f"{speed_in_words(result.instructions, result.megahertz, result.target)} {frame_of(record)}".strip()
    )


def advice_on(result: FitResult, training: TrainingSummary) -> list[str]:
    test, (low, high) = training.test, result.exported_interval
    lines = [test.doubt] if test.doubt else []
    if result.missing_donor:
        lines.append(
            f"This fit had no donor, and started from scratch. {result.missing_donor} Once there is one, the "
            "same command fits again."
        )
    if not result.within_limits:
        lines.append("The file is over a limit. Fit again with a slightly lower one, and another --out.")
    if result.epochs < FEW_EPOCHS:
        epochs = "one epoch" if result.epochs == 1 else f"{result.epochs} epochs"
        lines.append(f"There was time for only {epochs}. Try a longer --time, and another --out.")
    elif training.curve[-1].accuracy > max(high, test.accuracy + OVERFITTED):
        advice = "It does far better on its training images. More photos would help most."
        unlabelled = " Unlabelled ones do too, given as --unlabelled with a --teacher."
        lines.append(advice + unlabelled * bool(result.donor and not training.teacher))
    if high - low > WIDE_INTERVAL and not test.doubt:
        lines.append("The accuracy is uncertain. More test images would narrow its interval.")
    mistakes = [each for each in test.confusion if each[0] != each[1]]
    if mistakes and (worst := max(mistakes, key=lambda each: each[2]))[2] > 1:
        true, predicted = test.classes[worst[0]], test.classes[worst[1]]
        lines.append(f"Its commonest mistake is to take {true} for {predicted}: {worst[2]} times.")
    if doubts := training.doubtful_labels:
        first = f", such as {visible(doubts[0].file)}" if doubts[0].file else ""
        lines.append(
            f"Check the training images whose labels are most doubtful{first}. The report shows them."
        )
    return lines


def fit_summary(result: FitResult) -> str:
    folder, training = result.folder, training_behind(result.export)
    plan, export = FitPlan.read(folder / PLAN_FILE), export_at(result.export)
    lines = [
        search_in_words(plan),
        training.heats and race_summary(training.heats, training.genome),
        *timetable_of_fit(folder).cuts,
        training.teacher,
        f"Trained {result.genome} for {result.epochs} epochs.",
        training.augmentations_in_words,
        cost_table(result, plan),
        speed_and_frame(result, export.record),
        files_in_words(export, with_costs=False),
        accuracy_of_export(export),
        not export.record.assessment and OF_THE_FLOAT_MODEL,
        training.calibration,
        *advice_on(result, training),
        f"The report is {folder / 'report.html'}."
        + f" Next: lonas predict {quoted(result.export)} IMAGE" * (result.verdict != "no better than chance"),
    ]
    return "\n".join(str(line) for line in lines if line)
