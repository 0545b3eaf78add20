"""No file for an ESP32-S3 has a shape that its kernels get wrong."""

import shutil
import subprocess
from dataclasses import replace
from itertools import product
from pathlib import Path

import pytest

import lonas
from lonas.boards.operators import Graph
from lonas.boards.targets import TARGETS, fault_in, graph_for
from lonas.quantities.shape import Shape
from tests.support import as_json, refusal, write_scenes


def lowered(graph, kernel, stride, is_depthwise, margins=None):
    channels = graph.shape(-1).channels
    graph.convolution(-1, channels, (kernel,) * 2, (stride,) * 2, channels if is_depthwise else 1, margins)
    return graph.operators


@pytest.mark.parametrize(
    ("source", "kernel", "stride", "is_depthwise", "fault"),
    [
        ((16, 21, 28), 3, 2, False, "dropped"),
        ((16, 20, 28), 5, 2, False, "dropped"),
        ((16, 20, 28), 3, 2, False, None),
        ((3, 21, 28), 3, 2, False, None),
        ((4, 2, 9), 3, 2, False, "reads past"),
        ((96, 16, 16), 5, 1, True, "wrong value"),
        ((96, 12, 12), 5, 1, True, None),
        ((32, 9, 12), 3, 2, True, "past its scratch"),
        ((24, 9, 12), 3, 2, True, None),
        ((32, 36, 48), 3, 2, True, "past its scratch"),
        ((32, 36, 48), 3, 1, True, None),
    ],
)
def test_each_fault_of_esp_nn_is_known(source, kernel, stride, is_depthwise, fault):
    (operator,) = lowered(graph_for(Shape(*source), "cortex-m4"), kernel, stride, is_depthwise)
    found = fault_in(operator, "any")
    assert fault in found if fault else found is None


@pytest.mark.parametrize("target", ["any", "esp32-s3"])
def test_a_pad_avoids_every_one_and_keeps_the_result(target):
    shapes = product((1, 3, 4, 8, 16, 24, 96), (1, 2, 9, 36), (2, 12, 47))
    for source, kernel, stride, is_depthwise, is_same in product(
        shapes, (1, 3, 5, 7), (1, 2), *[(False, True)] * 2
    ):
        layer = kernel, stride, is_depthwise, None if is_same else (kernel // 2,) * 2
        operators = lowered(graph_for(Shape(*source), target), *layer)
        assert not any(fault_in(each, target) for each in operators)
        assert operators[-1].result == lowered(Graph(Shape(*source), lambda _: False), *layer)[-1].result


@pytest.fixture
def for_an_m4():
    pytest.importorskip("ai_edge_litert")
    options = {"dataset": write_scenes(Path("set")), "image_size": "21x28", "target": "cortex-m4"}
    lonas.retrain("lean:conv16_conv16-stride_sep16-stride", 1, "run", **options)


@pytest.mark.skipif(not shutil.which("gcc"), reason="needs gcc")
def test_a_stored_model_exports_for_the_s3_and_another_targets_header_does_not_compile_there(for_an_m4):
    def compiled(target, *flags):
        as_json("export", "run", "--target", target, "--out", f"{target}.tflite", "--c-header", *flags)
        command = ["gcc", "-fsyntax-only", "-DCONFIG_IDF_TARGET_ESP32S3", f"{target}.h"]
        return subprocess.run(command, capture_output=True, text=True).stderr

    assert "3x3 CONV_2D on 16 channels of 21x28" in compiled("cortex-m4") and not compiled("esp32-s3")
    assert not compiled("cortex-m4", "--no-int8")
    image = next(Path("set").glob("*/*"))
    padded, plain = (lonas.predict(each, image, 2)[0].top for each in ("esp32-s3.tflite", "cortex-m4.tflite"))
    assert padded == pytest.approx(plain, abs=0.02)


def test_a_shape_that_no_pad_avoids_is_refused_by_name(for_an_m4, monkeypatch):
    picky = replace(
        TARGETS["esp32-s3"], mishandles=lambda each: "it fails" * (each.name == "DEPTHWISE_CONV_2D")
    )
    monkeypatch.setitem(TARGETS, "esp32-s3", picky)
    assert "a 3×3 DEPTHWISE_CONV_2D on 16 channels" in refusal("export", "run", "--target", "esp32-s3")
    assert not Path("run/model.tflite").exists()
