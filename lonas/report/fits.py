"""A finished fit, as plain data and as text."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lonas.costs import COSTS
from lonas.errors import LonasError
from lonas.intervals import Interval, interval_of
from lonas.report.exports import export_at, export_summary
from lonas.report.tables import Table
from lonas.report.training import race_summary
from lonas.runs.export_record import record_of
from lonas.runs.plan import CLOCK_FILE, FitPlan, TimeSpent
from lonas.runs.run import PLAN_FILE, quoted
from lonas.runs.summary import TrainingSummary
from lonas.runs.trainings import finished_training, trainings_below
from lonas.spaces.registry import space_of

# In points: an interval that says little, and a lead of the training images that shows too few of them.
WIDE_INTERVAL, OVERFITTED = 15, 10
FEW_EPOCHS = 20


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


def training_behind(export: Path) -> TrainingSummary:
    """That of the exported model, which a later retrain may have moved aside."""
    if not (record := record_of(export)):
        raise LonasError(
            f"{export} is not the file that this fit wrote. Move it away, and fit writes it again."
        )
    for training in filter(None, (finished_training(export.parent), *trainings_below(export.parent))):
        if (summary := training.summary) and record.is_of(record.card, summary, summary.model_checksum):
            return summary
    raise LonasError(f"The training behind {export} is gone. Move that file away, and fit makes both again.")


def fit_result(folder: Path, plan: FitPlan) -> FitResult:
    training, record = training_behind(path := folder / plan.export_name), export_at(path).record
    genome, spec, clock, test = record.card.genome, record.card.network, folder / CLOCK_FILE, training.test
    space, settings = space_of(genome, spec), plan.request.settings
    limits: dict[str, Any] = {
        f"max_{name}": plan.settings.limits[f"max_{name}"] for name in ("params", "macs", "flash", "ram")
    }
    if record.test_accuracy is None or record.exported_accuracy is None:
        raise LonasError(
            f"{path} was exported again without its images. Move it away, and fit writes it again."
        )
    images = record.test_images or test.images
    return FitResult(
        folder,
        path,
        genome,
        spec.image_size,
        len(training.curve),
        record.test_accuracy,
        record.exported_accuracy,
        **space.count(genome),
        flash=record.flash,
        ram=record.ram or (settings.limits["max_ram"] and space.footprint(genome)["ram"]),
        latency=plan.rivals[genome].latency if genome in plan.rivals else None,
        **limits,
        max_latency=settings.max_latency,
        seconds=round(TimeSpent.read(clock).seconds, 1) if clock.exists() else 0,
        time=plan.request.options.time,
        test_images=images,
        test_interval=record.test_interval or interval_of(record.test_accuracy, images),
        exported_interval=record.exported_interval or interval_of(record.exported_accuracy, images),
        beats_chance=test.beats_chance,
    )


def cost_table(result: FitResult, plan: FitPlan) -> Table:
    rows, asked = [], plan.request.settings.limits
    for name, cost in COSTS.items():
        if amount := getattr(result, name, None):
            limit = getattr(result, f"max_{name}")
            notes = [cost.title or name]
            notes += ["estimated"] * (name == "ram" and not export_at(result.export).record.ram)
            notes += ["limit set by fit, for this time and data"] * (limit != asked[f"max_{name}"])
            rows.append([cost.format(amount), cost.format(limit) if limit else "-", ", ".join(notes)])
    if result.latency:
        rows.append([f"{result.latency:.2g}", f"{result.max_latency:g}", "ms"])
    return Table(["cost", "limit", ""], [*rows, [f"{result.seconds:.0f}", f"{result.time:g}", "seconds"]])


def advice_on(result: FitResult, training: TrainingSummary) -> list[str]:
    test, (low, high) = training.test, result.exported_interval
    lines = (
        []
        if result.beats_chance
        else ["Do not use this model: it cannot be told from chance. Check the labels."]
    )
    if result.epochs < FEW_EPOCHS:
        lines.append(
            f"There was time for only {result.epochs} epochs. Try a longer --time, and another --out."
        )
    elif training.curve[-1].accuracy > max(high, test.accuracy + OVERFITTED):
        lines.append(
            "It does far better on its training images. More photos would help most, or a --teacher."
        )
    if high - low > WIDE_INTERVAL:
        lines.append("The accuracy is uncertain. More test images would narrow its interval.")
    mistakes = [each for each in test.confusion if each[0] != each[1]]
    if mistakes and (worst := max(mistakes, key=lambda each: each[2]))[2] > 1:
        true, predicted = test.classes[worst[0]], test.classes[worst[1]]
        lines.append(f"Its commonest mistake is to take {true} for {predicted}: {worst[2]} times.")
    return lines


def fit_summary(result: FitResult) -> str:
    folder, training = result.folder, training_behind(result.export)
    plan = FitPlan.read(folder / PLAN_FILE)
    lines = [
        training.heats and race_summary(training.heats, training.genome),
        *plan.cuts,
        training.teacher,
        f"Trained {result.genome} for {result.epochs} epochs.",
        cost_table(result, plan),
        export_summary(export_at(result.export)),
        training.shrinking_in_words,
        *advice_on(result, training),
        f"The report is {folder / 'report.html'}."
        + f" Next: lonas predict {quoted(result.export)} IMAGE" * result.beats_chance,
    ]
    return "\n".join(str(line) for line in lines if line)
