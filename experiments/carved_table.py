"""Whether the search among a donor's sub-networks beats chance and MACs. Start it once for each core."""

import tempfile
from functools import cache, partial
from itertools import product
from pathlib import Path
from random import Random
from statistics import mean, median
from typing import Any

import torch
from scipy.stats import kendalltau

import lonas
from experiments.common import WORK, parser, seconds_for, write_result
from experiments.rows import Row, Rows, read_lines
from experiments.trials import CPU
from lonas.data.dataset import ImageData
from lonas.deploy.exporting import write_export
from lonas.evolution.spaces import sample_distinct
from lonas.fitness.kinds.ridge import capacity
from lonas.fitness.registry import fitness_named
from lonas.fitting.strategies.searched import search_size
from lonas.loading import data_of, network_spec, with_other_resolutions
from lonas.runtime.hardware import keep_freed_memory
from lonas.runtime.seeds import derive_seed
from lonas.scoring.catalogue import K_N, RIDGE
from lonas.scoring.ridge import leave_one_out_fit
from lonas.searching.scorer import ScoringJob
from lonas.settings.fields import Settings
from lonas.settings.recipe import TrainingSettings
from lonas.spaces.base import Space
from lonas.training.step import GradientStep
from lonas.training.task import Task
from lonas.training.train import train_and_save

ROWS, RANDOM_GENOMES, TRAINED_IMAGES = "carved-runs", 24, 6_000
SCORES, SEEDS, SCORINGS = "carved-scores", 3, 100
ARMS = "random", "most MACs", "searched"
SETS = "flowers-60", "clothing-50"
BUDGET: dict[str, Any] = {"space": "pretrained", "image_size": 96, "target": "cortex-m4"}
BUDGET |= {"max_flash": "150KiB", "max_ram": "88KiB"}


@cache
def prepared(photos: Path) -> tuple[Settings, ImageData, Space]:
    data = with_other_resolutions(data_of(settings := Settings(dataset=str(photos), **BUDGET)), zooms=True)
    return settings, data, settings.space_for(network_spec(data, settings))


def trained(photos: Path, genome: str) -> Row:
    settings, data, space = prepared(photos)
    (folder := WORK / "carved" / f"{photos.name}-{derive_seed(genome):x}").mkdir(parents=True, exist_ok=True)
    task = Task(
        data, settings, TrainingSettings(epochs=TRAINED_IMAGES // len(data.train), compile=False), folder
    )
    job = task.job(genome)
    # Every row has the same training, whatever the recipe's defaults are.
    batch = len(data.train) // 32
    job.recipe = job.recipe.model_copy(update={"batch_size": batch, "learning_rate": 0.05 * batch / 128})
    train_and_save(task, job)
    record = write_export(folder, folder / "model.tflite", data, True, False)
    figures = {"float": record.test_accuracy, "int8": record.exported_accuracy}
    return {"genome": genome, **figures, "macs": space.cost(genome)["macs"]}


def most_macs(photos: Path, seed: int) -> Row:
    space = prepared(photos)[2]
    drawn = sample_distinct(space, SCORINGS, Random(seed + 1))
    return trained(photos, max(drawn, key=lambda genome: space.cost(genome)["macs"]))


def searched(photos: Path, seed: int) -> Row:
    """As `fit` would search, with time for so many scorings."""
    with tempfile.TemporaryDirectory() as folder:
        plan: dict[str, Any] = BUDGET | search_size(SCORINGS) | {"finalists": 0, "threads": 1, "seed": seed}
        return trained(photos, lonas.search(photos, folder, **plan).best.genome)


def scores(photos: Path, genome: str, number: int) -> Row:
    settings, data, space = prepared(photos)
    job = ScoringJob.create(settings, data, fitness_named(settings.fitness))
    network: Any = space.network(genome).to(memory_format=torch.channels_last)
    space.weights(genome).fill(network, number, job.examples)
    images, labels = torch.tensor(job.images[0]), torch.tensor(job.labels[0])
    score = partial(lonas.score_network, network, images, RIDGE, labels=labels)
    row = score() | lonas.score_network(network, images[:32], K_N)
    seconds = seconds_for(score, CPU)
    with torch.no_grad():
        features = torch.cat([network.eval().last_map(each).mean((2, 3)) for each in images.split(32)])
    step, targets = GradientStep(network.train(), 0, CPU), torch.eye(len(data.classes))[labels]
    batch = images.contiguous(memory_format=torch.channels_last), targets
    return row | {
        "carved": row[RIDGE] + capacity(space, genome),
        "last_features": leave_one_out_fit(features @ features.T, labels),
        "training_steps": seconds / min(seconds_for(partial(step, *batch), CPU) for _ in range(2)),
    }


def summary() -> dict[str, Any]:
    runs, figures = read_lines(ROWS), dict[str, Any]()
    for name in SETS:
        own = {arm: [row for row in runs if (row["data"], row["arm"]) == (name, arm)] for arm in ARMS}
        scored = {row["genome"]: row for row in read_lines(SCORES) if row["data"] == name}
        drawn = [row | scored[row["genome"]] for row in own["random"]]
        signs = {"carved": 1, RIDGE: 1, "macs": 1, "last_features": 1, K_N: -1}
        figures[name] = {arm: mean(row["int8"] for row in own[arm]) for arm in ARMS} | {
            "tau": {
                key: kendalltau([sign * row[key] for row in drawn], [row["int8"] for row in drawn])[0]
                for key, sign in signs.items()
            },
            "training_steps": median(row["training_steps"] for row in drawn),
        }
    losses = [row["float"] - row["int8"] for row in runs]
    return figures | {"int8_loss": {"networks": len(losses), "mean": mean(losses), "worst": max(losses)}}


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--photos", type=Path, required=True, help=f"a folder with {', '.join(SETS)}")
    photos, runs, scored = arguments.parse_args().photos, Rows(ROWS, CPU), Rows(SCORES, CPU)
    torch.set_num_threads(1)
    keep_freed_memory()
    for name in SETS:
        for number, genome in enumerate(
            sample_distinct(prepared(photos / name)[2], RANDOM_GENOMES, Random(0))
        ):
            runs.fill(
                {"data": name, "arm": "random", "seed": number}, partial(trained, photos / name, genome)
            )
        for seed, (arm, measure) in product(
            range(SEEDS), {"searched": searched, "most MACs": most_macs}.items()
        ):
            runs.fill({"data": name, "arm": arm, "seed": seed}, partial(measure, photos / name, seed))
    for row in read_lines(ROWS):
        key = {"data": row["data"], "genome": row["genome"]}
        scored.fill(key, partial(scores, photos / row["data"], row["genome"], row["seed"]))
    done = read_lines(ROWS)
    is_scored = all(scored.find({"data": row["data"], "genome": row["genome"]}) for row in done)
    if is_scored and len(done) == len(SETS) * (RANDOM_GENOMES + 2 * SEEDS):
        write_result("carved-table", CPU, summary())


if __name__ == "__main__":
    main()
