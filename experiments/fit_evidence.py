"""`lonas fit` on the flowers for a microcontroller, against the best hand design given all of its time.

Run it on an idle machine, and again to carry on. It then sums up whatever rows there are.
"""

import time
from collections import defaultdict
from contextlib import suppress
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import torch

import lonas
from experiments.common import WORK, hardware, parser, write_result
from experiments.rows import Row, Rows, read_lines
from experiments.summaries import mean_and_error
from experiments.trials import CPU, Trial, for_tuning
from lonas.deploy.exporting import export_model
from lonas.errors import LonasError
from lonas.fitness.learned_fit import shipped_fit
from lonas.fitting.planning import limits_for
from lonas.hardware import keep_freed_memory
from lonas.loading import data_of, network_spec, with_other_views
from lonas.runs.plan import FitPlan
from lonas.runs.run import PLAN_FILE
from lonas.settings.recipe import TrainingSettings, automatic_recipe
from lonas.training.speed import SHORT, Speed
from lonas.training.train import job_for, train_and_save

ROWS = "fit-runs"
LIMITS: dict[str, Any] = {"max_flash": "150KiB", "max_ram": "88KiB"}
REPORTED = ("genome", "image_size", "epochs", "test_accuracy", "exported_accuracy", "flash", "ram", "seconds")
# Each design's heat takes this share of the time, and is not counted against it.
HEAT_SHARE, TIMED_STEPS = 0.05, 4


def by_fit(flowers: Path, folder: Path, minutes: int, seed: int, teacher: str | None) -> Row:
    result = asdict(
        lonas.fit(flowers, folder, time=f"{minutes}m", seed=seed, teacher=teacher, space="lean", **LIMITS)
    )
    heats = FitPlan.read(folder / PLAN_FILE).heats
    design = next((heat.design for heat in heats if heat.genome == result["genome"]), None)
    return {name: result[name] for name in REPORTED} | {"design": design, "fit": shipped_fit().name}


def by_design(fitted: Path) -> Row:
    """At the image size and within the caps that the fit in that folder chose."""
    plan = FitPlan.read(fitted / PLAN_FILE)
    settings, seconds, data = plan.settings, plan.request.options.time, data_of(plan.settings)
    space, names, speeds = settings.space_for(network_spec(data, settings)), {}, {}
    for name in space.designs:
        with suppress(LonasError):
            names[limits_for(plan.request, data).held(space.parse(name), space)[0]] = name
    for genome in names:
        speeds[genome] = Speed(job_for(genome, data, settings, SHORT), data, CPU, None, TIMED_STEPS)
    fast = job_for(genome, data, settings, SHORT).recipe
    epochs = {genome: speed.epochs_in(seconds, fast) for genome, speed in speeds.items()}
    tuning = for_tuning(data, "flowers-tuning")
    heats = {
        genome: Trial(genome, fitted.name, "fast", max(1, round(HEAT_SHARE * count))).measure(tuning)
        for genome, count in epochs.items()
    }
    best = max(heats, key=lambda genome: heats[genome]["accuracy"])
    data = with_other_views(data, zooms=True)
    training = TrainingSettings(
        recipe=automatic_recipe(
            epochs[best], data.image_size, data.native_size, space.count(best)["params"] / len(data.train)
        ),
        epochs=round(epochs[best]),
    )
    speed = Speed(job := job_for(best, data, settings, training), data, CPU, None, TIMED_STEPS)
    training = training.model_copy(update={"epochs": round(speed.epochs_in(seconds, job.recipe))})
    folder, began = fitted.with_name(f"{fitted.name}-design-{time.time():.0f}"), time.monotonic()
    folder.mkdir()
    train_and_save(job_for(best, data, settings, training), data, settings, folder, CPU, False, [])
    taken, record = time.monotonic() - began, export_model(folder, folder / plan.export_name, True)[1]
    return record.model_dump(include=set(REPORTED)) | {
        "genome": best,
        "image_size": data.image_size,
        "epochs": training.epochs,
        "seconds": round(taken),
        "design": names[best],
        "heats": {names[genome]: heat["accuracy"] for genome, heat in heats.items()},
    }


def summary() -> dict[str, Any]:
    arms = defaultdict(list)
    for row in read_lines(ROWS):
        machine = "{threads} threads of {cpu}, bfloat16 {cpu_bfloat16}".format_map(row["hardware"])
        arms[f"{row['arm']}, {row['minutes']} minutes, {machine}"].append(row)
    return {
        arm: mean_and_error([row["exported_accuracy"] for row in rows])
        | {name: [row[name] for row in rows] for name in (*REPORTED, "design")}
        for arm, rows in arms.items()
    }


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--flowers", type=Path, required=True, help="TensorFlow's flower photos")
    arguments.add_argument("--minutes", type=int, default=10)
    arguments.add_argument("--seeds", nargs="*", type=int, default=(0, 1, 2))
    arguments.add_argument("--teacher")
    arguments.add_argument("--design", action="store_true", help="after each fit, the best hand design")
    given = arguments.parse_args()
    keep_freed_memory()
    rows = Rows(ROWS, CPU)
    for seed in given.seeds:
        key = {"minutes": given.minutes, "threads": torch.get_num_threads(), "seed": seed}
        arm = f"fit with {given.teacher}" if given.teacher else "fit"
        folder = WORK / "-".join(map(str, (arm.replace("/", "-"), *key.values(), shipped_fit().name)))
        key["hardware"] = hardware(CPU)  # What a given time buys depends on it.
        fit = partial(by_fit, given.flowers, folder, given.minutes, seed, given.teacher)
        rows.fill({"arm": arm, **key}, fit)
        if given.design:
            rows.fill({"arm": "best design", **key}, partial(by_design, folder))
    write_result("fit-evidence", CPU, summary())


if __name__ == "__main__":
    main()
