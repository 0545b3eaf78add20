"""A fit in the field: camera faults, things of none of the classes, a recall, and doubtful labels."""

import csv
import json
import shutil
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image, ImageDraw

import lonas
from lonas.data.augment.camera import CONDITIONS
from lonas.data.negatives import with_negatives
from lonas.data.reading import Reading
from lonas.data.sources import load_data
from lonas.deploy.exported import read_model_or_export
from lonas.errors import LonasError
from lonas.model.file import read_model
from lonas.model.thresholds import fitted_thresholds, hashes_of, held_out_logits
from lonas.runs.export_record import record_of
from lonas.training.held_out import with_images_held_out
from lonas.training.loop import Trainer
from tests.support import (
    FIXTURES,
    as_json,
    invoke,
    refusal,
    same_weights,
    scene,
    shorten_fits,
    stop_at,
    write_images,
)

pytest.importorskip("ai_edge_litert")
CPU, DEFECT = torch.device("cpu"), "=defect"


def part(label, seed):
    """On a green belt. Label 1 has a dark mark, and None is the empty belt."""
    rng = np.random.default_rng(seed)
    image = Image.fromarray(np.uint8(rng.integers(-25, 25, (24, 24, 1)) + np.array([40, 110, 60])))
    if label is not None:
        (pen := ImageDraw.Draw(image)).circle(
            centre := tuple(rng.uniform(9, 15, 2)), rng.uniform(7, 9), "wheat"
        )
        pen.circle(centre, 4, "black" if label else None, width=0)
    return image


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    home, names = tmp_path_factory.mktemp("field"), ("good", DEFECT)
    images = {f"{'train' if n < 160 else 'test'}/{names[n % 2]}/{n}.png": part(n % 2, n) for n in range(240)}
    write_images(home / "photos", images | {"train/good/wrong.png": part(1, 500)})
    write_images(home / "belt", {f"{n}.png": part(None, 600 + n) for n in range(12)})
    write_images(home / "new", {"belt.png": part(None, 700), "black.png": np.zeros((24, 24, 3))})
    with pytest.MonkeyPatch.context() as patch:
        shorten_fits(patch, 12)
        flags = "--max-flash", "20KiB", "--negatives", home / "belt", "--recall", f"{DEFECT.upper()}=95%"
        result = invoke(
            "fit", home / "photos", *flags, "--data-dir", home, "--out", home / "run", "--c-header"
        )
    (home / "printed").write_text(result.stdout)
    return home


def test_fit_says_what_the_field_will_get(home):
    result, printed = asdict(lonas.resume(home / "run")), (home / "printed").read_text()
    assert "camera" in result["augmentations"] and result["within_limits"]
    assert [*result["camera_accuracies"]] == [*CONDITIONS] and result["camera_accuracies"]["all, mildly"] > 85
    assert result["rejected"] <= 12 and result["operating_point"]["recall"]["percent"] >= 85
    assert result["doubtful_labels"][0] == str(home / "photos/train/good/wrong.png")
    for words in "Augmentations: ", "simulated camera faults", "false alarms are", "none of its classes":
        assert words in printed
    page = (home / "run/report.html").read_text()
    for words in "(simulated)", "against false alarms", "Doubtful labels", "train/good/wrong.png":
        assert words in page
    evaluated = as_json("evaluate", home / "run/model.tflite")
    assert evaluated["rejected"] == result["rejected"]
    assert evaluated["operating_point"] == json.loads(json.dumps(result["operating_point"]))


def test_every_kind_of_file_rejects_the_empty_scene_and_a_black_frame(home):
    shutil.copy(home / "run/model.tflite", "alone.tflite")
    lonas.export(home / "run", "alone.onnx", int8=True)
    Path("alone.onnx.json").unlink()
    for model in home / "run", "alone.tflite", "alone.onnx":
        assert [each["known"] for each in as_json("predict", model, home / "new")] == [False, False]
        assert np.mean([each.known for each in lonas.predict(model, home / "photos/test")]) > 0.8
    assert (
        read_model_or_export("alone.tflite")[1].thresholds
        == record_of(home / "run/model.tflite").card.thresholds
    )


def test_thresholds_come_from_the_int8_file_on_images_that_neither_train_nor_test(home):
    model, card = read_model(home / "run")
    data = load_data(str(home / "photos"), image_size=card.network.image_size)
    held = data.train.subset(torch.tensor([each in card.held_out for each in hashes_of(data.train)]))
    assert len(held) == len(card.held_out) and (held.labels == data.classes.index(DEFECT)).sum() >= 19
    runtime, exported = read_model_or_export(home / "run/model.tflite")
    runtime._reference, recall = None, (data.classes.index(DEFECT), 95)
    assert (
        fitted_thresholds(held_out_logits(runtime, held, True, CPU), held.labels, True, recall)
        == exported.thresholds
    )
    assert exported.thresholds != card.thresholds and len(model.seen_images.own) == len(data.train)


def test_held_out_images_reach_no_step_and_a_stopped_training_ends_alike(home, monkeypatch):
    flags = {"dataset": home / "photos", "negatives": home / "belt"}
    trained, real = set(), Trainer.__init__
    monkeypatch.setattr(
        Trainer,
        "__init__",
        lambda self, job, data, *rest, **named: (
            trained.update(hashes_of(data.train)) or real(self, job, data, *rest, **named)
        ),
    )
    lonas.retrain("lean:conv4", 2, "whole", **flags)
    with stop_at("Train", 21), pytest.raises(KeyboardInterrupt):
        lonas.retrain("lean:conv4", 2, "stopped", **flags)
    lonas.retrain("lean:conv4", 2, "stopped", **flags)
    held = {*read_model("whole")[1].held_out}
    assert same_weights("whole", "stopped") and len(held) == 20 and not held & trained


def test_csv_has_a_row_for_each_image_and_no_formula(home):
    odd = write_images(Path("@odd"), {'a,"b";=1\n.png': part(1, 801), "c.png": part(0, 802)})
    rows = list(csv.DictReader(invoke("predict", home / "run", odd, "--csv", "--top", 2).stdout.splitlines()))
    assert [row["file"] for row in rows] == ['\'@odd/a,"b";=1\\n.png', "'@odd/c.png"]
    assert (rows[0]["label"], rows[0]["label_2"]) == (f"'{DEFECT}", "good") and rows[1]["known"] in (
        "true",
        "false",
    )
    assert float(rows[0]["probability"]) + float(rows[0]["probability_2"]) == pytest.approx(1, abs=1e-5)
    assert "not both" in refusal("predict", home / "run", odd, "--csv", "--json")


def test_a_stored_model_has_no_such_answer(home):
    for model in FIXTURES.glob("v1/**/model.safetensors"):
        assert [each.known for each in lonas.predict(model, home / "new")] == [None, None]
    assert "known" not in invoke("predict", model, home / "new").stdout


def test_bad_negatives_and_recalls_are_refused_before_any_work(home):
    def refused(*flags):
        message = refusal("fit", home / "photos", "--out", "run", "--time", "20s", *flags)
        assert not Path("run").exists()
        return message

    Path("belt").mkdir()
    assert "holds no images, and --negatives" in refused("--negatives", "belt")
    assert "--negatives takes a folder" in refused("--negatives", "nowhere")
    data = load_data(str(home / "photos"))
    shutil.copy(home / "photos" / data.files[data.test.rows[0]], "belt/tested.png")
    assert "among the test images: tested.png" in refused("--negatives", "belt")
    Image.open(home / "photos/train/good/0.png").save("belt/saved again.bmp")
    assert "among the training images: saved again.bmp" in refused("--negatives", "belt")
    assert "Did you mean 'good'?" in refused("--recall", "god=95%")
    assert "needs 198 distinct training images of good" in refused("--recall", "good=99%")


def test_a_fixed_cameras_empty_scene_is_no_copy_of_that_scene_with_a_small_thing_in_it():
    def frame(place, colour):
        ImageDraw.Draw(image := scene(0, (96, 96))).circle((place, 50), 4, colour)
        return image

    images = {
        f"{colour}/{place}.png": frame(place, colour)
        for colour in ("red", "blue")
        for place in range(10, 90, 8)
    }
    data = load_data(str(write_images(Path("set"), images)), reading=Reading(near_copies=False))
    empty = write_images(Path("empty"), {"scene.jpg": scene(0, (96, 96))})
    assert len(with_negatives(data, empty, Path("cache"), False).negatives) == 1
    frame(18, "red").save(empty / "again.jpg")
    with pytest.raises(LonasError, match=r"images: again\.jpg\."):
        with_negatives(data, empty, Path("cache"), False)


def test_a_fit_does_not_carry_on_with_other_negatives(home):
    plan = json.loads((run := shutil.copytree(home / "run", Path("run"))).joinpath("fit.json").read_text())
    plan["request"]["options"]["negatives"] = str(
        belt := shutil.copytree(home / "belt", Path("belt").absolute())
    )
    (run / "fit.json").write_text(json.dumps(plan))
    invoke("resume", run)
    (belt / "0.png").unlink()
    assert "images have changed" in refusal("resume", run)


def test_fine_tuning_holds_out_the_same_images_and_trains_on_nearly_all_the_new_ones(home):
    more = shutil.copytree(home / "photos", Path("more"))
    write_images(more, {f"train/good/new{n}.png": scene(n, (24, 24)) for n in range(12)})
    lonas.retrain(init=home / "run", epochs=1, out="tuned", dataset=more, recall=f"{DEFECT}=95%")
    before, after = ({*read_model(each)[1].held_out} for each in (home / "run", "tuned"))
    assert before <= after and len(after - before) == 1


def test_a_rare_class_keeps_all_its_images(tmp_path):
    images = {f"train/{'rare' if n < 5 else 'usual'}/{n}.png": scene(n, (12, 12)) for n in range(45)}
    data = load_data(str(write_images(tmp_path / "set", images | {"test/rare/a.png": scene(99, (12, 12))})))
    assert with_images_held_out(data, None, None).held_out.labels.tolist() == [1] * 5
