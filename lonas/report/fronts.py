"""A fit's Pareto front of accuracy against speed, as plain data and as text."""

from dataclasses import replace
from pathlib import Path

from lonas.costs.kinds import COSTS
from lonas.errors import LonasError
from lonas.quantities.intervals import span
from lonas.report.boards import milliseconds
from lonas.report.fits import FitResult, fit_result
from lonas.report.tables import Table
from lonas.runs.plan import FitPlan
from lonas.runs.run import PLAN_FILE, quoted
from lonas.runs.timetable import CLOCK_FILE, TimeSpent, timetable_of_fit


def is_front(folder: Path) -> bool:
    return (folder / PLAN_FILE).exists() and FitPlan.read(folder / PLAN_FILE).request.options.pareto_front


def front_result(folder: Path) -> FitResult:
    """The first member's figures, with the whole fit's folder and time."""
    members = (plan := FitPlan.read(folder / PLAN_FILE)).member_folders(folder)
    if not all((each / PLAN_FILE).exists() and timetable_of_fit(each).finished for each in members):
        raise LonasError(
            f"This fit has not finished. If it is not running, carry on with: lonas resume {quoted(folder)}"
        )
    front, clock = tuple(map(fit_result, members)), folder / CLOCK_FILE
    return replace(
        front[0],
        folder=folder,
        seconds=round(TimeSpent.read(clock).seconds, 1) if clock.exists() else 0,
        time=plan.request.options.time,
        within_limits=all(each.within_limits for each in front),
        front=front,
    )


def latency_of(member: FitResult) -> float | None:
    """In milliseconds."""
    return member.latency or milliseconds(member.instructions, member.megahertz, member.target)


def front_table(result: FitResult) -> Table:
    rows = [
        [
            f"{each.exported_accuracy:.1f}%",
            span(each.exported_interval),
            f"{float(f'{latency:.3g}'):g}" if (latency := latency_of(each)) else "-",
            *(
                COSTS[name].format(amount) if (amount := getattr(each, name)) else "-"
                for name in ("macs", "flash", "ram")
            ),
            "{}×{}".format(*each.image_size),
            each.export.relative_to(result.folder),
        ]
        for each in result.front
    ]
    return Table(["accuracy", "95% interval", "ms", "MACs", "flash", "RAM", "height×width", "file"], rows)


def front_summary(result: FitResult) -> str:
    lines = [
        f"The front in {result.folder}, on {result.test_images} test images, after {result.seconds:.0f} s:",
        str(front_table(result)),
        *(f"The verdict on {each.export}: {each.verdict}." for each in result.front if not each.beats_chance),
        *(f"{each.export} is over a limit." for each in result.front if not each.within_limits),
        f"The report is {result.folder / 'report.html'}, and each member has its own. "
        f"Next: lonas predict {quoted(result.export)} IMAGE",
    ]
    return "\n".join(lines)
