import copy
import shutil
from functools import partial

import pytest
import torch
from torch import nn

import lonas
from lonas.network.layers import halving_average
from lonas.spaces.nasbench201.network import PaddedAverage, Reduction
from lonas.spaces.reg.genome import Block
from lonas.spaces.reg.network import RegBlock
from lonas.training.step import GradientStep, worth_compiling
from tests.support import EVERY_LEAN_BLOCK, GENOME, invoke, refusal, same_weights

CPU = torch.device("cpu")


def reg_and_cell_blocks():
    network = lonas.build_network("2-2-2-0", 3, downsample="pool")
    network.blocks.extend([RegBlock(Block(2, 2, stride, stride == 1), 8, "stride") for stride in (2, 1)])
    network.blocks.extend([PaddedAverage(), Reduction(8, 8)])
    return network


@pytest.mark.skipif(not shutil.which("g++"), reason="needs g++")
def test_the_generated_code_pools_odd_sides_like_eager():
    pooling = nn.Sequential(halving_average(), nn.MaxPool2d(2, ceil_mode=True))
    features = torch.randn(2, 8, 9, 9).contiguous(memory_format=torch.channels_last).requires_grad_()
    ways = pooling, torch.compile(pooling, dynamic=False)
    assert torch.allclose(*(torch.autograd.grad(way(features).square().sum(), features)[0] for way in ways))


# The first backend hashes and decomposes as the second does, but generates no code, which takes minutes.
@pytest.mark.parametrize(
    "backend", ["aot_eager_decomp_partition", pytest.param("inductor", marks=pytest.mark.slow)]
)
@pytest.mark.parametrize(
    "build", [reg_and_cell_blocks, partial(lonas.build_network, EVERY_LEAN_BLOCK, 3)], ids=["reg", "lean"]
)
def test_compiled_gradients_equal_eager_ones_in_every_kind_of_block(monkeypatch, build, backend):
    with_backend(monkeypatch, backend)
    monkeypatch.setattr("lonas.training.step.has_fast_bfloat16", lambda device: False)
    torch.manual_seed(0)
    eager = build().to(memory_format=torch.channels_last)
    compiled = copy.deepcopy(eager)
    # The sides stay odd: 17, 9, 5 and 3.
    batch = torch.randn(6, 3, 17, 17).contiguous(memory_format=torch.channels_last), torch.eye(6, 3)
    GradientStep(eager, 0.1, CPU)(*batch)
    GradientStep(compiled, 0.1, CPU, compiled=True, must_compile=True)(*batch)
    for ours, theirs in zip(compiled.parameters(), eager.parameters(), strict=True):
        assert (ours.grad - theirs.grad).norm() <= 1e-3 * theirs.grad.norm() + 1e-5
    assert all(each == 1 for name, each in compiled.named_buffers() if name.endswith("tracked"))


def with_backend(monkeypatch, backend):
    monkeypatch.setattr(torch, "compile", partial(torch.compile, backend=backend))


def test_the_twelfth_network_of_a_process_is_still_compiled(monkeypatch):
    graphs = []
    with_backend(monkeypatch, lambda graph, inputs: graphs.append(graph) or graph)
    for width in range(1, 13):
        GradientStep(nn.Linear(width, 2), 0.0, CPU, compiled=True)(torch.ones(2, width), torch.eye(2))
    assert len(graphs) == 12


def test_a_failed_compilation_is_an_error_only_if_it_was_asked_for(monkeypatch):
    def without_triton(graph, inputs):
        raise torch._inductor.exc.TritonMissing(None)

    with_backend(monkeypatch, without_triton)
    command = ["retrain", GENOME, "--epochs", 1, "--device", "cpu", "--out"]
    assert "Use --no-compile" in refusal(*command, "asked", "--compile")
    monkeypatch.setattr("lonas.training.loop.worth_compiling", lambda *_: True)
    assert "goes on without it" in invoke(*command, "unasked").stderr
    invoke(*command, "eager", "--no-compile")
    assert same_weights("unasked", "eager")


@pytest.mark.skipif(not shutil.which("g++"), reason="needs g++")
def test_only_long_schedules_are_compiled_unasked_and_on_a_cpu_no_max_pools():
    striding, pooling = (lonas.build_network(name, 10) for name in ("resnet8", "plain-cnn"))
    assert worth_compiling(striding, 10**7, CPU) and worth_compiling(pooling, 10**7, torch.device("cuda"))
    assert worth_compiling(striding, 10**5, CPU, macs=2 * 10**9)
    assert not worth_compiling(striding, 10**5, CPU) and not worth_compiling(pooling, 10**7, CPU)
