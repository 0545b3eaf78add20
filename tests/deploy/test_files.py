"""Exported files, in the runtimes that users have."""

import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
import torch

import lonas
from lonas.data.sources import load_data
from lonas.deploy.c_header import c_header
from lonas.runs.export_record import record_of
from tests.support import EVERY_LEAN_BLOCK, FIXTURES, as_json, invoke, refusal, write_classes

litert = pytest.importorskip("ai_edge_litert.interpreter")
micro = pytest.importorskip("tflite_micro.python.tflite_micro.runtime")


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    return lonas.retrain(EVERY_LEAN_BLOCK.replace("-g2", ""), 6, folder, recipe="fast", learning_rate=0.05)


def test_the_int8_file_runs_in_litert_and_in_tflite_micro(trained):
    record = as_json("export", trained.model_path, "--out", "digits.tflite", "--int8", "--c-header")
    content, test = Path("digits.tflite").read_bytes(), load_data("digits").test
    desktop = litert.Interpreter(model_content=content)
    desktop.allocate_tensors()
    (given,), (taken,) = desktop.get_input_details(), desktop.get_output_details()
    assert {each["dtype"] for each in desktop.get_tensor_details()} == {np.int8, np.int32}
    assert given["shape"].tolist() == [1, 8, 8, 1] and given["quantization"] == (pytest.approx(1 / 255), -128)
    board, right = micro.Interpreter.from_bytes(content, arena_size=2 * record["ram"]), np.zeros(2)
    for image, label in zip(next(test.chunks()).movedim(1, 3), test.labels.tolist(), strict=True):
        pixels = (image[None].int() - 128).numpy().astype(np.int8)
        desktop.set_tensor(given["index"], pixels)
        board.set_input(pixels, 0)
        desktop.invoke(), board.invoke()
        right += [desktop.get_tensor(taken["index"]).argmax() == label, board.get_output(0).argmax() == label]
    assert 100 * right / len(test) == pytest.approx(record["exported_accuracy"], abs=1.5)
    assert record["test_accuracy"] == pytest.approx(trained.test_accuracy) and trained.test_accuracy > 70
    assert record["exported_accuracy"] == pytest.approx(record["test_accuracy"], abs=2.5)
    assert record["flash"] == len(content) and Path("digits.labels.txt").read_text().split() == list(
        "0123456789"
    )
    assert as_json("evaluate", "digits.tflite")["accuracy"] == record["exported_accuracy"]
    assert f"DIGITS_ARENA_SIZE {record['ram']}\n" in Path("digits.h").read_text()


@pytest.mark.parametrize(("compiler", "language"), [("gcc", "-std=c11"), ("g++", "-std=c++11")])
def test_the_header_compiles_whatever_the_names(trained, compiler, language):
    if not shutil.which(compiler):
        pytest.skip(f"needs {compiler}")
    path = lonas.export(trained.model_path, "file.tflite", int8=True)
    record, content = record_of(path), path.read_bytes()
    record.card.classes[:3] = names = ['"*/ \\', "??/\n#error 1", "roseé9 %s"]
    Path("my.h").write_text(c_header("7 */ my-net", content, record, {}))
    Path("main.c").write_text(
        '#include <stdio.h>\n#include "my.h"\n#include "my.h"\nint main(void) {\n'
        'for (int i = 0; i < 3; i++) printf("%s|", model_7_my_net_classes[i]);\n'
        "fwrite(model_7_my_net_data, 1, MODEL_7_MY_NET_DATA_SIZE, stdout);\n"
        "return (size_t) model_7_my_net_data % 16; }\n"
    )
    subprocess.run([compiler, language, "-Wall", "-Werror", "main.c", "-o", "main", "-lm"], check=True)
    assert subprocess.check_output("./main") == "|".join([*names, ""]).encode() + content
    assert "(resolver).AddDepthwiseConv2D();" in Path("my.h").read_text()


def test_onnx_with_se_loads_in_opencv_and_keeps_to_old_runtimes(trained):
    onnx, opencv = pytest.importorskip("onnx"), pytest.importorskip("cv2")
    images, expected = torch.rand(1, 1, 8, 8), lonas.load_model(trained.model_path)
    model = onnx.load(lonas.export(trained.model_path, "digits.onnx"))
    # The limits of ONNX Runtime 1.17, and the operator that OpenCV 4 cannot read.
    assert model.ir_version <= 9 and model.opset_import[0].version <= 20
    assert "Unsqueeze" not in {node.op_type for node in model.graph.node}
    network = opencv.dnn.readNetFromONNX("digits.onnx")
    network.setInput(images.numpy())
    assert network.forward() == pytest.approx(expected(images).detach().numpy(), abs=1e-3)


@pytest.mark.parametrize("name", ["float.tflite", "int8.onnx"])
def test_a_file_alone_predicts_and_evaluates(tmp_path, name):
    photos = write_classes(tmp_path / "photos")
    lonas.retrain("lean:conv8-pool", 6, "run", dataset=photos, recipe="fast")
    assert (
        "100.00% on 6 test images (95% interval: 61.0 to 100.0)"
        in invoke("export", "run", "--out", name, *["--int8"] * ("int8" in name)).stdout
    )
    Path(f"{name}.json").unlink()
    assert {each.label for each in lonas.predict(name, photos / "red")} == {"red"}
    assert "--dataset" in refusal("evaluate", name)
    assert lonas.evaluate(name, photos).accuracy == 100
    Path(name).write_bytes(Path(name).read_bytes()[:500])
    assert "damaged" in refusal("predict", name, photos)


def test_only_int8_needs_the_images(tmp_path):
    lonas.retrain("lean:conv8", 1, "run", dataset=write_classes(tmp_path / "photos"))
    (tmp_path / "photos").rename("moved")
    assert "not measured" in invoke("export", "run", "--out", "a.tflite").stderr
    assert "--dataset" in refusal("export", "run", "--out", "b.tflite", "--int8")
    assert as_json("export", "run", "--out", "b.tflite", "--int8", "--dataset", "moved")["int8"]
    assert ".tflite" in refusal("export", "run", "--out", "c.onnx", "--c-header")


def test_a_loss_of_accuracy_gets_a_warning(trained, monkeypatch):
    monkeypatch.setattr("lonas.deploy.activations.SMALLEST_RANGE", 500)
    assert "less accurate" in invoke("export", trained.model_path, "--out", "a.tflite", "--int8").stderr


def test_a_released_reg_model_exports_with_a_warning_of_its_groups():
    result = invoke("export", FIXTURES / "v1/finished", "--out", "a.tflite", "--int8")
    assert "grouped" in result.stderr and "in LiteRT" in result.stdout
