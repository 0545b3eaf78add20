"""Trains many designs on four sets of photos under several limits. Start it once for each core.

A design is a space, an image size and a genome that fills the limit. No test image is read.
"""

import tempfile
import time
from dataclasses import replace
from functools import cache, lru_cache, partial
from itertools import product
from pathlib import Path
from random import Random
from statistics import fmean

import torch

from experiments.common import parser
from experiments.fits import LIMITS
from experiments.near_copies import SETS
from experiments.rows import Row, Rows
from experiments.trials import CPU
from experiments.validation_sets import for_validation
from lonas.boards.instructions import instructions
from lonas.data.dataset import ImageData
from lonas.data.sources import at_size, load_data
from lonas.fitness.base import Aim
from lonas.fitness.kinds.ridge_with_prior import RidgeWithPrior
from lonas.fitness.prior import shipped_prior
from lonas.fitness.registry import fitness_named
from lonas.fitting.joint_space import JointSpace
from lonas.fitting.niches import FITNESS, Niche, work_model
from lonas.fitting.planning import make_plan
from lonas.fitting.request import read_fit_request
from lonas.loading import network_spec, with_other_resolutions
from lonas.model.evaluation import logits_of
from lonas.runs.timetable import Timetable
from lonas.runtime.hardware import keep_freed_memory
from lonas.runtime.seeds import derive_seed
from lonas.settings.fields import Settings
from lonas.settings.recipe import TrainingSettings
from lonas.spaces.fittable import FittableSpace
from lonas.training.calibration import fitted_temperature
from lonas.training.held_out import with_images_held_out
from lonas.training.loop import Trainer
from lonas.training.schedule import TimedSchedule
from lonas.training.task import Task
from lonas.training.time_budget import TimeBudget

ROWS = "latency-table"
# The longer sides of the images, for each limit in turn.
SIDES = {
    "pretrained": ((48, 56, 64, 80), (64, 80, 96, 112), (96, 112, 128, 160), (80, 96, 112)),
    "lean": ((24, 32, 40, 48), (32, 40, 48, 64), (48, 64, 80), (48, 64)),
}
LEAN_EVERY, CLIMBED_STEPS, FIRST_SEARCHED = 4, 150, 17
# The deviation of the noise on a weight of the prior, in log odds across its feature's range.
JITTER = 0.12
SECONDS = 28


class _ProcessorTime(TimeBudget):
    @property
    def spent(self) -> float:
        return time.process_time() - self._began


@cache
def _validation_set(photos: Path) -> ImageData:
    return load_data(str(for_validation(photos)))


@lru_cache(maxsize=4)
def data_at(photos: Path, side: int) -> ImageData:
    height, width = (data := _validation_set(photos)).native_size
    scale = min(1, side / max(height, width))
    return at_size(data, (round(scale * height), round(scale * width)))


def settings_of(space: str, limit: str, seed: int = 0) -> Settings:
    return Settings.model_validate({"space": space, "target": "cortex-m4", "seed": seed} | LIMITS[limit])


def space_for(data: ImageData, space: str, limit: str) -> FittableSpace:
    found = (settings := settings_of(space, limit)).space_for(network_spec(data, settings))
    assert isinstance(found, FittableSpace)
    return found


def searched(photos: Path, limit: str, seed: int) -> Row:
    """What the search of a fit chooses, by the prior of the commit that its row names."""
    asked = {"dataset": str(for_validation(photos)), "time": "90s", "target": "cortex-m4", "seed": seed}
    request = read_fit_request(None, asked | LIMITS[limit])
    plan, data = make_plan(request, None, TimeBudget(request.options.time, time.monotonic()))
    return {
        "space": plan.members[0].settings.space,
        "side": max(data.image_size),
        "genome": plan.members[0].genome,
    }


def design(photos: Path, limit: str, number: int) -> Row:
    """It climbs the prior with noise on its weights, since a prior must be right wherever a search may go."""
    rng, prior = Random(derive_seed(limit, number, photos.name)), shipped_prior().model_copy(deep=True)
    name = "lean" if number % LEAN_EVERY == LEAN_EVERY - 1 else "pretrained"
    for term in prior.spaces["pretrained"].inputs.values():
        term.linear += rng.gauss(0, JITTER / (term.high - term.low))
    fitness = RidgeWithPrior(
        FITNESS, fitness_named(FITNESS).ranking, prior, Aim(seconds=SECONDS, work=work_model())
    )
    joint = JointSpace("macs")
    while True:  # At some sizes, nothing is within the limit.
        side = rng.choice(SIDES[name][[*LIMITS].index(limit)])
        niche = Niche(settings_of(name, limit), space_for(data_at(photos, side), name, limit), fitness)
        if first := joint.founder(niche, rng):
            return {
                "space": name,
                "side": side,
                "genome": joint.split(joint.climbed(first, CLIMBED_STEPS, rng))[1],
            }


def trained(photos: Path, key: Row, earlier: Row | None) -> Row:
    limit, seconds, seed = key["limit"], key["seconds"], key["seed"]
    chosen = earlier or (design if key["design"] < FIRST_SEARCHED else searched)(photos, limit, key["design"])
    name, side, genome = chosen["space"], chosen["side"], chosen["genome"]
    data = with_images_held_out(with_other_resolutions(data_at(photos, side), zooms=True), None, None)
    space = space_for(data, name, limit)
    task = Task(
        data, settings_of(name, limit, seed), TrainingSettings(compile=False), is_fit=True, rejects=True
    )
    with tempfile.TemporaryDirectory() as folder:
        budget = _ProcessorTime(seconds, time.process_time())
        job, pace = TimedSchedule(budget, Timetable(), Path(folder, "timetable")).final_job(task, genome)
        shares: list[float] = []

        def noted(done: int) -> float:
            shares.append(pace(done))
            return shares[-1]

        network = (trainer := Trainer(job, data, CPU, False)).train(Path(folder), pace=noted)
    spent = budget.spent
    as_taken = replace(data, mean=job.network.taken_off(data.mean))
    logits, labels = logits_of(network, data.test, as_taken, data.image_size, CPU), data.test.labels
    probabilities = (logits / fitted_temperature(logits, labels)).softmax(1)
    return {
        "space": name,
        "side": side,
        "genome": genome,
        "image_size": data.image_size,
        "microseconds": round(instructions(space.operators(genome)) / space.spec.megahertz),
        "recipe": job.recipe.name,
        "epochs": round(sum(shares), 1),
        "images": len(data.train),
        "spent": round(spent, 1),
        "loss": round(fmean(each.loss for each in trainer.curve), 3),
        "accuracy": round(100 * (logits.argmax(1) == labels).float().mean().item(), 2),
        "probability": round(100 * probabilities.gather(1, labels[:, None]).mean().item(), 2),
    }


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--photos", type=Path, required=True, help=f"a folder with {', '.join(SETS)}")
    arguments.add_argument("--data", nargs="*", choices=SETS, default=SETS)
    arguments.add_argument("--limits", nargs="*", choices=LIMITS, default=LIMITS)
    arguments.add_argument(
        "--designs", type=int, nargs="*", default=range(FIRST_SEARCHED), help="their numbers"
    )
    arguments.add_argument("--seconds", type=int, default=SECONDS)
    arguments.add_argument("--seed", type=int, default=0, help="another repeats designs that have a row")
    given, rows = arguments.parse_args(), Rows(ROWS, CPU)
    torch.set_num_threads(1)
    keep_freed_memory()
    for number, limit, name in product(given.designs, given.limits, given.data):
        earlier = rows.find(key := {"data": name, "limit": limit, "design": number})
        key |= {"seconds": given.seconds, "seed": given.seed}
        rows.fill(key, partial(trained, given.photos / name, key, earlier))


if __name__ == "__main__":
    main()
