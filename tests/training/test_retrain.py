import pytest

import lonas
from lonas.runs.run import read_checkpoint
from lonas.runs.summary import TrainingSummary
from lonas.runtime.progress import listening
from lonas.settings.recipe import Recipe
from tests.support import GENOME, TINY, as_json, same_weights, start, stop_at, wait_until, write_classes


def test_digits_are_learnt_and_evaluate_agrees():
    result = lonas.retrain("4-8-1-0_4-8-2-1", 10, "model")
    report = as_json("evaluate", result.model_path)
    assert result.test_accuracy == report["accuracy"] > 90
    assert (report["images"], len(report["classes"])) == (359, 10)


def test_sigkill_and_the_same_command_give_the_same_weights(tmp_path):
    command = ["retrain", GENOME, "--epochs", 6, "--device", "cpu", "--out", "killed"]
    process = start(*command)
    wait_until(lambda: list(tmp_path.glob("killed/training-*.safetensors")), process)
    process.kill()
    process.communicate()
    assert not (tmp_path / "killed/model.safetensors").exists()
    assert "Carrying on after epoch" in start(*command).communicate()[1]
    assert same_weights("killed", lonas.retrain(GENOME, 6, "whole", device="cpu").model_path)


@pytest.mark.parametrize("recipe", ["strong", "quick", "fast"])
def test_every_recipe_resumes_to_the_same_weights(tmp_path, recipe):
    options = {
        "recipe": recipe,
        "dataset": write_classes(tmp_path / "photos"),
        "image_size": 32,
        "device": "cpu",
    }
    with pytest.raises(KeyboardInterrupt), stop_at("Train", 8):
        lonas.retrain(GENOME, 4, "stopped", **options)
    assert same_weights(
        *(lonas.retrain(GENOME, 4, out, **options).model_path for out in ("stopped", "whole"))
    )


def test_another_schedule_keeps_the_earlier_model(run):
    first = lonas.retrain(run, 1).model_path.read_bytes()
    assert lonas.retrain(run, 1).model_path.read_bytes() == first
    assert lonas.retrain(run, 2).model_path.read_bytes() != first
    assert (run / "earlier-1/model.safetensors").read_bytes() == first


def test_a_race_halves_the_field_and_resumes(run):
    whole = lonas.retrain(run, 2, "whole", top=3, device="cpu")
    assert [heat.genome for heat in whole.heats[:3]] == [e.genome for e in read_checkpoint(run).standings[:3]]
    assert [heat.epochs for heat in whole.heats] == [1, 1, 1, 2, 2]
    slowest = min(reversed(whole.heats[:3]), key=lambda heat: heat.validation_accuracy)
    assert slowest.genome not in [heat.genome for heat in whole.heats[3:]]
    assert whole.genome == max(whole.heats[3:], key=lambda heat: heat.validation_accuracy).genome
    with pytest.raises(KeyboardInterrupt), stop_at("Rung 4", 20):
        lonas.retrain(run, 2, top=3, device="cpu")
    tasks = set()
    with listening(lambda progress: tasks.add(progress.task)):
        assert lonas.retrain(run, 2, top=3, device="cpu").heats == whole.heats
    assert "Rung 3" not in tasks and "Rung 4" in tasks
    assert same_weights(run, "whole")


def test_any_member_of_a_front_trains():
    run = lonas.search(**TINY, pareto="params").folder
    front = as_json("show", run)["front"]
    assert lonas.retrain(run, 1, member=len(front)).genome == front[-1]["genome"]
    with pytest.raises(lonas.LonasError, match="out of range"):
        lonas.retrain(run, 1, member=len(front) + 1)


def test_a_genome_carries_to_other_data(run, tmp_path):
    result = lonas.retrain(run, 1, dataset=write_classes(tmp_path / "photos"))
    assert lonas.load_model(result.model_path).classes == ["blue", "green", "red"]
    assert result.model_path.parent.parent == run


@pytest.mark.parametrize("images", [2, 11])
def test_few_images_and_a_last_batch_of_one(tmp_path, images):
    photos = write_classes(tmp_path / "photos", images, {"a": (50, 50, 50), "b": (200, 200, 200)})
    lonas.retrain(GENOME, 2, "model", dataset=photos, image_size=4, batch_size=17)
    assert len(TrainingSummary.read(tmp_path / "model/training.json").curve) == 2


def test_the_learning_rate_warms_up_and_decays():
    rates = [Recipe(name="", epochs=1, warmup=0.1).learning_rate_at(step, 100) for step in (0, 9, 55, 99)]
    assert rates == pytest.approx([0.01, 0.1, 0.05, 0], abs=1e-4)


def test_members_on_other_data_get_a_folder_each(run, tmp_path):
    photos = write_classes(tmp_path / "photos")
    folders = [lonas.retrain(run, 1, member=member, dataset=photos).model_path.parent for member in (1, 2)]
    assert folders == [run / "photos-seed0/member-1", run / "photos-seed0/member-2"]
