"""An int8 file that strays from its model gets quantisation-aware training."""

from dataclasses import replace
from functools import partial

import pytest
import torch
from torch import nn

import lonas
from lonas.data.sources import load_data
from lonas.deploy import quantising
from lonas.deploy.exported import InRuntime
from lonas.model.file import Classifier, read_model
from lonas.network.channels import equalise_ranges
from lonas.runs.export_record import About
from tests.support import EVERY_LEAN_BLOCK, GENOME

pytest.importorskip("ai_edge_litert")
pytest.importorskip("onnxruntime")


@pytest.fixture(scope="module")
def digits(tmp_path_factory):
    return lonas.retrain("lean:conv16_sep16_conv16", 6, tmp_path_factory.mktemp("digits")).model_path


def error_of(classifier, format_name):
    data = load_data("digits")
    content, _ = quantising.int8_bytes(classifier, About(classes=data.classes), format_name, data)
    images = data.test.images(torch.arange(len(data.test))) / 255
    with torch.no_grad():
        return (InRuntime(format_name, content)(images) - classifier(images)).square().mean().sqrt().item()


def with_a_wide_channel(path):
    """It is so wide that the others get only a few steps."""
    classifier = read_model(path)[0].requires_grad_(False)
    first, second = (classifier.network.blocks[at].branch for at in (0, 1))
    first[1].weight[0] *= 60
    first[1].bias[0] *= 60
    second[0].weight[0] /= 60
    return classifier


@pytest.mark.parametrize("format_name", ["tflite", "onnx"])
def test_mending_brings_the_file_closer_on_other_images_and_leaves_the_model(
    digits, format_name, monkeypatch
):
    classifier = with_a_wide_channel(digits)
    before = [each.clone() for each in classifier.parameters()]
    after_qat = error_of(classifier, format_name)
    monkeypatch.setattr(quantising, "after_qat", lambda model, *_: model)
    assert after_qat < 0.8 * error_of(classifier, format_name)
    assert all(map(torch.equal, before, classifier.parameters()))


def test_one_unlucky_image_does_not_cost_the_closer_file(digits, monkeypatch):
    classifier, data = with_a_wide_channel(digits), load_data("digits")
    file_for = partial(quantising.int8_bytes, classifier, About(classes=data.classes), "tflite")
    closer = file_for(data)[0]
    with monkeypatch.context() as patch:
        patch.setattr(quantising, "after_qat", lambda model, *_: model)
        plain = file_for(data)[0]
    near_ties = replace(data.train, pixels=data.train.pixels // 2 + data.train.pixels.roll(1, 0) // 2)
    images = near_ties.images(torch.arange(len(near_ties))) / 255
    models = classifier, InRuntime("tflite", plain), InRuntime("tflite", closer)
    by_model, by_plain, by_closer = (each(images).argmax(1) for each in models)
    agreed = (by_model == by_plain).nonzero()[:, 0]
    unlucky = agreed[by_closer[agreed] != by_model[agreed]][0]
    judged = replace(near_ties, labels=by_model).subset(torch.cat([agreed[:40], unlucky[None]]))
    assert file_for(replace(data, validation=judged))[0] == closer != plain


def test_a_faithful_file_is_left_alone(digits, monkeypatch):
    monkeypatch.delattr(quantising, "after_qat")
    assert error_of(read_model(digits)[0], "tflite") < 0.15


@pytest.mark.parametrize("genome", [EVERY_LEAN_BLOCK, GENOME])
def test_evening_out_any_networks_channels_changes_no_logit(genome):
    torch.manual_seed(0)
    network, images = (
        lonas.build_network(genome).double().requires_grad_(False),
        torch.randn(8, 3, 16, 16).double(),
    )
    norms = [each for each in network.modules() if isinstance(each, nn.BatchNorm2d)]
    for norm in norms:
        norm.weight.uniform_(0.2, 3), norm.bias.normal_()
    before, scales = network.eval()(images), [each.weight.clone() for each in norms]
    equalise_ranges(network, images)
    torch.testing.assert_close(network(images), before)
    assert (
        sum(not torch.equal(norm.weight, each) for norm, each in zip(norms, scales, strict=True))
        > len(norms) / 3
    )


class Counting(nn.Module):
    def forward(self, features):
        return features.reshape(len(features), -1)


@pytest.mark.parametrize("layers", [(nn.BatchNorm2d(1, affine=False), nn.Flatten()), (Counting(),)])
def test_layers_that_cannot_be_mended_are_refused_in_words(layers):
    classifier = Classifier(nn.Sequential(*layers, nn.Linear(64, 10)), [], (8, 8), [0], [1]).eval()
    with pytest.raises(lonas.LonasError, match="TFLite"):
        quantising.after_qat(classifier, load_data("digits").train, False, 127)
