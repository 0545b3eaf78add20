"""A module in any form gives the plain one's value, or an error that says what to do."""

import copy

import pytest
import torch
from torch import nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

import lonas
from tests.scoring.zoo import Wired, around
from tests.support import GENOME

SIGNALS = ["ntk_condition", "naswot", "swap"]


@pytest.fixture
def plain():
    torch.manual_seed(0)
    return around(nn.BatchNorm2d(6), nn.ReLU()).bfloat16().float(), torch.randn(6, 3, 9, 7)


def compiled_in_place(module):
    module.compile(backend="eager")
    return module


def made_in_inference_mode(module):
    with torch.inference_mode():
        return copy.deepcopy(module)


SAME = {
    "compiled": lambda module: torch.compile(module, backend="eager"),
    "compiled in place": compiled_in_place,
    "a part compiled": lambda module: nn.Sequential(torch.compile(module[:2], backend="eager"), module[2:]),
    "bfloat16": lambda module: module.bfloat16(),
    "half": lambda module: module.half(),
    "checkpointed": lambda module: Wired(
        lambda own, x: checkpoint(own.inner, x, use_reentrant=False), inner=module
    ),
    "inference tensors": made_in_inference_mode,
}


@pytest.mark.parametrize("method", ["one-pass", "exact"])
@pytest.mark.parametrize("form", SAME)
def test_forms_that_give_the_plain_value(plain, form, method):
    module, images = plain
    expected = lonas.score_network(module, images, SIGNALS, method=method)
    assert lonas.score_network(SAME[form](module), images, SIGNALS, method=method) == pytest.approx(
        expected, rel=1e-3
    )


def test_our_own_network_compiled_and_numpy_images(plain):
    module, images = lonas.build_network(GENOME), plain[1]
    expected = lonas.score_network(module, images, ["ntk_condition", "expressivity"])
    found = lonas.score_network(
        torch.compile(module, backend="eager"), images.double().numpy(), list(expected)
    )
    assert found == pytest.approx(expected, rel=0.02)


def frozen_start(own, images):
    with torch.no_grad():
        features = own.inner[:2](images)
    return own.inner[2:](features)


REFUSED = {
    "scripted": (torch.jit.script, "before torch.jit"),
    "a part traced": (
        lambda module: nn.Sequential(torch.jit.trace(nn.ReLU(), torch.ones(1)), module),
        "torch.jit",
    ),
    "lazy": (lambda module: module.append(nn.LazyLinear(2)), "Run it once"),
    "softmax": (lambda module: module.append(nn.Softmax(1)), "return logits"),
    "log softmax": (lambda module: module.append(nn.LogSoftmax(1)), "return logits"),
    "no_grad": (lambda module: Wired(torch.no_grad()(lambda own, x: own.inner(x)), inner=module), "no_grad"),
    "partly no_grad": (lambda module: Wired(frozen_start, inner=module), "no_grad"),
    "detached": (lambda module: Wired(lambda own, x: own.inner(x).detach(), inner=module), "detach"),
    "reentrant": (
        lambda module: Wired(
            lambda own, x: own.inner[1:](checkpoint(own.inner[0], x, use_reentrant=True)), inner=module
        ),
        "use_reentrant=False",
    ),
    "other channels": (lambda module: nn.Sequential(nn.Conv2d(1, 3, 1), module), r"shape \(6, 3, 9, 7\)"),
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("method", ["one-pass", "exact"])
@pytest.mark.parametrize("form", REFUSED)
def test_forms_that_are_refused(plain, form, method):
    change, advice = REFUSED[form]
    with pytest.raises(lonas.LonasError, match=advice):
        lonas.ntk_condition(change(plain[0]), plain[1], method)


def test_a_matrix_counts_whatever_its_name(plain, caplog):
    named, images = nn.Sequential(nn.Flatten(), nn.Linear(189, 4)), plain[1]
    bare = Wired(lambda own, x: x.flatten(1) @ own.w.T + own.b)
    bare.w, bare.b = named[1].weight, named[1].bias
    assert torch.allclose(lonas.ntk_kernel(bare, images), lonas.ntk_kernel(named, images), atol=1e-3)
    assert "Leaving b out" in caplog.text


@pytest.mark.parametrize(
    "activation",
    [
        nn.ReLU6(True),
        nn.SiLU(True),
        nn.GELU(),
        nn.Hardswish(),
        nn.LeakyReLU(),
        functional.gelu,
        functional.silu,
    ],
)
def test_other_activations_count_like_relu(plain, activation):
    module, images = plain
    other = Wired(lambda own, x: own.inner[3:](activation(own.inner[:2](x))), inner=module)
    assert lonas.score_network(other, images, SIGNALS[1:]) == lonas.score_network(module, images, SIGNALS[1:])


def test_our_own_network_with_a_softmax_head_is_refused_too(plain):
    module = lonas.build_network(GENOME)
    module.head = nn.Sequential(module.head, nn.Softmax(1))
    with pytest.raises(lonas.LonasError, match="return logits"):
        lonas.ntk_condition(module, plain[1])
