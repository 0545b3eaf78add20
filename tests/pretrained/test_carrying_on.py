"""A part of a donor, trained on from a saved model or from a stopped training."""

import shutil
from pathlib import Path

import pytest
from safetensors.torch import load_file, save_file

import lonas
from lonas.data.sources import load_data
from lonas.model.initial import InitialModel
from lonas.runs.summary import TrainingSummary
from lonas.settings.fields import Settings
from lonas.settings.recipe import TrainingSettings
from lonas.spaces.pretrained.donor import donor_named
from lonas.training.task import Task
from tests.pretrained.support import CUT, timm
from tests.support import picture, stop_at, write_bursts, write_images


def test_init_fine_tunes_as_the_donors_part_did_and_needs_no_donor(donor, photos, caplog):
    own = shutil.copytree(donor, Path("donor").absolute())
    lonas.retrain(CUT, 6, "first", dataset=photos, donor=own)
    data, settings = load_data(str(photos)), Settings(space="pretrained", donor=own)
    fresh, again = (
        Task(data, settings, TrainingSettings(epochs=5), start=each).job(CUT)
        for each in (None, InitialModel.read("first"))
    )
    assert again.recipe == fresh.recipe and again.recipe.name == "inherited"
    grown = shutil.copytree(photos, Path("grown"))
    write_images(grown, {f"white/{n}.png": picture((220, 220, 220), n, (48, 48)) for n in range(10)})
    shutil.rmtree(own)
    result = lonas.retrain(init="first", epochs=1, out="second", dataset=grown, learning_rate=1e-6)
    assert TrainingSummary.read(Path("second/training.json")).recipe == "inherited"
    assert "without its donor as a teacher" in caplog.text
    assert result.test_accuracy == 100  # At that rate, only a solved head can know the new class.


def test_a_donor_that_changed_during_training_is_refused(donor, photos):
    own = shutil.copytree(donor, Path("donor").absolute())
    with stop_at("Train", 3), pytest.raises(KeyboardInterrupt):
        lonas.retrain(CUT, 3, "run", dataset=photos, donor=own)
    weights = {name: each.clone() for name, each in load_file(own / "model.safetensors").items()}
    save_file(weights | {"bn1.bias": weights["bn1.bias"] + 1}, own / "model.safetensors")
    with pytest.raises(lonas.LonasError, match="has changed since this training began"):
        lonas.retrain(CUT, 3, "run", dataset=photos, donor=own)


def test_the_real_donor_guides_on_a_plain_ground_where_most_of_its_channels_are_dead(precision):
    result = lonas.retrain(CUT, 1, "run", dataset=write_bursts(Path("set")))
    assert result.test_images == 12


@pytest.mark.parametrize("name", ["medium", "large", "aa_medium", "blur_medium"])
def test_the_refusal_names_just_the_donors_that_work(name, monkeypatch):
    model = timm.create_model(name := f"mobilenetv4_conv_{name}", num_classes=0).eval()
    monkeypatch.setattr("lonas.spaces.pretrained.donor.pretrained_model", lambda *_, **__: model)
    if name.count("_") > 2:
        with pytest.raises(lonas.LonasError, match="none of their aa or blur"):
            donor_named(name)
    else:
        assert len(donor_named(name).blocks) > 20
