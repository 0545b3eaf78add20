"""The GPU's code paths, on a CPU."""

import gc
import weakref
from dataclasses import replace
from unittest import mock

import pytest
import torch
from torch import nn

import lonas
from lonas.data.sources import load_data
from lonas.model.evaluation import images_at_once, logits_in_batches
from lonas.runtime.hardware import is_out_of_memory
from lonas.scoring.catalogue import SIGNALS
from lonas.scoring.sketch import sketched_kernel
from lonas.searching.scorer import Scorer
from lonas.settings.recipe import RECIPES
from lonas.spaces.nasbench201.network import PaddedAverage
from lonas.training import loop
from tests import stand_ins
from tests.scoring.oracle import oracle_kernel, relative_error
from tests.scoring.zoo import specimen
from tests.support import (
    EVERY_LEAN_BLOCK,
    GENOME,
    TINY,
    job_for,
    refusal,
    same_weights,
    state_of,
    write_classes,
)

META = torch.device("meta")


@pytest.fixture
def photos(tmp_path):
    return str(write_classes(tmp_path / "photos"))


def test_the_exact_kernel_passes_through_cudnns_batch_norm():
    module, images = specimen("reg")
    expected = oracle_kernel(module, images, "exact")
    module.to(memory_format=torch.channels_last)
    with stand_ins.cudnn_batch_norm():
        assert relative_error(lonas.ntk_kernel(module, images, "exact"), expected) < 1e-8
        sums = module(images.contiguous(memory_format=torch.channels_last)).sum(1)
        with pytest.raises(RuntimeError, match="vmap"):  # The stand-in does refuse what cuDNN refuses.
            torch.autograd.grad(sums, module.stem[0].weight, torch.eye(6).double(), is_grads_batched=True)


def test_the_strict_mode_notices_a_mix():
    with stand_ins.OneDevice(), pytest.raises(AssertionError, match="mixes devices"):
        torch.ones(2, 2, device=META) @ torch.ones(2, 2)


@pytest.mark.parametrize(
    ("name", "method"), [("reg", "one-pass"), ("reg-pool", "exact"), ("cell", "one-pass")]
)
def test_scoring_keeps_to_the_modules_device(name, method):
    module, images = specimen(name, batch=3)
    module.to(META)
    with stand_ins.OneDevice() as mode:
        lonas.score_network(module, images, list(SIGNALS), method=method)
    assert mode.on_meta > 100


def test_the_sketch_keeps_to_the_modules_device():
    module = lonas.build_network(EVERY_LEAN_BLOCK).to(META)
    with stand_ins.OneDevice() as mode:
        kernel = sketched_kernel(module, torch.zeros(64, 3, 8, 8, device=META))
    assert kernel.shape == (64, 64) and mode.on_meta > 100


@pytest.mark.filterwarnings("ignore:.*copying from a non-meta")
@pytest.mark.parametrize("recipe", RECIPES)
def test_training_keeps_to_its_device(photos, recipe):
    data = load_data(photos, image_size=(32, 32))
    data = replace(data, validation=data.test)
    job = job_for(data, "2-4-2-1_2-4-1-0", recipe=recipe, epochs=2, train_batch_size=24, balance=True)
    with (
        stand_ins.OneDevice() as mode,
        mock.patch.object(torch.Tensor, "tolist", lambda own: own.cpu().numpy().tolist()),
    ):
        loop.Trainer(job, data, META).run_epoch()
    assert mode.on_meta > 100


@pytest.mark.parametrize("recipe", ["strong", "fast"])
def test_replayed_steps_give_the_same_weights_and_free_their_graphs(photos, monkeypatch, recipe):
    options = {"recipe": recipe, "dataset": photos, "image_size": 32, "validation": 0.2, "device": "cpu"}
    lonas.retrain(GENOME, 4, "eager", **options)
    graphs = []

    def require_none_alive():
        gc.collect()
        assert not any(graph() for graph in graphs)

    def new_graph():
        require_none_alive()
        graphs.append(weakref.ref(graph := stand_ins.RecordedGraph()))
        return graph

    def validate(network, *others, real=loop.loss_and_accuracy):
        require_none_alive()
        return real(network, *others)

    monkeypatch.setattr(loop, "loss_and_accuracy", validate)
    with stand_ins.cuda_graphs(new_graph):
        lonas.retrain(GENOME, 4, "replayed", **options)
    assert len(graphs) >= 4 and same_weights("eager", "replayed")


@pytest.mark.parametrize("recipe", ["standard", "fast"])
def test_a_replayed_step_launches_only_its_rates_and_inputs(photos, recipe):
    class Unplayed(stand_ins.RecordedGraph):
        def replay(self):
            pass

    data = load_data(photos)
    trainer = loop.Trainer(job_for(data, recipe=recipe), data, torch.device("cpu"))
    batch = torch.randn(8, 3, 12, 12), torch.eye(8, 3)
    with stand_ins.cuda_graphs(Unplayed):
        trainer._step(0, batch)
        with stand_ins.RecordedGraph() as outside:
            trainer._step(1, batch)
    assert sorted(func.overloadpacket.__name__ for func, *_ in outside.calls) == ["copy_"] * 2 + ["fill_"] * 2


@pytest.mark.parametrize(("version", "contiguous"), [("2.11.0", True), ("2.14.1", False)])
def test_padded_pooling_avoids_channels_last_where_that_is_wrong(monkeypatch, version, contiguous):
    monkeypatch.setattr(torch, "__version__", torch.torch_version.TorchVersion(version))
    monkeypatch.setattr(nn.functional, "avg_pool2d", lambda features, *_, **__: features)
    features = torch.empty(2, 4, 5, 5, device=META, memory_format=torch.channels_last)
    assert PaddedAverage()(features).is_contiguous() == contiguous


@pytest.mark.parametrize(
    "message",
    [
        "CUDA error: out of memory",
        "CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`",
        "cuDNN error: CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED",
        "DefaultCPUAllocator: not enough memory: you tried to allocate 1 bytes.",
        "DefaultCPUAllocator: can't allocate memory",
    ],
)
def test_every_way_to_run_out_of_memory(message):
    assert is_out_of_memory(RuntimeError(message))
    assert not is_out_of_memory(RuntimeError("CUDA error: an illegal memory access was encountered"))


def test_a_genome_that_ran_out_of_memory_gets_one_more_try(unbroken, monkeypatch):
    victim, real = state_of(unbroken).history[1].genome, Scorer._score

    def starved(times):
        def score(own, scoring):
            if scoring.genome == victim and next(times, False):
                raise RuntimeError("CUDA error: out of memory")
            return real(own, scoring)

        return mock.patch.object(Scorer, "_score", score)

    monkeypatch.setattr("lonas.searching.evaluators.SECONDS_BEFORE_RETRY", 0)
    with starved(iter([True])):
        assert state_of(lonas.search(out="once", **TINY).folder) == state_of(unbroken)
    with starved(iter([True, True])):
        assert lonas.search(out="twice", **TINY).history[1].failure == "out of memory"


def test_large_images_are_evaluated_a_few_at_a_time():
    assert [images_at_once((side, side), META) for side in (8, 32, 224, 1024)] == [512, 512, 10, 1]
    chunk, classifier = torch.zeros(9, 1, 256, 256, dtype=torch.uint8), nn.Sequential(nn.Flatten())
    assert [len(each) for each in logits_in_batches(classifier, [chunk], torch.device("cpu"))] == [4, 4, 1]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--ray 127.0.0.1:1 --device cuda:1", "Ray assigns the GPUs"),
        ("--ray ray://127.0.0.1:1", "Ray Client"),
    ],
)
def test_what_ray_cannot_do_is_refused(tmp_path, config, flags, cause):
    assert cause in refusal("search", "--config", config, "--out", "run", *flags.split())
    assert not (tmp_path / "run/checkpoint.json").exists()
