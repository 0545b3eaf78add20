"""The TFLite graph computes what PyTorch does, and takes what a search counted."""

from itertools import pairwise
from random import Random

import numpy as np
import pytest
import torch
from torch import nn

import lonas
from lonas.deploy.exported import InRuntime, exported_bytes
from lonas.deploy.latency import measure_latency
from lonas.deploy.lowering import Lowering
from lonas.deploy.untrained import stand_in, untrained_file
from lonas.evolution.spaces import sample_distinct
from lonas.model.file import Classifier
from lonas.network.layers import GlobalMean, PositiveNorm
from lonas.runs.export_record import About
from lonas.settings.fields import Settings
from lonas.spaces.build import network_of
from lonas.spaces.spec import NetworkSpec
from tests.support import EVERY_LEAN_BLOCK, GENOME, as_json, refusal

micro = pytest.importorskip("tflite_micro.python.tflite_micro.runtime")
schema = pytest.importorskip("ai_edge_litert.schema_py_generated")
flatbuffer_utils = pytest.importorskip("ai_edge_litert.tools.flatbuffer_utils")
ABOUT = About(classes=list("abc"))


@torch.no_grad()
def worn(network, size):
    """With BN scales of both signs, and true statistics."""
    torch.manual_seed(0)
    for layer in network.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.momentum = 1
            layer.weight.normal_(0.5, 0.7), layer.bias.normal_(0, 0.3)
    classifier, images = (
        Classifier(network, ABOUT.classes, size, [0.4, 0.5, 0.3], [0.2, 0.3, 0.25]),
        torch.rand(16, 3, *size),
    )
    classifier(images)
    return classifier.eval(), images


@pytest.mark.parametrize("size", [(16, 16), (15, 22)])
@pytest.mark.parametrize(
    ("genome", "downsample"),
    [
        (EVERY_LEAN_BLOCK, "stride"),
        ("lean:res3_sep8-k5-stride_inv8-x2-stride-pool_res8-k1-stride", "stride"),
        ("lean:sep8-stride_basic8-k7-pool_conv1_sep4-stride", "stride"),
        (GENOME, "stride"),
        (GENOME, "pool"),
    ],
)
def test_float_logits_are_pytorchs(genome, downsample, size):
    classifier, images = worn(lonas.build_network(genome, 3, image_size=size, downsample=downsample), size)
    found = InRuntime("tflite", exported_bytes(classifier, ABOUT, "tflite", None)[0])(images)
    assert (found - classifier(images)).abs().max() < 1e-4


def test_tflite_micro_finds_the_weights_of_a_large_file():
    classifier, images = worn(lonas.build_network("lean:conv128-pool_conv256", 3), (8, 8))
    content = exported_bytes(classifier, ABOUT, "tflite", [images])[0]
    board = micro.Interpreter.from_bytes(content, arena_size=40_000)
    board.set_input((images[:1].movedim(1, 3) * 255 - 128).round().numpy().astype(np.int8), 0)
    board.invoke()
    scale, zero = (
        board.get_output_details(0)["quantization_parameters"][name] for name in ("scales", "zero_points")
    )
    assert len(content) > 2**18
    assert (board.get_output(0) - zero) * scale == pytest.approx(
        classifier(images[:1]).detach().numpy(), abs=0.03
    )


def test_an_unknown_layer_is_named():
    network = nn.Sequential(nn.Conv2d(3, 3, 3, padding=1), nn.GELU(), nn.AdaptiveAvgPool2d(1), nn.Flatten())
    with pytest.raises(lonas.LonasError, match="GELU"):
        exported_bytes(worn(network, (8, 8))[0], ABOUT, "tflite", None)


@pytest.mark.parametrize("size", [(16, 16), (15, 22)])
@pytest.mark.parametrize(
    "genome",
    [
        EVERY_LEAN_BLOCK,
        "lean:conv8-k5-stride_sep8-stride_inv8-x2-k5-stride-pool",
        "lean:sep8-stride_res8-stride",
    ],
)
def test_a_network_like_tflite_needs_no_subtraction_padding_or_wider_kernel(genome, size):
    network = network_of(genome, NetworkSpec(3, size, 3, like_tflite=True))
    classifier, images = worn(network, size)
    classifier.mean.zero_()
    classifier.target = "cortex-m4"
    for layer in network.modules():
        if isinstance(layer, PositiveNorm):
            layer.weight.data.clamp_(min=0)
    found = InRuntime("tflite", exported_bytes(classifier, ABOUT, "tflite", None)[0])(images)
    assert (found - classifier(images)).abs().max() < 1e-4
    operators = Lowering(classifier).operators
    assert not {"SUB", "PAD", "MEAN"} & {each.name for each in operators}
    assert all(each.kernel[0] % 2 for each in operators if "CONV" in each.name)


@pytest.mark.parametrize(("like_tflite", "centred"), [(True, False), (True, True), (False, True)])
def test_a_search_counts_the_operators_of_the_file_and_no_fewer_bytes(like_tflite, centred):
    spec = NetworkSpec(3, (45, 64), 3, like_tflite=like_tflite, centred=centred, label_bytes=13)
    space = Settings(max_flash="60 kB", max_ram="48KiB").space_for(spec)
    genomes = sample_distinct(space, 20, Random(0))
    assert any("reg" in genome for genome in genomes) and not any("-g" in genome for genome in genomes)
    for genome in (*genomes, EVERY_LEAN_BLOCK, "lean:res3_sep8-k5-stride", "lean:sep8-stride"):
        assert Lowering(stand_in(genome, spec, ABOUT.classes)).operators == space.operators(genome)
    for genome in genomes[:4]:
        content, counted = untrained_file(genome, spec, ABOUT, "tflite"), space.cost(genome)
        assert (
            len(content) <= counted["flash"] <= min(60_000, 1.03 * len(content)) and counted["ram"] <= 49_152
        )
        graph = (model := flatbuffer_utils.convert_bytearray_to_object(content)).subgraphs[0]
        names = [flatbuffer_utils.opcode_to_name(model, each.opcodeIndex) for each in graph.operators]
        assert names == [each.name for each in space.operators(genome)]


def test_a_file_has_true_versions_and_aligned_buffers():
    content = untrained_file(EVERY_LEAN_BLOCK.replace("-g2", ""), NetworkSpec(num_classes=3), ABOUT, "tflite")
    model, start = schema.Model.GetRootAs(content), np.frombuffer(content, np.uint8).ctypes.data
    buffers = [model.Buffers(at) for at in range(model.BuffersLength())]
    assert {(each.DataAsNumpy().ctypes.data - start) % 16 for each in buffers if each.DataLength()} == {0}

    def versions(content):
        model = flatbuffer_utils.convert_bytearray_to_object(content)
        return {
            flatbuffer_utils.opcode_to_name(model, at): each.version
            for at, each in enumerate(model.operatorCodes)
        }

    expected = {
        "CONV_2D": 3,
        "DEPTHWISE_CONV_2D": 3,
        "FULLY_CONNECTED": 4,
        "HARD_SWISH": 1,
        "ADD": 2,
        "MEAN": 2,
    }
    assert versions(content).items() >= expected.items()
    grouped = versions(exported_bytes(stand_in(GENOME, NetworkSpec(), []), ABOUT, "tflite", None)[0])
    assert (grouped.pop("CONV_2D"), set(grouped.values())) == (6, {1})


def test_device_limits_need_a_space_that_suits_them():
    assert "--space lean" in refusal("search", "--space", "reg", "--max-flash", "1M")
    assert "needs --max-ram" in refusal("search", "--pareto-cost", "ram")
    assert "--max-flash" in refusal("search", "--max-flash", "500B", "--population", 5).partition("does")[2]
    assert Settings(space="reg", max_flash="1M", format="onnx").space == "reg"


@pytest.mark.parametrize("runtime", ["onnx", "tflite"])
def test_latency_is_timed_in_the_runtime(runtime, monkeypatch):
    runs, forward = [], InRuntime.forward
    monkeypatch.setattr(InRuntime, "forward", lambda *given: runs.append(1) or forward(*given))
    (record,) = as_json("score", EVERY_LEAN_BLOCK, "--latency", "--runtime", runtime, "--draws", 1)
    assert len(runs) > 10 and record["latency_ms"] > 0


def test_a_node_that_is_no_tensor_is_refused_by_name():
    class Sized(torch.nn.Module):
        def forward(self, images):
            return images.reshape(images.size(0), -1)

    with pytest.raises(lonas.LonasError, match="cannot write size"):
        Lowering(Classifier(Sized(), [], (4, 4), [0.5], [0.5]))


def test_an_int8_onnx_file_is_timed_as_int8(monkeypatch):
    onnx, timed, start = pytest.importorskip("onnx"), [], InRuntime.__init__
    monkeypatch.setattr(InRuntime, "__init__", lambda *given: timed.append(given[2]) or start(*given))
    for int8 in (False, True):
        measure_latency("lean:conv8-stride", NetworkSpec(like_tflite=True), torch.device("cpu"), "onnx", int8)
        kinds = {node.op_type for node in onnx.load_from_string(timed[-1]).graph.node}
        assert ("QuantizeLinear" in kinds) == int8


def test_an_outlier_does_not_coarsen_int8():
    torch.manual_seed(0)
    network = nn.Sequential(nn.Conv2d(1, 4, 1), nn.ReLU(), nn.Conv2d(4, 3, 1), GlobalMean()).requires_grad_(
        False
    )
    # The first channel is zero but for one white pixel, and nothing reads it.
    network[0].weight[:, 0, 0, 0], network[0].bias[:] = (
        torch.tensor([4000, 2, 3, 4]),
        torch.tensor([-3000, 0, 0, 0]),
    )
    network[2].weight[:, 0] = 0
    classifier = Classifier(network, ABOUT.classes, (32, 32), [0], [1]).eval()
    images = 0.5 * torch.rand(200, 1, 1, 1) * torch.rand(200, 1, 32, 32)
    images[-1, 0, 0, 0] = 1
    found = InRuntime("tflite", exported_bytes(classifier, ABOUT, "tflite", [images])[0])(images[:50])
    expected = classifier(images[:50])
    assert (found - expected).abs().max() < 0.25 * expected.std(0).max()


@pytest.mark.parametrize("format_name", ["tflite", "onnx"])
@pytest.mark.parametrize("groups", [1, 8])
@torch.no_grad()
def test_a_channel_that_is_only_its_bias_keeps_its_value_in_int8(format_name, groups):
    classifier, images = worn(lonas.build_network("lean:conv8_sep8", 3, image_size=8), (8, 8))
    _, norm = next(
        pair
        for pair in pairwise(classifier.network.blocks[1].branch)
        if isinstance(pair[0], nn.Conv2d) and pair[0].groups == groups
    )
    norm.weight[:4], norm.bias[:4] = 1e-9, 3
    content = exported_bytes(classifier, ABOUT, format_name, [images])[0]
    assert (InRuntime(format_name, content)(images) - classifier(images)).abs().max() < 0.05


@torch.no_grad()
def test_a_dead_layer_after_a_large_one_gives_a_file_that_litert_runs():
    classifier, images = worn(lonas.build_network("lean:conv8_res8-se", 3, image_size=8), (8, 8))
    first = next(each for each in classifier.modules() if isinstance(each, nn.Linear))
    first.weight.fill_(-1e4), first.bias.fill_(-1e7)
    content = exported_bytes(classifier, ABOUT, "tflite", [images])[0]
    assert (InRuntime("tflite", content)(images) - classifier(images)).abs().max() < 0.05
