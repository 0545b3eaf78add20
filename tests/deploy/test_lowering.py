"""The TFLite graph computes what PyTorch does, and takes what was estimated."""

from random import Random

import numpy as np
import pytest
import torch
from torch import nn

import lonas
from lonas.deploy.exported import InRuntime, exported_bytes
from lonas.deploy.lowering import Lowering
from lonas.deploy.rehearsal import untrained_footprint
from lonas.evolution.spaces import sample_distinct
from lonas.model.file import Classifier
from lonas.runs.export_record import About
from lonas.settings.fields import Settings
from lonas.spaces.spec import NetworkSpec
from tests.support import EVERY_LEAN_BLOCK, GENOME, as_json, refusal

micro = pytest.importorskip("tflite_micro.python.tflite_micro.runtime")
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


def test_genomes_for_a_board_have_no_groups_and_are_near_their_estimates():
    spec = NetworkSpec(3, (64, 64), 3)
    space = Settings(max_flash="60 kB", max_ram="48KiB").space_for(spec)
    genomes = sample_distinct(space, 30, Random(0))
    assert any("reg" in genome for genome in genomes) and not any("-g" in genome for genome in genomes)
    for genome in genomes[:5]:
        estimated, true = space.cost(genome), untrained_footprint(genome, spec, ABOUT, "tflite")
        assert estimated["flash"] <= 60_000 and estimated["ram"] <= 49_152
        assert estimated["flash"] == pytest.approx(true["flash"], rel=0.03)
        assert estimated["ram"] == pytest.approx(true["ram"], rel=0.15)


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
