"""From a folder of pictures to a model that ships."""

import json
from html.parser import HTMLParser

import numpy as np
import pytest
import torch
from PIL import Image

import lonas
from lonas.data.augment.camera import CONDITIONS
from lonas.data.sources import load_data
from tests.support import COLOURS, as_json, invoke, picture, refusal, tiny_config, write_classes

MARKUP = '<script>"[bold]$x^$ {{ 7 }}'
CLASSES = dict(zip((MARKUP, "grün 緑", "red"), COLOURS.values(), strict=True))


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    home = tmp_path_factory.mktemp("own")
    write_classes(home / "photos/train", 16, CLASSES)
    write_classes(home / "photos/test", 3, CLASSES, seed=1)
    picture(CLASSES[MARKUP], 99).save(home / "photos/test/red/<iframe>.png")
    data = ["--dataset", home / "photos", "--data-dir", home / "data", "--image-size", "10x8"]
    invoke("search", *data, "--config", tiny_config(home / "tiny.toml"), "--out", home / "run")
    invoke("retrain", home / "run", "--epochs", 15)
    return home


def test_evaluate_gives_each_class_and_the_balance(home):
    report = as_json("evaluate", home / "run")
    assert {each["name"]: each["accuracy"] for each in report["classes"]} == {
        MARKUP: 100,
        "grün 緑": 100,
        "red": 75,
    }
    assert (report["accuracy"], report["balanced_accuracy"]) == pytest.approx((90, 275 / 3))
    assert MARKUP in invoke("evaluate", home / "run").stdout


def test_evaluate_uses_all_of_a_new_folder_and_the_models_class_map(home, tmp_path):
    write_classes(tmp_path / "new", 5, {name: CLASSES[name] for name in ("grün 緑", "red")}, seed=2)
    report = as_json("evaluate", home / "run", "--dataset", "new")
    assert (report["images"], report["accuracy"]) == (10, 100)
    write_classes(tmp_path / "new", 2, {"violet": (150, 50, 150)})
    assert "does not know: violet" in invoke("evaluate", home / "run", "--dataset", "new").stderr


def test_predict_sees_what_training_saw(home):
    data, model = load_data(str(home / "photos"), image_size=(10, 8)), lonas.load_model(home / "run")
    expected = model(data.test.images(torch.arange(len(data.test))) / 255).softmax(1).max(1)
    found = as_json("predict", home / "run/model.safetensors", home / "photos/test")
    assert [each["file"] for each in found] == [
        str(home / "photos" / data.files[row]) for row in data.test.rows
    ]
    assert [each["label"] for each in found] == [model.classes[label] for label in expected.indices]
    assert [each["probability"] for each in found] == pytest.approx(expected.values.tolist(), abs=1e-5)


def test_predict_names_bad_files(home, tmp_path):
    (tmp_path / "bad.jpg").write_text("no picture")
    files = ["bad.jpg", home / "photos/test/red/0.png"]
    assert "bad.jpg" in refusal("predict", home / "run", *files)
    assert [each["label"] for each in as_json("predict", home / "run", *files, "--skip-damaged")] == ["red"]
    assert "does not exist" in refusal("predict", home / "run", "gone.png")


def test_the_onnx_file_needs_only_pillow_and_a_runtime(home):
    onnxruntime = pytest.importorskip("onnxruntime")
    invoke("export", home / "run", "--out", "model.onnx")
    session = onnxruntime.InferenceSession("model.onnx", providers=["CPUExecutionProvider"])
    classes = json.loads(session.get_modelmeta().custom_metadata_map["classes"])
    pictures = [
        Image.open(home / "photos/test" / name / "0.png").resize((8, 10), Image.BILINEAR) for name in CLASSES
    ]
    (logits,) = session.run(None, {"images": np.float32(pictures).transpose(0, 3, 1, 2) / 255})
    assert [classes[label] for label in logits.argmax(1)] == list(CLASSES)
    assert ".onnx" in refusal("export", home / "run", "--out", home / "run/model.safetensors")


def test_an_export_that_disagrees_is_not_written(home, tmp_path, monkeypatch):
    onnxruntime = pytest.importorskip("onnxruntime")
    real = onnxruntime.InferenceSession.run
    monkeypatch.setattr(onnxruntime.InferenceSession, "run", lambda *given: [real(*given)[0] + 0.1])
    assert "differ" in refusal("export", home / "run", "--out", "model.onnx")
    assert not (tmp_path / "model.onnx").exists()


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.links, self.text = [], [], ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name.endswith(("src", "href"))]

    def handle_data(self, data):
        self.text += data


def test_the_report_is_self_contained_and_names_stay_text(home):
    invoke("report", home / "run")
    page = Page((home / "run/report.html").read_text())
    assert not {"script", "iframe", "link"} & set(page.tags)
    assert all(link.startswith(("#", "data:")) for link in page.links)
    assert (page.tags.count("svg"), page.tags.count("img")) == (4, 1 + len(CONDITIONS))
    for text in (MARKUP, "grün 緑", "test/red/<iframe>.png", as_json("show", home / "run")["best"]["genome"]):
        assert text in page.text


def test_python_has_what_the_commands_have(home):
    picture = home / "photos/test/red/0.png"
    (found,) = lonas.predict(home / "run", picture, top=5)
    assert (
        next(iter(found.top.items())) == ("red", found.probability) == (found.label, max(found.top.values()))
    )
    assert set(found.top) == set(CLASSES) and sum(found.top.values()) == pytest.approx(1)
    assert list(as_json("predict", home / "run", picture, "--top", 2)[0]["top"]) == list(found.top)[:2]
    assert invoke("predict", home / "run", picture, "--top", 2).stdout.count("0.png") == 2
    assert "1 or more" in refusal("predict", home / "run", picture, "--top", 0)
    assert lonas.evaluate(home / "run").accuracy == 90


@pytest.mark.parametrize(("place", "classes", "count"), [("new/test", 3, 2), ("new", 1, 4), ("new", 3, 1)])
def test_evaluate_takes_a_lone_test_folder_one_class_or_one_image_a_class(
    home, tmp_path, place, classes, count
):
    write_classes(tmp_path / place, count, dict(list(CLASSES.items())[:classes]), seed=3)
    report = as_json("evaluate", home / "run", "--dataset", "new")
    assert (report["images"], report["accuracy"]) == (classes * count, 100)
