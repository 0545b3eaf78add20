"""Moves a fit whose images have changed, or that had no donor, out of the way of a new one."""

import logging
from contextlib import suppress
from pathlib import Path

from lonas.data.manifest import MANIFEST_FILES
from lonas.deploy.placing import HEADER, files_of, is_own
from lonas.report.page import REPORT_FILE
from lonas.runs.job import STATE_FILES
from lonas.runs.model_card import MODEL_FILE
from lonas.runs.plan import CLOCK_FILE, FitPlan
from lonas.runs.run import CHECKPOINT, PLAN_FILE, place_for_earlier
from lonas.runs.summary import SUMMARY_FILE
from lonas.training.race import RACE_FILE

logger = logging.getLogger(__name__)

MOVING = "earlier-moving"
_NAMES = CHECKPOINT, CLOCK_FILE, RACE_FILE, MODEL_FILE, SUMMARY_FILE, REPORT_FILE
_PATTERNS = STATE_FILES, MANIFEST_FILES, "teacher-*.safetensors"


def is_half_moved(folder: Path) -> bool:
    return (folder / MOVING).is_dir()


def set_aside(folder: Path) -> None:
    """The user's own files stay. After a kill, calling it again finishes the move."""
    (moving := folder / MOVING).mkdir(exist_ok=True)
    if (folder / PLAN_FILE).exists():
        export = folder / FitPlan.read(folder / PLAN_FILE).export_name
        exported = [
            each
            for each in files_of(export, c_header=True)
            if each.parent == folder and (each.suffix != HEADER or is_own(each, export, []))
        ]
        paths = [
            *(folder / name for name in _NAMES),
            *(path for each in _PATTERNS for path in folder.glob(each)),
        ]
        for path in (*paths, *exported, folder / PLAN_FILE):
            with suppress(FileNotFoundError):
                path.rename(moving / path.name)
    logger.info("The earlier fit is now in %s.", moving.rename(place_for_earlier(folder)))
