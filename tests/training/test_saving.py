"""A training carries on from the middle of an epoch, and ends as an unbroken one does."""

import signal
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from torch import nn

import lonas
from lonas.data.sources import load_data
from lonas.runs.job import TrainingState
from lonas.runs.summary import TrainingSummary
from lonas.runtime.progress import listening
from lonas.storage.tensor_files import read_header
from lonas.training import loop
from lonas.training.optimiser import Optimiser
from tests.support import GENOME, invoke, job_for, same_weights, stop_at

OPTIONS = {"recipe": "fast", "device": "cpu"}


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    return lonas.retrain(GENOME, 2, tmp_path_factory.mktemp("whole"), **OPTIONS).model_path.parent


def place_in(folder):
    state = read_header(next(Path(folder).glob("training-*")), TrainingState)
    return len(state.curve), state.partial and state.partial.done


def require_the_same_end(folder, whole):
    steps = []
    with listening(lambda progress: progress.task == "Train" and steps.append(progress.done)):
        lonas.retrain(GENOME, 2, folder, **OPTIONS)
    ours, theirs = (TrainingSummary.read(Path(each, "training.json")).curve for each in (folder, whole))
    assert same_weights(folder, whole)
    assert [(each.loss, each.accuracy) for each in ours] == [(each.loss, each.accuracy) for each in theirs]
    return steps


def test_ctrl_c_in_the_middle_of_a_step_loses_no_step(whole, monkeypatch):
    calls = iter(range(1, 1000))

    def step(optimiser, real=Optimiser.step):
        if next(calls) == 5:
            signal.raise_signal(signal.SIGINT)
        real(optimiser)

    monkeypatch.setattr(Optimiser, "step", step)
    with pytest.raises(KeyboardInterrupt):
        lonas.retrain(GENOME, 2, "stopped", **OPTIONS)
    assert place_in("stopped") == (0, 5)
    assert "0 of 2 epochs" in invoke("show", "stopped").stdout
    invoke("report", "stopped")
    assert require_the_same_end("stopped", whole)[0] == 6


@pytest.mark.parametrize(("number", "seconds_between_saves"), [(signal.SIGKILL, 0), (signal.SIGTERM, 120)])
def test_a_signal_to_the_command_in_its_second_epoch(whole, number, seconds_between_saves):
    program = f"""
import os
from lonas.__main__ import main
from lonas.training import loop

loop.SECONDS_BETWEEN_SAVES = {seconds_between_saves}
loop.report_progress = lambda task, done, *rest: done == 40 and os.kill(os.getpid(), {int(number)})
main()
"""
    flags = ["--epochs", "2", "--recipe", "fast", "--device", "cpu", "--out", "stopped"]
    subprocess.run([sys.executable, "-c", program, "retrain", GENOME, *flags], check=False)
    assert place_in("stopped") == (1, 8)
    assert require_the_same_end("stopped", whole)[0] == 41


def test_dropout_and_a_shortened_epoch_carry_on_alike(tmp_path):
    data = load_data("digits")

    def trained(folder, share):
        network = nn.Sequential(nn.Flatten(), nn.Dropout(), nn.Linear(64, 10))
        trainer = loop.Trainer(job_for(data, epochs=1), data, torch.device("cpu"), network=network)
        return trainer.train(tmp_path / folder, pace=lambda done: share)[2].weight

    with pytest.raises(KeyboardInterrupt), stop_at("Train", 6):
        trained("stopped", 0.5)
    assert torch.equal(trained("stopped", 2), trained("whole", 0.5))
