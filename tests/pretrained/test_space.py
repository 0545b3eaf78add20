"""Sub-networks of a donor: a tiny one that the tests make, and the real one where it can be fetched."""

import shutil
import subprocess
import sys
from pathlib import Path
from random import Random

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file, save_file
from sklearn.datasets import load_sample_images
from torch.nn import functional

import lonas
from lonas.evolution.spaces import sample_distinct
from lonas.network.channels import equalise_ranges
from lonas.network.origin import DEFAULT_DONOR, Origin
from lonas.network.weights import Examples
from lonas.runs.run import read_checkpoint
from lonas.settings.fields import Settings
from lonas.spaces.pretrained import pruning, refitting
from lonas.spaces.pretrained.donor import Donor, Folded, donor_named
from lonas.spaces.pretrained.genome import as_text, parse_blocks
from lonas.spaces.pretrained.importance import _greedy_order, convolved
from lonas.spaces.pretrained.space import PretrainedSpace
from lonas.spaces.registry import space_of
from lonas.spaces.spec import NetworkSpec
from tests.pretrained.support import CUT, SMALL, saved, timm
from tests.support import as_json, invoke, refusal, state_of, stop_at


def examples_of(side, count=24, labels=False):
    rng, (first, second) = np.random.default_rng(0), load_sample_images().images
    pieces = [
        Image.fromarray((first, second)[at % 2][top : top + 200, left : left + 200]).resize((side, side))
        for at, (top, left) in enumerate(rng.integers(0, 220, (count, 2)))
    ]
    pixels = np.stack(pieces).transpose(0, 3, 1, 2).copy()
    return Examples(
        ["a", "b"], [0.5, 0.4, 0.3], [0.2, 0.3, 0.25], pixels, np.arange(count) % 2 if labels else None
    )


def carved(genome, donor, examples):
    space = PretrainedSpace(NetworkSpec(3, examples.pixels.shape[2:], 2, donor=str(donor)))
    space.weights(genome).fill(network := space.network(genome), 0, examples)
    mean, std = (torch.tensor(each)[:, None, None] for each in (examples.mean, examples.std))
    return network.eval().requires_grad_(False), (torch.tensor(examples.pixels) / 255 - mean) / std


def test_the_whole_donor_is_carved_to_what_timm_computes(donor):
    # On odd sides, TFLite pads as PyTorch does.
    network, images = carved(as_text(donor_named(str(donor)).blocks), donor, examples_of(65))
    model = timm.create_model(f"local-dir:{donor}", pretrained=True).eval().requires_grad_(False)
    found, expected = (
        each.transpose(0, 1).flatten(1) for each in (network.last_map(images), model.forward_features(images))
    )
    # Its channels are in another order, and at other scales.
    likeness = torch.nn.functional.normalize(found) @ torch.nn.functional.normalize(expected).T
    assert (likeness.amax(0)[expected.norm(dim=1) > 0.1] > 0.999).all()


def test_a_channel_that_repeats_another_comes_last():
    rows = torch.randn(500, 4, generator=torch.Generator().manual_seed(0)) * torch.tensor([1, 3, 1, 2.0])
    rows[:, 0] = 1.01 * rows[:, 1]
    assert [*_greedy_order([(rows.T.cov(), torch.eye(4))])][1:3] == [3, 2]


@pytest.mark.parametrize("telling", [0, 1, 2])
def test_the_channel_that_tells_the_classes_apart_comes_first_however_faint(telling):
    copying = (Folded(torch.eye(3)[..., None, None], torch.full((3,), 5.0), 1, 1, True),)
    blocks = parse_blocks("0.conv3-k1_1.conv3-k1")
    plain = Donor(blocks, (copying, copying), torch.zeros(3), torch.ones(3), Origin())
    pixels, labels = np.random.default_rng(0).integers(0, 256, (64, 3, 1, 1), np.uint8), np.arange(64) % 2
    pixels[:, telling, 0, 0] = 100 + 40 * labels
    importance = pruning._importance_for(plain, Examples(["a", "b"], [0] * 3, [1] * 3, pixels, labels))
    assert importance.best((0, False), 1).tolist() == [telling]


def test_the_head_of_a_residual_stream_reads_centred_features(donor):
    network, images = carved(CUT, donor, examples_of(48, labels=True))
    pooled = network.last_map(images).mean((2, 3))
    assert pooled.mean(0).norm() < 0.05 * pooled.std(0).norm()


def test_equalising_evens_out_the_ranges_and_changes_no_logit(donor):
    network, images = carved(CUT, donor, examples_of(48, labels=True))
    first = network.blocks[-1].branch[:2]
    first[1].weight[0] *= 30

    def unevenness():
        ranges = first(network.blocks[:-1](images)).relu().amax((0, 2, 3))
        return ranges.max() / ranges.median()

    before, logits = unevenness(), network(images)
    equalise_ranges(network, images)
    torch.testing.assert_close(network(images), logits, atol=1e-3, rtol=1e-3)
    assert before > 10 and unevenness() < 1.5


def test_the_real_donor_tells_two_photos_apart_and_the_refit_brings_it_closer(monkeypatch):
    try:
        donor_named(DEFAULT_DONOR)
    except lonas.LonasError as error:
        pytest.skip(str(error))
    assert "(apache-2.0; " in donor_named(DEFAULT_DONOR).origin.donor
    examples, errors = examples_of(64, 64, True), []
    for penalty in (refitting.PENALTY, 1e9):
        monkeypatch.setattr(refitting, "PENALTY", penalty)
        network, images = carved(CUT, DEFAULT_DONOR, examples)
        assert (network(images).argmax(1).numpy() == examples.labels).mean() > 0.8
        importance = pruning._importance_for(donor_named(DEFAULT_DONOR), examples)
        pair = network.last_map(images), importance.outputs[7][-1][:, importance.best((5, False), 16)]
        found, expected = (each.transpose(0, 1).flatten(1) for each in pair)
        errors.append(
            1 - torch.cosine_similarity(found - found.mean(1, True), expected - expected.mean(1, True)).mean()
        )
    assert errors[0] < 0.8 * errors[1]


def test_genomes_are_well_formed_and_fill_the_budget(donor):
    settings = Settings(space="pretrained", donor=donor, target="cortex-m4", max_flash="18kB", max_ram="30kB")
    space, rng = (
        settings.space_for(NetworkSpec(3, (64, 64), 3, donor=str(donor), target="cortex-m4")),
        Random(0),
    )
    genomes = sample_distinct(space, 20, rng)
    genomes += [space.mutate(each, rng, genomes) for each in genomes]
    assert len({each.count("_") for each in genomes}) > 3
    assert np.median([space.cost(each)["flash"] for each in genomes]) > 17_000
    for genome in genomes:
        assert space.parse(genome.upper()) == genome and not space.excess(genome) and space.weights(genome)
    assert space.count(genome)["params"] == sum(
        each.numel() for each in lonas.build_network(genome, 3).parameters()
    )


@pytest.mark.parametrize("channels", [1, 3])
def test_from_a_stopped_search_to_files_that_need_no_donor(donor, photos, tmp_path, channels):
    own = shutil.copytree(donor, tmp_path / "own")
    settings = SMALL | {"donor": "own", "channels": channels, "max_flash": "40kB", "max_ram": "40kB"}
    best = lonas.search(photos, "whole", **settings).best
    with stop_at("Search", 3), pytest.raises(KeyboardInterrupt):
        lonas.search(photos, "run", **settings)
    weights = load_file(own / "model.safetensors")
    save_file(weights | {"bn1.bias": weights["bn1.bias"] + 1}, own / "model.safetensors")
    assert "has changed" in refusal("resume", "run") and "has changed" in refusal("retrain", "whole")
    shutil.copy(donor / "model.safetensors", own)
    lonas.resume("run")
    assert state_of(Path("run")) == state_of(Path("whole")) and read_checkpoint("run").origin.digest
    trained = lonas.retrain("run", 12)
    assert trained.test_accuracy == 100 or channels == 1
    shutil.rmtree(own)
    record = as_json("export", "run", "--out", "a.tflite", "--int8")
    assert record["flash"] <= best.costs["flash"] and record["ram"] == best.costs["ram"]
    assert b"own (mit; timm advises" in Path("a.tflite").read_bytes()
    assert "inv" in invoke("show", "run").stdout and invoke("report", "run")
    if channels == 3:
        assert b"own (mit; timm advises" in lonas.export("run", "a.onnx").read_bytes()
        code = "import sys, lonas; lonas.load_model('run'); assert 'timm' not in sys.modules"
        subprocess.run([sys.executable, "-c", code], check=True)


def test_bad_donors_and_genomes_are_named(donor, tmp_path):
    def refused(genome, source=donor):
        return " ".join(refusal("score", genome, "--donor", source).split())

    assert "layer conv_stem is a Hardswish" in refused(CUT, saved(tmp_path / "v3", "mobilenetv3_small_050"))
    broken = shutil.copytree(donor, tmp_path / "broken")
    (broken / "model.safetensors").write_bytes(b"cut off")
    assert "Cannot load the donor" in refused(CUT, broken) and "does not exist" in refused(CUT, "./nowhere")
    assert "which has 7.inv" in refused(CUT.replace("e24", "e999"))
    assert "lacks the donor's 4.conv" in refused(CUT.replace("_4.conv16-k1", ""))
    assert "cannot be pruned" in refused(CUT.replace("7.inv16-e24", "7.inv16-e24-k5"))
    assert "as wide as" in refused(CUT.replace("7.inv16", "7.inv8")) and "not a block" in refused(
        "pretrained:conv8"
    )
    assert "This one does" in refusal(
        "search", "--space", "pretrained", "--donor", donor, "--max-flash", "5kB"
    )


def test_workers_find_the_same_front_which_spans_sizes(donor, photos):
    settings = SMALL | {"donor": donor, "max_flash": "60kB", "pareto": "flash", "finalists": 0}
    alone, helped = (lonas.search(photos, f"run{count}", **settings, workers=count) for count in (1, 2))
    assert [each.genome for each in alone.history] == [each.genome for each in helped.history]
    assert helped.best.scores == pytest.approx(alone.best.scores)
    sizes = [each.costs["flash"] for each in alone.history]
    assert 2 * min(sizes) < max(sizes) <= 60_000


@pytest.mark.parametrize("kernel", [3, 5])
def test_stand_ins_recover_layers_that_they_can_express(kernel):
    torch.manual_seed(0)
    features = functional.avg_pool2d(torch.randn(40, 6, 13, 13), 2, 1) + 1
    filters, mixing = torch.randn(1, 6, 3, 3), torch.randn(10, 6, 1, 1)
    dense = Folded(mixing * filters, torch.randn(10), 2, 1, False)
    wanted, depthwise = convolved(features, *dense[:4]), refitting.depthwise_factor(dense, features)
    cosines = functional.cosine_similarity(depthwise.weight.flatten(1), filters[0].flatten(1))
    assert cosines.abs().min() > 0.999 and convolved(features, *depthwise[:4]).shape[2:] == wanted.shape[2:]
    wide = Folded(
        functional.pad(filters[0, :, None], [(kernel - 3) // 2 + 1] * 4), torch.randn(6), 2, 6, False
    )
    cut = refitting.with_smaller_kernel(wide, kernel, features)
    torch.testing.assert_close(
        convolved(features, *cut[:4]), convolved(features, *wide[:4]), atol=0.1, rtol=0
    )


def test_every_stand_in_builds_with_the_costs_that_are_counted(donor):
    genome = "pretrained:0.conv8-stride_1.sep8-stride_3.sep16-stride_4.conv16-k1"
    genome += "_5.inv16-e32-stride_10.inv16-e24-k1"
    network, images = carved(genome, donor, examples_of(48, labels=True))
    space = space_of(genome, NetworkSpec(3, (48, 48), network.head.out_features))
    assert space.parse(genome) == genome and network(images).isfinite().all()
    assert space.count(genome)["params"] == sum(each.numel() for each in network.parameters())
