"""What `show` and `report` find in a folder: a search, trainings, or both."""

from dataclasses import dataclass
from pathlib import Path

from lonas.report.exports import Export, exports_in
from lonas.runs.job import STATE_FILES
from lonas.runs.plan import FitPlan
from lonas.runs.run import CHECKPOINT, PLAN_FILE, RUNS, Checkpoint, latest_run, read_checkpoint, run_folder
from lonas.runs.summary import SUMMARY_FILE
from lonas.runs.timetable import Timetable, timetable_of_fit
from lonas.runs.trainings import Training, trainings_below, trainings_in
from lonas.spaces.spec import NetworkSpec


@dataclass(frozen=True)
class Subject:
    folder: Path
    search: Checkpoint | None
    trainings: list[Training]
    """Those in the folder itself, the finished one first."""
    others: list[Training]
    """Those in its sub-folders."""
    fit: FitPlan | None = None
    timetable: Timetable | None = None
    """The fit's."""

    @property
    def exports(self) -> list[Export]:
        return exports_in(self.folder)

    @property
    def measured_export(self) -> Export | None:
        """The file whose figures stand for the folder: the fit's, or else the latest of its model."""
        files = [
            each
            for each in self.exports
            if each.status == "current" and each.record.test_accuracy is not None
        ]
        own = self.fit and self.fit.export_name
        return max(
            files, key=lambda each: (each.path.name == own, each.path.stat().st_mtime_ns), default=None
        )

    @property
    def training(self) -> Training | None:
        return self.trainings[0] if self.trainings else None

    @property
    def winner(self) -> tuple[str, NetworkSpec] | None:
        """The network that was trained, if one was: a race may have chosen it."""
        training, search = self.training, self.search
        genome = training.genome if training else search and search.standings and search.standings[0].genome
        spec = (training and training.network) or (search and search.network)
        return (genome, spec) if genome and spec else None


def read_subject(source: str | Path | None) -> Subject:
    folder = folder_or_latest(source)
    if is_search := (folder / CHECKPOINT).exists() or not trainings_in(folder):
        folder = run_folder(folder)
    plan = FitPlan.read(folder / PLAN_FILE) if (folder / PLAN_FILE).exists() else None
    timetable = timetable_of_fit(folder) if plan else None
    search = read_checkpoint(folder) if is_search else None
    return Subject(folder, search, trainings_in(folder), trainings_below(folder), plan, timetable)


def folder_or_latest(source: str | Path | None) -> Path:
    """By default the latest search, or if there is none the latest training."""
    if source:
        return Path(source)
    files = [path for name in (SUMMARY_FILE, STATE_FILES) for path in RUNS.glob(f"*/{name}")]
    if not files or any(RUNS.glob(f"*/{CHECKPOINT}")):
        return latest_run()
    return max(files, key=lambda path: path.stat().st_mtime_ns).parent
