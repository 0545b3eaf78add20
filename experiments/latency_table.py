"""Trains many designs on four sets of photos under three limits on latency. Start it once for each core.

A design is a space, an image size and a genome that fills the limit. No test image is read.
"""

import tempfile
import time
from dataclasses import replace
from functools import cache, lru_cache, partial
from itertools import product
from pathlib import Path
from random import Random

import torch

from experiments.common import parser
from experiments.near_copies import SETS
from experiments.rows import Row, Rows
from experiments.trials import CPU
from experiments.validation_sets import for_validation
from lonas.data.dataset import ImageData
from lonas.data.sources import at_size, load_data
from lonas.evolution.spaces import sample_distinct
from lonas.fitness.base import Aim
from lonas.fitness.features import architecture_features
from lonas.fitness.registry import fitness_named
from lonas.fitting.joint_space import JointSpace
from lonas.fitting.niches import FITNESS, Niche, work_model
from lonas.loading import network_spec, with_other_resolutions
from lonas.model.evaluation import logits_of
from lonas.runs.timetable import Timetable
from lonas.runtime.hardware import keep_freed_memory
from lonas.runtime.seeds import derive_seed
from lonas.settings.fields import Settings
from lonas.settings.recipe import TrainingSettings
from lonas.spaces.base import Space
from lonas.spaces.fittable import FittableSpace
from lonas.spaces.spec import NetworkSpec
from lonas.training.calibration import fitted_temperature
from lonas.training.held_out import with_images_held_out
from lonas.training.loop import Trainer
from lonas.training.schedule import TimedSchedule
from lonas.training.task import Task
from lonas.training.time_budget import TimeBudget

ROWS = "latency-table"
# The longer sides of the images, by milliseconds on a Cortex-M4 at 80 MHz.
SIDES: dict[str, dict[int, tuple[int, ...]]] = {
    "pretrained": {50: (64, 48, 80), 150: (96, 64, 128, 80), 450: (128, 96, 160)},
    "lean": {50: (32, 48, 24), 150: (48, 64, 32), 450: (64, 48, 96)},
}
SHARED_DESIGNS, LEAN_EVERY, DRAWS = 1, 4, {"lean": 24, "pretrained": 2}
RANDOM_DESIGNS, CLIMBED_STEPS = 8, (20, 80)
SECONDS, LONG_SECONDS = 28, 70
# Every so many designs, one is trained again with another seed, and another for longer.
REPEATED_EVERY = 7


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


def settings_of(space: str, latency: int, seed: int = 0) -> Settings:
    return Settings.model_validate(
        {"space": space, "target": "cortex-m4", "max_latency": latency, "seed": seed}
    )


def space_for(data: ImageData, space: str, latency: int) -> Space:
    return (settings := settings_of(space, latency)).space_for(network_spec(data, settings))


def _mean_width(space: Space, genome: str) -> float:
    return architecture_features(space, genome)["mean_width"]


def design(photos: Path, latency: int, number: int) -> tuple[str, int, str]:
    """The first are the same on every set, and the rest are drawn for each.

    Later ones climb the prior of the commit that their row names.
    """
    is_shared = number < SHARED_DESIGNS
    rng = Random(derive_seed(latency, number) if is_shared else derive_seed(latency, number, photos.name))
    name = "lean" if number % LEAN_EVERY == LEAN_EVERY - 1 else "pretrained"
    side = SIDES[name][latency][number] if is_shared else rng.choice(SIDES[name][latency])
    spec = NetworkSpec(3, (side, side), like_tflite=True, centred=False, target="cortex-m4")
    if number >= RANDOM_DESIGNS:
        spec = space_for(data_at(photos, side), name, latency).spec
    space = settings_of(name, latency).space_for(spec)
    if (
        number >= RANDOM_DESIGNS
    ):  # A search goes where the prior is highest, so that is where it must be right.
        aim, joint = Aim(seconds=SECONDS, work=work_model()), JointSpace("macs")
        assert isinstance(space, FittableSpace)
        first = joint.drawn(Niche(settings_of(name, latency), space, fitness_named(FITNESS).aimed(aim)), rng)
        if not first:  # Nothing is so fast at that size.
            return design(photos, latency, number + LEAN_EVERY * 100)
        return name, side, joint.split(joint.climbed(first, rng.choice(CLIMBED_STEPS), rng))[1]
    # Most lean genomes are poor, and most pruned ones deep and thin.
    merit = fitness_named("learned").screen(space) if name == "lean" else partial(_mean_width, space)
    assert merit
    return name, side, max(sample_distinct(space, 1 if is_shared else DRAWS[name], rng), key=merit)


def trained(photos: Path, latency: int, number: int, seconds: float, seed: int) -> Row:
    name, side, genome = design(photos, latency, number)
    data = with_images_held_out(with_other_resolutions(data_at(photos, side), zooms=True), None, None)
    genome = (space := space_for(data, name, latency)).resized(genome)
    task = Task(
        data, settings_of(name, latency, seed), TrainingSettings(compile=False), is_fit=True, rejects=True
    )
    with tempfile.TemporaryDirectory() as folder:
        budget = _ProcessorTime(seconds, time.process_time())
        job, pace = TimedSchedule(budget, Timetable(), Path(folder, "timetable")).final_job(task, genome)
        shares: list[float] = []

        def noted(done: int) -> float:
            shares.append(pace(done))
            return shares[-1]

        network = Trainer(job, data, CPU, False).train(Path(folder), pace=noted)
    spent = budget.spent
    as_taken = replace(data, mean=job.network.taken_off(data.mean))
    logits, labels = logits_of(network, data.test, as_taken, data.image_size, CPU), data.test.labels
    probabilities = (logits / fitted_temperature(logits, labels)).softmax(1)
    return {
        "space": name,
        "side": side,
        "genome": genome,
        "image_size": data.image_size,
        "microseconds": space.cost(genome)["microseconds"],
        "recipe": job.recipe.name,
        "epochs": round(sum(shares), 1),
        "images": len(data.train),
        "spent": round(spent, 1),
        "accuracy": round(100 * (logits.argmax(1) == labels).float().mean().item(), 2),
        "probability": round(100 * probabilities.gather(1, labels[:, None]).mean().item(), 2),
    }


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--photos", type=Path, required=True, help=f"a folder with {', '.join(SETS)}")
    arguments.add_argument("--designs", type=int, default=24, help="for each limit")
    given, rows = arguments.parse_args(), Rows(ROWS, CPU)
    torch.set_num_threads(1)
    keep_freed_memory()
    for number in range(given.designs):
        runs = [(number, SECONDS, 0)]
        if number % REPEATED_EVERY == REPEATED_EVERY - 1:
            runs += [(number - 2, SECONDS, 1), (number - 1, LONG_SECONDS, 0)]
        for (own, seconds, seed), latency, name in product(runs, SIDES["lean"], SETS):
            key = {"data": name, "latency": latency, "design": own, "seconds": seconds, "seed": seed}
            rows.fill(key, partial(trained, given.photos / name, latency, own, seconds, seed))


if __name__ == "__main__":
    main()
