import pytest
import torch
from torch.nn.utils import parameters_to_vector

import lonas
from lonas.data.sources import load_data
from lonas.scoring.catalogue import SIGNALS
from lonas.training.loop import Trainer
from lonas.training.step import GradientStep
from tests.scoring.oracle import oracle_kernel, relative_error
from tests.scoring.zoo import ZOO, specimen
from tests.support import GENOME, TINY, job_for, state_of

pytestmark = [pytest.mark.gpu, pytest.mark.filterwarnings("error:.*cuBLAS")]


@pytest.mark.parametrize("method", ["one-pass", "exact"])
@pytest.mark.parametrize("name", ZOO)
def test_kernels_equal_the_cpu_oracle(name, method):
    module, images = specimen(name)
    expected = oracle_kernel(module, images, method)
    assert relative_error(lonas.ntk_kernel(module.cuda(), images.cuda(), method).cpu(), expected) < 1e-7


def test_signals_equal_the_cpus():
    module, images = specimen("reg")
    expected = lonas.score_network(module, images, SIGNALS)
    assert lonas.score_network(module.cuda(), images.cuda(), SIGNALS) == pytest.approx(expected)


def test_one_pass_never_waits_for_the_device():
    module, images = (each.cuda() for each in specimen("reg"))
    torch.cuda.set_sync_debug_mode("error")
    try:
        kernel = lonas.ntk_kernel(module, images)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert kernel.is_cuda


def test_the_history_ignores_the_worker_count():
    runs = [lonas.search(out=str(n), **TINY | {"device": "cuda", "workers": n}).folder for n in (1, 2)]
    assert state_of(runs[0]) == state_of(runs[1])


def test_recording_a_training_step_counts_as_one_step():
    network = lonas.build_network(GENOME).cuda()
    step = GradientStep(network, 0.1, torch.device("cuda"), compiled=False)
    for _ in range(2):
        step(torch.randn(8, 3, 8, 8).cuda(), torch.eye(8, 10).cuda())
    assert network.stem[1].num_batches_tracked == 2


@pytest.mark.parametrize("recipe", ["standard", "fast"])
def test_replayed_steps_follow_the_schedule_as_eager_ones_do(monkeypatch, recipe):
    monkeypatch.setattr("lonas.training.step.has_fast_bfloat16", lambda device: False)
    monkeypatch.setattr(torch.backends.cudnn.conv, "fp32_precision", "ieee")
    data, weights = load_data("digits"), []
    batch = torch.randn(16, 1, 8, 8).cuda(), torch.eye(16, 10).cuda()
    for replayed in (False, True):
        monkeypatch.setattr("lonas.training.step.has_cuda_graphs", lambda device, replayed=replayed: replayed)
        trainer = Trainer(job_for(data, recipe=recipe, epochs=4), data, torch.device("cuda"))
        first = parameters_to_vector(each.detach().contiguous() for each in trainer.network.parameters())
        for step in (0, 10, 55):
            trainer._step(step, batch)
        weights.append(
            parameters_to_vector(each.detach().contiguous() for each in trainer.network.parameters())
        )
    assert (weights[0] - weights[1]).norm() < 0.01 * (weights[0] - first).norm()


@pytest.mark.parametrize(
    ("recipe", "compiled"),
    [("standard", True), ("standard", False), ("strong", False), ("quick", False), ("fast", False)],
)
def test_digits_are_learnt(recipe, compiled):
    result = lonas.retrain("4-8-1-0_4-8-2-1", 30, "model", recipe=recipe, compile=compiled, device="cuda")
    assert result.test_accuracy > 85


def test_the_ridge_score_equals_the_cpus():
    network, split = lonas.build_network(GENOME), load_data("digits").train
    images, labels = split.images(torch.arange(96)).float().expand(-1, 3, -1, -1) / 255, split.labels[:96]
    expected = lonas.score_network(network, images, "ntk-ridge", labels=labels)
    found = lonas.score_network(network.cuda(), images.cuda(), "ntk-ridge", labels=labels.cuda())
    assert found == pytest.approx(expected, abs=1e-3)
