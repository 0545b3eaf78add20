import copy
import shutil
from functools import partial

import pytest
import torch
from torch import nn

import lonas
from lonas.spaces.nasbench201.network import PaddedAverage, Reduction
from lonas.spaces.reg.genome import Block
from lonas.spaces.reg.network import RegBlock
from lonas.training.step import GradientStep
from tests.support import EVERY_LEAN_BLOCK, GENOME, invoke, refusal, same_weights

CPU = torch.device("cpu")


@pytest.mark.skipif(not shutil.which("g++"), reason="needs g++")
def test_compiled_gradients_equal_eager_ones_in_every_kind_of_block(monkeypatch):
    monkeypatch.setattr("lonas.training.step.has_fast_bfloat16", lambda device: False)
    torch.manual_seed(0)
    # The sides stay odd: 129, 65 and so on, down to 3.
    eager = lonas.build_network("2-2-2-0", 3, downsample="pool")
    eager.blocks.extend(
        [RegBlock(Block(2, 2, 2, False), 8, "stride"), RegBlock(Block(2, 2, 1, True), 8, "stride")]
    )
    eager.blocks.extend([PaddedAverage(), Reduction(8, 8)])
    eager.stem.append(lonas.build_network(EVERY_LEAN_BLOCK, channels=64).blocks.append(nn.Conv2d(8, 64, 1)))
    compiled = copy.deepcopy(eager.to(memory_format=torch.channels_last))
    batch = torch.randn(3, 3, 129, 129).contiguous(memory_format=torch.channels_last), torch.eye(3)
    GradientStep(eager, 0.1, CPU)(*batch)
    GradientStep(compiled, 0.1, CPU, compiled=True, must_compile=True)(*batch)
    for ours, theirs in zip(compiled.parameters(), eager.parameters(), strict=True):
        assert (ours.grad - theirs.grad).norm() <= 1e-3 * theirs.grad.norm() + 1e-5
    assert compiled.stem[1].num_batches_tracked == 1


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
