"""Every signal of every NAS-Bench-201 cell and trained Reg genome: CIFAR-10, score seed 0, one draw.

The other experiments read this cache. Run it again to carry on.
"""

import gzip
import json
from pathlib import Path

from experiments.common import RESULTS, parser, read_rows, write_result
from lonas.api.evaluators import scoring_service
from lonas.api.scorer import ScoringJob
from lonas.api.setup import data_of
from lonas.cells.nb201 import all_cells
from lonas.evolution.state import Outcome
from lonas.files import write_atomically
from lonas.scoring.signals import SIGNALS
from lonas.store.settings import Settings

CACHE = RESULTS / "raw-scores.json.gz"
SAVE_EVERY = 1000


def read_cache() -> dict[str, Outcome]:
    return json.loads(gzip.decompress(CACHE.read_bytes())) if CACHE.exists() else {}


def _save(cache: dict[str, Outcome]) -> None:
    write_atomically(CACHE, gzip.compress(json.dumps(dict(sorted(cache.items()))).encode(), mtime=0))


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--genomes", type=Path, required=True, help="reg_genomes.csv")
    arguments.add_argument("--workers", type=int, default=1)
    given = arguments.parse_args()
    cache = read_cache()
    trained = [row["genome"] for row in read_rows(given.genomes) if row["cifar10_test"]]
    for space, genomes in (("nasbench201", list(map(str, all_cells()))), ("reg", trained)):
        # The largest Reg genomes each take gigabytes.
        workers = given.workers if space == "nasbench201" else 1
        chosen = {"dataset": "cifar10", "space": space, "draws": 1, "finalists": 0, "workers": workers}
        settings = Settings.model_validate(chosen | {"device": str(given.device)})
        with scoring_service(ScoringJob.create(settings, data_of(settings), SIGNALS)) as score:
            for genome, outcome in score(range(1), [each for each in genomes if each not in cache]):
                if not isinstance(outcome, str):
                    outcome = {name: float(f"{value:.7g}") for name, value in outcome.items()}
                cache[genome] = outcome
                if len(cache) % SAVE_EVERY == 0:
                    _save(cache)
                    print(f"{len(cache)} scored", flush=True)
        _save(cache)
    failed = sum(isinstance(outcome, str) for outcome in cache.values())
    write_result("raw-scores", given.device, {"score_seed": 0, "scored": len(cache), "failed": failed})


if __name__ == "__main__":
    main()
