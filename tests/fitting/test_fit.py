import json
import re
import shutil
import signal
import time
from dataclasses import replace
from pathlib import Path
from random import Random

import pytest
import torch

import lonas
from lonas.data.sources import at_size, load_data
from lonas.evolution.spaces import sample_distinct
from lonas.fitting.limits import Limits
from lonas.fitting.planning import make_plan
from lonas.fitting.request import read_fit_request
from lonas.fitting.strategies import STRATEGIES
from lonas.fitting.strategies.base import Proposal, Strategy
from lonas.model.file import read_model
from lonas.quantities.units import parse_duration, parse_size
from lonas.report.training import race_verdict
from lonas.runs.plan import Member
from lonas.runs.summary import Rung
from lonas.runs.timetable import TimeSpent, timetable_of_fit
from lonas.settings.fields import Settings
from lonas.settings.recipe import TrainingSettings
from lonas.settings.request import read_request
from lonas.spaces.spec import NetworkSpec
from lonas.training.loop import Trainer
from lonas.training.successive_halving import SuccessiveHalving
from lonas.training.task import Task
from lonas.training.time_budget import Pacer, TimeBudget
from tests.support import (
    COLOURS,
    ROOT,
    as_json,
    invoke,
    job_for,
    picture,
    refusal,
    shorten_fits,
    start,
    wait_until,
    write_classes,
)

pytest.importorskip("ai_edge_litert")


@pytest.fixture
def few_steps(monkeypatch):
    shorten_fits(monkeypatch, 7)


def test_a_killed_fit_carries_on_with_its_plan_and_its_clock(tmp_path):
    photos, run = write_classes(tmp_path / "photos"), tmp_path / "results/runs/photos-fit-seed0"
    command = "fit", photos, "--max-flash", "12 kB", "--max-ram", "6KiB", "--time", "45s", "--c-header"
    process = start(*command)
    wait_until(lambda: (run / "clock.json").exists() and timetable_of_fit(run).training, process)
    process.send_signal(signal.SIGKILL)
    process.communicate()
    plan, spent = timetable_of_fit(run), TimeSpent.read(run / "clock.json").seconds
    assert (
        not plan.finished
        and invoke("folder", "--dataset", photos).stdout.strip() == "results/runs/photos-fit-seed0"
    )
    assert "another time" in refusal(*command[:-2], "2m", "--c-header")
    assert "Carrying on" in invoke("resume").stderr
    result = as_json(*command)
    assert (result["genome"], result["epochs"]) == (plan.winner, plan.training.epochs) and result[
        "seconds"
    ] > spent
    assert Path(result["export"]).stat().st_size == result["flash"] <= result["max_flash"] == 12_000
    assert result["ram"] <= result["max_ram"] == 6_144
    assert result["test_accuracy"] == result["exported_accuracy"] == 100
    assert (run / "model.h").exists() and as_json("show", run)["best"]["genome"] == plan.winner
    assert "arena" in (run / "report.html").read_text()
    assert result["within_limits"] and "not cycles" in " ".join(invoke(*command).stdout.split())


def test_with_no_limits_it_writes_float_onnx_and_init_skips_the_search(tmp_path, monkeypatch):
    shorten_fits(monkeypatch, 25)
    first = lonas.fit(write_classes(tmp_path / "photos"), "first", max_params="3k", max_latency=500)
    assert first.export == Path("first/model.onnx") and first.exported_accuracy == first.test_accuracy
    assert first.params <= 3_000 and 0 < first.latency <= 500 and first.ram is None
    others = write_classes(tmp_path / "others", classes={"dark": (40, 40, 40), "red": (200, 30, 30)})
    assert "--max-flash" in refusal("fit", others, "--init", "first", "--max-flash", "1kB")
    second = lonas.fit(others, "second", init="first", format="tflite", time=300)
    assert second.genome == first.genome and not Path("second/checkpoint.json").exists()
    assert {each.label for each in lonas.predict(second.export, others / "dark")} == {"dark"}


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--time 1s", "Try --time 1m"),
        ("--time 10", "like 90s"),
        ("--max-flash 1KiB", "This one does: "),
        ("--max-ram 12kg", "not a size"),
        ("--format coreml", "Unknown format"),
        ("--c-header --format onnx", "--format tflite"),
        ("--unlabelled .", "holds no images"),
        ("--teacher ./nowhere", "does not exist"),
        ("--teacher no_such_net", "--teacher timm/vit_small"),
        ("--init nowhere", "does not exist"),
    ],
)
def test_mistakes_leave_nothing_behind(flags, cause):
    assert cause in refusal("fit", *flags.split()) and not Path("results").exists()


@pytest.mark.parametrize("command", [["fit"], ["retrain", "resnet8"]])
def test_unlabelled_images_need_a_teacher_or_a_donor(command):
    assert "needs a teacher" in refusal(*command, "--unlabelled", write_classes(Path("more")))
    assert not Path("results").exists()


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setattr("lonas.deploy.formats.find_spec", lambda name: None)
    assert "pip install '.[tflite]'" in refusal("fit", "--max-ram", "48KiB")


def test_a_genome_is_narrowed_until_its_real_onnx_file_fits():
    request, data = read_fit_request(None, {"max_flash": 40_000, "format": "onnx"}), load_data("digits")
    space = request.settings.space_for(NetworkSpec())
    limits = Limits(request, replace(data, classes=[each * 100 for each in data.classes]))
    genome = space.parse("plain-cnn")
    held, costs = limits.held(genome, space)
    assert space.cost(genome)["flash"] <= 40_000 and held != genome and 33_000 < costs["flash"] <= 40_000


@pytest.mark.parametrize(
    ("given", "narrowest"),
    [
        ({}, None),
        ({"max_ram": "88KiB"}, 16),
        ({"max_ram": "88KiB", "max_params": "5k"}, 8),
        ({"max_ram": "88KiB", "max_params": "2k"}, None),
        ({"max_ram": "88KiB", "narrowest": 4}, 4),
    ],
)
def test_a_ram_limit_sets_a_least_width_that_the_budget_can_bear(given, narrowest, few_steps):
    request = read_fit_request(None, given | {"time": "1h"})
    plan, _ = make_plan(request, None, TimeBudget(request.options.time, time.monotonic()))
    assert plan.members[0].settings.rules.narrowest == narrowest


@pytest.mark.parametrize(
    ("slowdown", "most_epochs", "seconds"),
    [(1, 50, 90), (1.5, 50, 100), (3, 600, 100), (0.85, 600, 98), (0.5, 600, 98), (0.5, 50, 45)],
)
def test_a_machine_that_changes_speed_still_ends_on_time(slowdown, most_epochs, seconds):
    class Told(TimeBudget):
        spent = 0

    clock = Told(100, 0)
    pace = Pacer(clock, [1.0] * 30 + [3.0] * 20, closing_seconds=0, most_epochs=most_epochs)
    for epoch in range(50):
        clock.spent += slowdown * pace(epoch) * (1 if epoch < 30 else 3)
    assert clock.spent == pytest.approx(seconds, rel=0.03)


def planned(**given):
    request = read_fit_request(None, given | {"time": "1h"})
    return make_plan(request, None, TimeBudget(request.options.time, time.monotonic()))[0].members[0].settings


def test_a_limit_on_latency_keeps_the_screen_and_a_least_size_keeps_the_caps(few_steps):
    timed_one, bounded = planned(max_latency=500, format="tflite"), planned(min_params="60k")
    assert (timed_one.max_latency, timed_one.screen) == (None, 16)
    assert bounded.limits["max_macs"] and 60_000 < bounded.limits["max_params"] < 200_000
    assert len(sample_distinct(bounded.space_for(NetworkSpec(1, (8, 8))), 5, Random(0))) == 5


def test_narrowing_keeps_the_least_width():
    space = Settings(space="lean", max_params="9k", narrowest=16).space_for(NetworkSpec())
    widths = re.findall(r"\d+", space.resized("lean:conv16_conv64_conv64"))
    assert len(widths) == 3 and all(16 <= int(width) < 32 for width in widths)


@pytest.mark.parametrize("own", [False, True])
def test_data_at_another_size_is_the_data_as_loaded_there(tmp_path, own):
    name = str(write_classes(tmp_path / "photos")) if own else "digits"
    assert at_size(load_data(name), (6, 5)).fingerprint == load_data(name, image_size=(6, 5)).fingerprint


def test_a_shortened_epoch_spans_its_schedule(monkeypatch):
    data = load_data("digits")
    trainer, steps = Trainer(job_for(data, "lean:conv4", epochs=2), data, torch.device("cpu")), []
    monkeypatch.setattr(trainer, "_step", lambda step, batch: steps.append(step))
    trainer.train(Path(), pace=lambda done: 0.25)
    assert steps == list(range(3, 32, 4))


def test_a_lengthened_epoch_spans_its_schedule_with_fresh_batches(monkeypatch):
    data = load_data("digits")
    trainer, seen = Trainer(job_for(data, "lean:conv4", epochs=2), data, torch.device("cpu")), {}
    monkeypatch.setattr(trainer, "_step", lambda step, batch: seen.update({batch[0].numpy().tobytes(): step}))
    trainer.train(Path(), pace=lambda done: 2.5)
    steps = list(seen.values())
    assert len(steps) == 80 and steps == sorted(steps) and set(steps) == set(range(32))


@pytest.mark.parametrize(
    ("accuracy", "winner", "verdict"),
    [
        (80, "lean:conv4", "No hand design"),
        (83, "lean:conv4", "less than the noise"),
        (85, "lean:conv8", "won"),
    ],
)
def test_a_design_wins_only_by_more_than_the_noise(monkeypatch, accuracy, winner, verdict):
    data = load_data("digits")
    heats = {
        "lean:conv4": Rung(genome="lean:conv4", epochs=1, validation_accuracy=80),
        "lean:conv8": Rung(genome="lean:conv8", epochs=1, validation_accuracy=accuracy, design="plain-cnn"),
    }
    race = SuccessiveHalving(Task(data, Settings(), TrainingSettings()))
    monkeypatch.setattr(race, "rung", lambda job, epochs: heats[job.genome])
    job, run = race.run([job_for(data, genome, epochs=2) for genome in heats], {"lean:conv8"})
    assert job.genome == winner and verdict in race_verdict(run, winner)


def test_sizes_and_times_as_people_write_them():
    sizes = {
        "120KiB": 122_880,
        "120 kB": 120_000,
        "1M": 10**6,
        "500B": 500,
        "1.5 mib": 3 * 2**19,
        "2,000": 2_000,
    }
    times = {"10m": 600, "90 s": 90, "1h30m": 5_400, "1.5 Hours": 5_400, "2 min 5 sec": 125}
    assert {text: parse_size(text) for text in sizes} == sizes
    assert {text: parse_duration(text) for text in times} == times
    for parse, text in (
        (parse_size, "1,5M"),
        (parse_size, "-3k"),
        (parse_size, "kB"),
        (parse_duration, "5ms"),
    ):
        with pytest.raises(lonas.LonasError):
            parse(text)


def test_a_fit_for_a_frame_rate_checks_its_final_file(tmp_path, few_steps, monkeypatch):
    photos, limits = (
        write_classes(tmp_path / "photos"),
        {"target": "cortex-m4", "max_latency": 10, "clock": 48},
    )
    result = lonas.fit(photos, "fast", **limits)
    assert (
        result.latency == result.instructions / 48_000 and 5 < result.latency <= 10 and result.within_limits
    )
    monkeypatch.setattr("lonas.deploy.exporting.instructions", lambda operators: 10**6)
    lonas.export("fast")
    assert not lonas.fit(photos, "fast", **limits).within_limits


def test_validation_images_train_at_last_apart_from_copies_of_test_images(tmp_path, few_steps):
    for name, colour in COLOURS.items():
        for number, split in enumerate(["train"] * 6 + ["val"] * 4 + ["test"] * 3):
            (folder := tmp_path / "photos" / split / name).mkdir(parents=True, exist_ok=True)
            picture(colour, [*colour, number]).save(folder / f"{number}.png")
    shutil.copy(tmp_path / "photos/test/red/12.png", tmp_path / "photos/val/red")
    result = lonas.fit(tmp_path / "photos", "run", max_flash="12kB")
    assert len(read_model("run")[0].seen_images.own) == 30 and result.test_images == 9
    (tmp_path / "photos/val/red/12.png").unlink()
    assert "trained on every image" in refusal("evaluate", "run", "--dataset", tmp_path / "photos/val")


def test_one_settings_file_serves_every_command(tmp_path, few_steps):
    example = re.search(r"```toml\n(.*?)```", (ROOT / "docs/settings.md").read_text(), re.DOTALL)[1]
    (config := tmp_path / "all.toml").write_text(
        f'{example}\nspace = "reg"\ndonor = "timm/none"\nint8 = true'
    )
    for name, value in {"max_params": '"9k"', "time": '"7m"'}.items():
        config.write_text(re.sub(f"(?m)^{name} = .*", f"{name} = {value}", config.read_text()))
    flags = "--config", config, "--dataset", "digits"
    assert read_request(None, config, {}).settings.fitness == "blend"
    trained = as_json("retrain", "lean:conv4", *flags, "--out", "trained")
    assert (trained["recipe"], trained["epochs"]) == ("fast", 7) and Path(trained["model_path"]).exists()
    assert as_json("retrain", "lean:conv4", *flags, "--epochs", 1)["epochs"] == 1
    config.write_text(config.read_text().replace('donor = "timm/none"', ""))
    fitted = invoke("fit", *flags, "--format", "tflite", "--json")
    assert json.loads(fitted.stdout)["time"] == 420 and "fitness, recipe, units" in fitted.stderr
    config.write_text("max_parms = 5")
    assert all(
        "max_params" in refusal(*each, *flags) for each in (["fit"], ["search"], ["retrain", "resnet8"])
    )


def test_a_new_way_to_fit_is_one_object(monkeypatch, few_steps):
    class Fixed(Strategy):
        name, in_words, recipe = "fixed", "take one network", "quick"

        def propose(self, context):
            settings, fingerprint = context.settings((6, 6)), context.data_at((6, 6)).fingerprint
            member = Member(
                strategy="fixed", settings=settings, data_fingerprint=fingerprint, genome="lean:conv16"
            )
            return Proposal((member,), 0)

    monkeypatch.setitem(STRATEGIES, "init", Fixed())
    monkeypatch.setitem(STRATEGIES, "fixed", Fixed())
    result = lonas.fit("digits", "run", format="tflite")
    assert (result.genome, result.image_size) == ("lean:conv16", (6, 6))
    assert as_json("show", "run")["training"]["recipe"] == "quick"
