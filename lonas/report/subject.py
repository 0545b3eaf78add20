"""What `show` and `report` find in a folder: a search, trainings, or both."""

from dataclasses import dataclass
from pathlib import Path

from lonas.deploy.formats import format_of
from lonas.deploy.record import ExportRecord, record_of
from lonas.store.run import CHECKPOINT, RUNS, Checkpoint, latest_run, read_checkpoint, run_folder
from lonas.training.folder import Training, trainings_below, trainings_in
from lonas.training.job import STATE_FILES
from lonas.training.summary import SUMMARY_FILE


@dataclass(frozen=True)
class Subject:
    folder: Path
    search: Checkpoint | None
    trainings: list[Training]
    """Those in the folder itself, the finished one first."""
    others: list[Training]
    """Those in its sub-folders."""

    @property
    def exports(self) -> dict[Path, ExportRecord]:
        return {
            path: record
            for path in sorted(self.folder.iterdir())
            if format_of(path) and (record := record_of(path))
        }

    @property
    def training(self) -> Training | None:
        return self.trainings[0] if self.trainings else None


def read_subject(source: str | Path | None) -> Subject:
    folder = Path(source or _latest())
    if (folder / CHECKPOINT).exists() or not (trainings := trainings_in(folder)):
        folder = run_folder(folder)
        return Subject(folder, read_checkpoint(folder), trainings_in(folder), trainings_below(folder))
    return Subject(folder, None, trainings, trainings_below(folder))


def _latest() -> Path:
    """The latest search, or if there is none the latest training."""
    files = [path for name in (SUMMARY_FILE, STATE_FILES) for path in RUNS.glob(f"*/{name}")]
    if not files or any(RUNS.glob(f"*/{CHECKPOINT}")):
        return latest_run()
    return max(files, key=lambda path: path.stat().st_mtime_ns).parent
