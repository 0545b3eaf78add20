"""--init, --teacher and --unlabelled. The teacher is a tiny timm model in a folder."""

import shutil

import pytest
import torch

import lonas
from lonas.data.readers.unlabelled import UnlabelledImages
from lonas.data.sources import load_data
from lonas.model.file import read_model
from lonas.model.initial import InitialModel
from lonas.network.weights import Examples, WeightSource
from lonas.training import pipeline
from lonas.training.calibration import kept_and_waiting
from lonas.training.distillation import cache
from lonas.training.distillation.cache import TeacherCache
from lonas.training.distillation.teacher import Teacher, TimmBackbone
from tests.support import (
    COLOURS,
    as_json,
    invoke,
    job_for,
    refusal,
    same_weights,
    saved_teacher,
    stop_at,
    write_classes,
    write_scenes,
)

NETWORK = "lean:conv8-pool_res8"


@pytest.fixture
def teacher(tmp_path):
    return saved_teacher(tmp_path / "teacher", "test_resnet", 32)


@pytest.fixture
def photos(tmp_path):
    write_classes(tmp_path / "photos/train", 10)
    write_classes(tmp_path / "photos/test", 5, seed=1)
    return tmp_path / "photos"


@pytest.mark.parametrize(
    ("architecture", "side", "arguments"),
    [
        ("test_resnet", 160, {}),
        ("test_vit", 160, {}),
        ("test_vit", 160, {"reg_tokens": 4}),
        ("swin_tiny_patch4_window7_224", 224, {"embed_dim": 12, "depths": [1, 1], "num_heads": [1, 1]}),
        ("test_mambaout", 160, {}),
        ("crossvit_tiny_240", 240, {"embed_dim": [12, 24], "depth": [[1, 1, 0]], "num_heads": [1, 1]}),
        ("coat_tiny", 224, {"embed_dims": [16] * 4, "serial_depths": [1] * 4, "parallel_depth": 1}),
    ],
)
def test_every_layout_of_teacher_maps_a_spot_where_it_is(tmp_path, architecture, side, arguments):
    backbone = TimmBackbone(str(saved_teacher(tmp_path / "teacher", architecture, side, **arguments)))
    pixels = torch.full((2, 3, 32, 32), 128, dtype=torch.uint8)
    pixels[1, 0, :16, 16:] = 255
    features, maps = Teacher(backbone, (32, 32), torch.device("cpu"))(pixels / 255)
    maps = torch.nn.functional.adaptive_avg_pool2d(maps, 2)
    assert len(features) == 2
    assert (maps[1] - maps[0]).float().norm(dim=0).argmax() == 1


@pytest.mark.parametrize("recipe", ["fast", "photos"])
def test_unlabelled_images_train_but_never_the_test_images(tmp_path, teacher, photos, monkeypatch, recipe):
    more = write_classes(tmp_path / "more", 12, seed=2)
    shutil.copytree(photos / "test/red", more / "leaked")
    seen = []
    real = pipeline.train_and_save
    monkeypatch.setattr(
        pipeline, "train_and_save", lambda task, *rest: seen.append(task.data) or real(task, *rest)
    )
    flags = "--dataset", photos, "--epochs", 8, "--recipe", recipe, "--teacher", teacher, "--unlabelled", more
    result = invoke("retrain", NETWORK, *flags, "--out", "run", "--image-size", 8)
    assert "5 of the unlabelled images are test images" in result.stderr
    train = seen[0].train
    assert len(train) == 27 + 36 and train.unlike(seen[0].test, seen[0].held_out).all()
    assert train.labels[27:].tolist() == [0] * 12 + [1] * 12 + [2] * 12
    colours = [split.images(torch.arange(63)).float().mean((2, 3)) for split in (train, train.sharpest)]
    assert torch.allclose(*colours, atol=2) and (train.sharper is None) == (recipe == "fast")
    assert train.soft_labels.sum(1) == pytest.approx(torch.ones(63)) and train.soft_labels.max() < 1
    training = as_json("show", "run")["training"]
    assert (
        training["teacher"]["used"]
        and training["teacher"]["images"] == 6
        and training["test_accuracy"] == 100
    )


def test_a_taught_training_resumes_to_the_same_weights(teacher, photos):
    options = {"dataset": photos, "recipe": "fast", "teacher": teacher}
    whole = lonas.retrain(NETWORK, 4, "whole", **options)
    with stop_at("Train", 8), pytest.raises(KeyboardInterrupt):
        lonas.retrain(NETWORK, 4, "broken", **options)
    assert same_weights(whole.model_path, lonas.retrain(NETWORK, 4, "broken", **options).model_path)


def test_a_teacher_that_hurts_is_dropped(tmp_path, teacher, photos, monkeypatch):
    real = cache.ridge_head
    monkeypatch.setattr(cache, "ridge_head", lambda *given: [each.roll(1, 0) for each in real(*given)])
    more = write_classes(tmp_path / "more", 20, seed=2)
    flags = NETWORK, "--dataset", photos, "--epochs", 12, "--recipe", "fast", "--out"
    assert (
        "is not used"
        in invoke("retrain", *flags, "taught", "--teacher", teacher, "--unlabelled", more).stderr
    )
    invoke("retrain", *flags, "alone")
    assert same_weights("taught", "alone")


def test_init_keeps_the_layers_and_each_known_classs_row(tmp_path, photos):
    earlier = lonas.retrain(NETWORK, 2, "earlier", dataset=photos)
    start, network = InitialModel.read("earlier"), lonas.build_network(NETWORK, 2)
    WeightSource().fill(network, 0, Examples([], [], []))
    fresh = network.head.weight[0].clone()
    start.fill(network, 0, Examples(["amber", "red"], [], []))
    old = lonas.load_model("earlier").network
    assert network.head.weight.tolist() == [fresh.tolist(), old.head.weight[2].tolist()]
    assert all(map(torch.equal, network.blocks.state_dict().values(), old.blocks.state_dict().values()))
    others = write_classes(tmp_path / "others", classes={"amber": (200, 150, 30), "red": COLOURS["red"]})
    tuned = lonas.retrain(init=earlier.model_path, dataset=others, epochs=1, learning_rate=1e-6)
    first, second = (
        each.blocks[0].branch[0].weight.flatten()
        for each in (old, lonas.load_model(tuned.model_path).network)
    )
    assert torch.cosine_similarity(first, second, 0) > 0.999
    origin = read_model(tuned.model_path)[1].origin
    assert (origin.kind, origin.digest, origin.before.kind) == ("model", start.origin.digest, "drawn")
    assert "channels" in refusal("retrain", "--init", "earlier", "--dataset", "digits")
    assert "--init" in refusal("retrain", NETWORK, "--init", "earlier")


@pytest.mark.parametrize("name", ["models/teachr", "timm/models/teachr", "./teachr"])
def test_a_mistyped_folder_never_reaches_the_hub(monkeypatch, name):
    monkeypatch.setattr(
        pytest.importorskip("timm"), "create_model", lambda *_, **__: pytest.fail("it was asked")
    )
    assert f"folder {name} does not exist" in refusal("retrain", NETWORK, "--teacher", name)


def test_only_true_labels_calibrate_and_copies_stay_together(tmp_path, teacher):
    write_scenes(write_scenes(tmp_path / "set", 25), 25, suffix=".jpg")
    data, more = load_data("set", image_size=(16, 16)), write_scenes(tmp_path / "more", 50, first=100)
    taught = TeacherCache(
        Teacher(TimmBackbone(str(teacher)), data.image_size, torch.device("cpu")),
        data,
        UnlabelledImages(more, None, data, tmp_path / "data", False),
        tmp_path,
    ).taught()
    kept, waiting = kept_and_waiting(taught, job_for(data, recipe="fast", epochs=10).recipe)
    assert len(kept) + len(waiting) == 80 + 100 and waiting.rows.max() < 80
    assert (
        len(waiting) == 2 * len(waiting.groups.unique()) and not torch.isin(waiting.groups, kept.groups).any()
    )
