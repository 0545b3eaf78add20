"""A finished fit, as plain data and as text."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lonas.costs import COSTS
from lonas.deploy.record import ExportRecord, record_of
from lonas.errors import LonasError
from lonas.report.exports import export_summary
from lonas.report.tables import table
from lonas.report.training import race_summary
from lonas.spaces.registry import space_of
from lonas.store.plan import CLOCK_FILE, FitPlan, TimeSpent
from lonas.store.run import PLAN_FILE, quoted
from lonas.training.summary import SUMMARY_FILE, TrainingSummary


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


def _export_of(folder: Path, plan: FitPlan) -> ExportRecord:
    if not (record := record_of(path := folder / plan.export_name)):
        raise LonasError(
            f"{path} is not the file that this fit wrote. Move it away, and fit writes it again."
        )
    return record


def fit_result(folder: Path, plan: FitPlan) -> FitResult:
    record, settings = _export_of(folder, plan), plan.request.settings
    genome, spec, clock = record.card.genome, record.card.network, folder / CLOCK_FILE
    space = space_of(genome, spec)
    limits: dict[str, Any] = {
        f"max_{name}": settings.limits[f"max_{name}"] for name in ("params", "macs", "flash", "ram")
    }
    assert record.test_accuracy is not None and record.exported_accuracy is not None
    return FitResult(
        folder,
        folder / record.file,
        genome,
        spec.image_size,
        len(plan.epoch_seconds),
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
    )


def fit_summary(result: FitResult) -> str:
    folder = result.folder
    plan, training = FitPlan.read(folder / PLAN_FILE), TrainingSummary.read(folder / SUMMARY_FILE)
    rows = [
        [
            cost.format(amount),
            cost.format(limit) if (limit := getattr(result, f"max_{name}")) else "-",
            cost.title or name,
        ]
        for name, cost in COSTS.items()
        if (amount := getattr(result, name, None))
    ]
    if result.latency:
        rows.append([f"{result.latency:.2g}", f"{result.max_latency:g}", "ms"])
    lines = [
        training.heats and race_summary(training.heats, training.genome),
        training.teacher,
        f"Trained {result.genome} for {result.epochs} epochs.",
        table(["cost", "limit", ""], [*rows, [f"{result.seconds:.0f}", f"{result.time:g}", "seconds"]]),
        export_summary(result.export, _export_of(folder, plan)),
        f"The report is {folder / 'report.html'}. Next: lonas predict {quoted(result.export)} IMAGE",
    ]
    return "\n".join(str(line) for line in lines if line)
