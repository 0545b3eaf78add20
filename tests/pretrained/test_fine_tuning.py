"""The recipe for pretrained weights."""

import tempfile
from dataclasses import replace
from itertools import count
from pathlib import Path
from unittest import mock

import pytest
import torch
from torch.nn import functional

import lonas
from lonas.data.sources import load_data
from lonas.settings.fields import Settings
from lonas.settings.recipe import TrainingSettings
from lonas.spaces.pretrained.donor import donor_named
from lonas.spaces.pretrained.genome import as_text
from lonas.spaces.pretrained.whole import DonorNetwork
from lonas.training import echo, step
from lonas.training.distillation.distiller import _sampling_grid
from lonas.training.loop import Trainer
from lonas.training.task import Task
from tests import stand_ins
from tests.pretrained.support import CUT, timm
from tests.support import same_weights, stop_at


def job_of(genome, photos, donor, epochs):
    settings = Settings(dataset=str(photos), space="pretrained", donor=donor)
    return Task(data := load_data(str(photos)), settings, TrainingSettings(epochs=epochs)).job(genome), data


@pytest.mark.parametrize("channels", [1, 3])
def test_the_donor_as_teacher_is_the_donor_that_timm_computes(donor, channels):
    model, images = (
        timm.create_model(f"local-dir:{donor}", pretrained=True).eval(),
        torch.rand(2, channels, 64, 64),
    )
    mean, std = torch.tensor([[0.5, 0.4, 0.3], [0.2, 0.3, 0.25]])[..., None, None]
    expected = model.forward_features((images - mean) / std)
    torch.testing.assert_close(
        DonorNetwork(donor_named(str(donor)))(images)[1], expected, atol=1e-3, rtol=1e-3
    )


def test_a_sub_network_learns_the_donors_features(donor, photos):
    job, data = job_of(CUT, photos, donor, 12)

    def last_errors(weight):
        errors = []

        def noting(guessed, maps, real=step.map_loss):
            errors.append(real(guessed, maps))
            return weight * errors[-1]

        with mock.patch.object(step, "map_loss", noting), tempfile.TemporaryDirectory() as folder:
            Trainer(job, data, torch.device("cpu")).train(Path(folder))
        assert len(errors) == 36
        return sum(errors[-9:])

    assert last_errors(weight=1) < 0.9 * last_errors(weight=0)


def test_a_stopped_fine_tuning_ends_with_the_same_weights(donor, photos):
    options = {"dataset": photos, "donor": donor}
    lonas.retrain(CUT, 4, "whole", **options)
    with stop_at("Train", 7), pytest.raises(KeyboardInterrupt):
        lonas.retrain(CUT, 4, "stopped", **options)
    lonas.retrain(CUT, 4, "stopped", **options)
    assert same_weights("whole", "stopped")


@pytest.mark.filterwarnings("ignore:.*copying from a non-meta")
def test_the_donor_as_teacher_keeps_to_its_device(donor, photos):
    job, data = job_of(CUT, photos, donor, 2)
    with (
        stand_ins.OneDevice() as mode,
        mock.patch.object(torch.Tensor, "tolist", lambda own: own.cpu().numpy().tolist()),
    ):
        Trainer(job, data, torch.device("meta")).run_epoch()
    assert mode.on_meta > 100


def test_a_larger_sub_network_gets_lower_rates(donor, photos, monkeypatch):
    monkeypatch.setattr("lonas.training.recipes.MOST_PARAMS_AT_FULL_RATE", 20_000)
    genomes = CUT, as_text(donor_named(str(donor)).blocks)
    small, whole = (job_of(each, photos, donor, 2)[0].recipe for each in genomes)
    assert whole.muon_rate / small.muon_rate == pytest.approx(whole.learning_rate / small.learning_rate)
    assert whole.muon_rate < small.muon_rate / 5


def test_each_position_of_a_sub_network_imitates_the_same_place_in_the_image():
    pixels = torch.arange(128.0).expand(1, 1, 64, 128)
    donors = pixels[:, :, ::32, ::32]
    parts = pixels[:, :, 15::16, 15::16]
    found = functional.grid_sample(donors, _sampling_grid((2, 4), (4, 8))[None], "bilinear", "border", False)
    mirrored_parts = pixels.flip(3)[:, :, 15::16, 15::16]
    for maps, places in ((found, parts), (found.flip(3), mirrored_parts)):
        torch.testing.assert_close(maps[..., 1:], places.clamp(max=donors.max()), atol=1.01, rtol=0)


@pytest.mark.parametrize("steps", [1, 2, 7, 12])
def test_echoed_batches_come_twice_and_carry_on_from_any_step(steps, monkeypatch):
    monkeypatch.setattr(echo, "WAITING_VALUES", 4)

    def epoch(done):
        batches = ((torch.tensor([[[[each, -each]]]]), torch.tensor([[each, 0]])) for each in count(1))
        return [
            (images[0, 0, 0, 0], *targets[0])
            for images, targets in echo.echoed(batches, tuple, True, done, steps)
        ]

    expected = {
        1: [1],
        2: [1, -1],
        7: [1, 2, -1, -2, 3, 4, -3],
        12: [1, 2, -1, -2, 3, 4, -3, -4, 5, 6, -5, -6],
    }
    for done in range(steps):
        assert epoch(done) == [(each, abs(each), 0) for each in expected[steps][done:]]


def test_two_echoed_epochs_show_the_donor_each_image_once_and_clean(donor, photos, monkeypatch):
    job, data = job_of(CUT, photos, donor, 2)
    plain = {"zoom": 0.0, "shift": 0.0, "outliers": 0.0, "batch_size": 4}
    job = job.model_copy(update={"recipe": job.recipe.model_copy(update=plain), "flips": False})
    trainer = Trainer(job, data := replace(data, train=replace(data.train, rough=None)), torch.device("cpu"))
    shown, trained, teach = [], [], trainer._distiller._donor
    monkeypatch.setattr(trainer._distiller, "_donor", lambda images: shown.append(images) or teach(images))
    monkeypatch.setattr(step.GradientStep, "__call__", lambda _, images, *wanted: trained.append(images))
    trainer.run_epoch()
    trainer.run_epoch()
    distances = torch.cdist(255 * torch.cat(shown).flatten(1), data.train.pixels.flatten(1).float(), p=1)
    assert len(distances.argmin(1).unique()) == 24 and distances.amin(1).max() < 1
    assert len(trained) == 12 and not torch.equal(trained[0], trained[3])


def test_unlabelled_images_leave_the_recipe_as_it_is_for_as_many_steps(donor, photos):
    alone, data = job_of(CUT, photos, donor, 80)
    train = replace(data.train.subset(torch.arange(240) % 24), guessed=torch.arange(240) >= 24)
    settings = Settings(space="pretrained", donor=donor)
    task = Task(replace(data, train=train), settings, TrainingSettings(epochs=8), keeps_donor=True)
    assert alone.recipe.trivial_augment and task.job(CUT).recipe == alone.recipe.model_copy(
        update={"epochs": 8}
    )
