"""`fit --init` against a fresh fit in the same time, once photos and classes have been added."""

import shutil
import tempfile
from functools import partial
from pathlib import Path

import lonas
from experiments.common import parser
from experiments.rows import Row, Rows
from experiments.trials import CPU
from lonas.runtime.hardware import keep_freed_memory

FIRST_CLASSES, FIRST_PHOTOS = 6, 25


def measure(photos: Path, time: str, seed: int) -> Row:
    fit = partial(lonas.fit, target="cortex-m4", max_flash="150KiB", max_ram="88KiB", time=time, seed=seed)
    with tempfile.TemporaryDirectory() as work:
        for folder in sorted((photos / "train").iterdir())[:FIRST_CLASSES]:
            (fewer := Path(work, "fewer", folder.name)).mkdir(parents=True)
            for path in sorted(folder.iterdir())[:FIRST_PHOTOS]:
                shutil.copy(path, fewer)
        first = fit(Path(work, "fewer"), Path(work, "first"))
        results = {
            "init": fit(photos, Path(work, "init"), init=first.folder),
            "fresh": fit(photos, Path(work, "fresh")),
        }
    return {
        arm: {name: getattr(result, name) for name in ("exported_accuracy", "epochs", "seconds", "flash")}
        for arm, result in results.items()
    }


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--photos", type=Path, required=True, help="a folder with train and test")
    arguments.add_argument("--time", default="60s")
    arguments.add_argument("--seeds", type=int, default=2)
    given, rows = arguments.parse_args(), Rows("carrying-on", CPU)
    keep_freed_memory()
    for seed in range(given.seeds):
        key = {"data": given.photos.name, "time": given.time, "seed": seed}
        rows.fill(key, partial(measure, given.photos, given.time, seed))


if __name__ == "__main__":
    main()
