"""The NTK that reads labels."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn

import lonas
from lonas.data.batches import labelled_sample
from lonas.data.dataset import Split
from lonas.data.sources import load_data
from lonas.scoring import ridge, sketch
from tests.support import EVERY_LEAN_BLOCK, GENOME, TINY, refusal, write_classes


def test_the_closed_form_is_that_of_fitting_again_without_each_image(monkeypatch):
    monkeypatch.setattr(ridge, "PENALTIES", (0.3,))
    torch.manual_seed(0)
    labels = torch.tensor([0] * 12 + [1] * 5 + [2] * 3)
    features = nn.functional.normalize(torch.randn(20, 30).double() + 2 * torch.eye(30)[labels])
    found = ridge.leave_one_out_fit(features @ features.T, labels)
    centred, targets = features - features.mean(0), nn.functional.one_hot(labels).double()
    kernel, predictions = centred @ centred.T / centred.square().sum(1).mean() + 10, []
    for left_out in range(20):
        rest = torch.arange(20) != left_out
        fitted = torch.linalg.solve(kernel[rest][:, rest] + 0.3 * torch.eye(19), targets[rest])
        predictions.append(kernel[left_out, rest] @ fitted - targets[rest].mean(0))
    logits, weights = (
        torch.stack(predictions) / torch.stack(predictions).std(),
        1 / labels.bincount().double(),
    )
    loss = min(nn.functional.cross_entropy(gain * logits, labels, weights) for gain in ridge.GAINS)
    assert found == pytest.approx(1 - loss.item() / np.log(3), abs=1e-6)


def test_a_weak_kernel_shows_among_many_classes_and_a_useless_one_does_not():
    torch.manual_seed(0)
    labels, noise = torch.arange(294) % 42, torch.randn(294, 200)
    weak = noise + 0.2 * torch.randn(42, 200)[labels]
    assert ridge.leave_one_out_fit(weak @ weak.T, labels) > 0.08
    assert abs(ridge.leave_one_out_fit(noise @ noise.T, labels)) < 0.02


class Tied(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.norm, self.head = nn.Conv2d(3, 3, 3, padding=1), nn.GroupNorm(1, 3), nn.Linear(3, 2)

    def forward(self, images):
        return self.head(self.conv(self.norm(self.conv(images)).relu()).mean((2, 3)))


@pytest.mark.parametrize("name", [EVERY_LEAN_BLOCK, GENOME, "tied"])
def test_the_sketch_is_the_one_pass_kernel_or_near_it(name, monkeypatch):
    torch.manual_seed(0)
    network, images = Tied() if name == "tied" else lonas.build_network(name), torch.randn(12, 3, 16, 16)
    expected = lonas.ntk_kernel(network, images)
    if name == EVERY_LEAN_BLOCK:
        last = nn.Sequential(network.blocks[-1], network.mean, network.head)
        expected = lonas.ntk_kernel(last, network.blocks[:-1](images).detach())
    assert (sketch.sketched_kernel(network, images) - expected).abs().max() < 0.05 * expected.max()
    monkeypatch.setattr("lonas.runtime.hardware.has_fast_bfloat16", lambda device: False)
    torch.testing.assert_close(
        sketch.sketched_kernel(network, images), expected, rtol=1e-3, atol=1e-4 * expected.max()
    )
    monkeypatch.setattr(sketch, "LENGTH", 1024)
    assert (sketch.sketched_kernel(network, images) - expected).abs().max() < 0.2 * expected.max()


def test_true_labels_score_far_above_shuffled_ones_and_few_images_are_in_memory():
    train, network, seen = (
        load_data("digits").train,
        lonas.build_network("lean:conv16_conv16", channels=1),
        [],
    )
    positions = labelled_sample(train, 200, 0)
    images, labels = train.images(positions) / 128 - 0.6, train.labels[positions]
    network.register_forward_pre_hook(lambda _, inputs: seen.append(len(inputs[0])))
    true, shuffled = (
        lonas.score_network(network, images, ["ntk-ridge"], labels=each)["ntk-ridge"]
        for each in (
            labels.numpy() * 7,
            labels[torch.randperm(200, generator=torch.Generator().manual_seed(0))],
        )
    )
    assert true > 0.4 and abs(shuffled) < 0.08 and max(seen) < 64
    for wrong in (None, labels[:5], labels + 0.5, torch.zeros(200), ["cat"] * 200):
        with pytest.raises(lonas.LonasError, match="ntk-ridge needs"):
            lonas.score_network(network, images, "ntk-ridge", labels=wrong)


def test_a_sample_has_enough_of_each_class_no_near_copies_and_then_other_images():
    labels = torch.cat([torch.arange(1000).repeat(5), torch.zeros(3000, dtype=int), torch.tensor([1000])])
    many = Split.whole(torch.zeros(len(labels), 1, 4, 4, dtype=torch.uint8), labels)
    assert set(labels[labelled_sample(many, 320, 0, 0, 5)].unique(return_counts=True)[1].tolist()) == {5}
    labels = (torch.arange(400) >= 380).long()
    paired = replace(Split.whole(many.pixels[:400], labels), groups=torch.arange(400) // 2)
    first, second = (labelled_sample(paired, 20, 0, draw, 5) for draw in (0, 1))
    assert labels[first].bincount().tolist() == [10, 10] and len(paired.groups[first].unique()) == 20
    assert (labels[first[torch.isin(first, second)]] == 1).all()


def test_it_searches_reg_on_five_images_a_class_and_refuses_one(tmp_path):
    found = lonas.search(
        write_classes(tmp_path / "five", 6), **TINY | {"fitness": "ntk-ridge", "batch_size": 320}
    )
    assert found.best.scores["ntk_ridge"] > 0.5
    for number, folder in enumerate(("train/a", "train/b", "test/a", "test/b")):
        (place := tmp_path / "one" / folder).mkdir(parents=True)
        Image.fromarray(np.random.default_rng(number).integers(0, 255, (9, 9), np.uint8)).save(
            place / "0.png"
        )
    assert "too few" in refusal("search", "--dataset", tmp_path / "one", "--fitness", "ntk-ridge")
