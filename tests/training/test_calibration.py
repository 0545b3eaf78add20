"""Probabilities that match the accuracy, without the test images."""

import pytest
import torch
from torch import nn

import lonas
from lonas.data.sources import load_data
from lonas.model.decision import fold_temperature
from lonas.model.evaluation import calibration_error
from lonas.runs.summary import SUMMARY_FILE, TrainingSummary
from lonas.training import loop
from lonas.training.calibration import fitted_temperature
from tests.support import same_weights, stop_at

NETWORK = "lean:conv16-pool_conv16"


@pytest.mark.parametrize("temperature", [0.4, 2.5])
def test_a_known_temperature_is_found(temperature):
    torch.manual_seed(0)
    true = 2 * torch.randn(4000, 5)
    labels = torch.multinomial(true.softmax(1), 1).flatten()
    assert fitted_temperature(true * temperature, labels) == pytest.approx(temperature, rel=0.06)
    errors = [
        calibration_error(each.softmax(1).amax(1), true.argmax(1) == labels)
        for each in (true, true * temperature)
    ]
    assert errors[0] < 3 and errors[1] > 15


def test_logits_that_are_not_a_linear_layers_are_left_alone():
    network, images = nn.Sequential(nn.Linear(3, 3), nn.Tanh()), 5 * torch.eye(3)
    before = network(images)
    assert not fold_temperature(network, 0.3, images) and torch.equal(network(images), before)


@pytest.mark.parametrize("validation", [None, 0.1])
def test_a_saved_model_is_calibrated_on_images_that_it_had_not_seen(tmp_path, monkeypatch, validation):
    trained, calibrating, batches, logits_of = [], [], loop.epoch_batches, loop.logits_of
    monkeypatch.setattr(
        loop, "epoch_batches", lambda data, *rest: trained.append(data.train.rows) or batches(data, *rest)
    )
    monkeypatch.setattr(
        loop,
        "logits_of",
        lambda net, split, *rest: (
            calibrating.append((len(trained), split.rows)) or logits_of(net, split, *rest)
        ),
    )
    lonas.retrain(NETWORK, 10, tmp_path, validation=validation)
    ((epochs, rows),), test = calibrating, load_data("digits").test
    assert not torch.isin(rows, torch.cat([*trained[:epochs], test.rows])).any()
    assert torch.isin(rows, trained[-1]).all() == (validation is None)
    calibration = TrainingSummary.read(tmp_path / SUMMARY_FILE).calibration
    confidences, labels = lonas.load_model(tmp_path)(next(test.chunks()) / 255).softmax(1).max(1)
    assert calibration_error(confidences, labels == test.labels) == pytest.approx(calibration.error, abs=0.01)
    assert calibration.error < calibration.error_before / 2


def test_the_temperature_outlives_a_kill():
    whole = lonas.retrain(NETWORK, 7, "whole")
    steps = 7 * (len(load_data("digits").train) // 44)
    with pytest.raises(KeyboardInterrupt), stop_at("Train", steps - 3):
        lonas.retrain(NETWORK, 7, "stopped")
    assert same_weights(whole.model_path, lonas.retrain(NETWORK, 7, "stopped").model_path)
