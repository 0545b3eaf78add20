import copy
import math

import pytest
import torch
from torch import nn

import lonas
from lonas.scoring import per_image
from lonas.scoring.ntk import condition_number
from tests.scoring.oracle import oracle_kernel, relative_error
from tests.scoring.zoo import ZOO, specimen

each_method = pytest.mark.parametrize("method", ["one-pass", "exact"])


@each_method
@pytest.mark.parametrize("name", ZOO)
def test_kernel_equals_the_oracle_and_leaves_everything_as_it_was(name, method):
    module, images = specimen(name)
    before, pixels = copy.deepcopy(module), images.clone()
    kernel = lonas.ntk_kernel(module, images, method=method)
    assert kernel.dtype == torch.float64
    assert relative_error(kernel, oracle_kernel(before, pixels, method)) < 1e-8
    assert torch.equal(images, pixels)
    assert all(map(torch.equal, module.state_dict().values(), before.state_dict().values()))
    assert [each.training for each in module.modules()] == [each.training for each in before.modules()]
    for now, then in zip(module.parameters(), before.parameters(), strict=True):
        assert (now.grad, now.requires_grad, now.stride()) == (None, then.requires_grad, then.stride())


@pytest.mark.parametrize("name", ["reg", "odd-convolutions"])
def test_the_route_for_large_layers_equals_the_oracle(name, monkeypatch):
    monkeypatch.setattr(per_image, "CACHED_ELEMENTS", 0)
    module, images = specimen(name)
    assert relative_error(lonas.ntk_kernel(module, images), oracle_kernel(module, images, "one-pass")) < 1e-8


@pytest.mark.parametrize("name", ["reg", "odd-convolutions", "shared"])
def test_the_route_that_gpus_take_equals_the_oracle(name, monkeypatch):
    monkeypatch.setattr(
        per_image, "conv_gradients", lambda *given: per_image._gradients_from_patches(*given[:3])
    )
    module, images = specimen(name)
    assert relative_error(lonas.ntk_kernel(module, images), oracle_kernel(module, images, "one-pass")) < 1e-8


def test_the_two_methods_are_different_kernels():
    module, images = specimen("reg")
    assert relative_error(lonas.ntk_kernel(module, images), lonas.ntk_kernel(module, images, "exact")) > 0.01


@each_method
def test_the_callers_modes_change_nothing(method):
    module, images = specimen("reg")
    module, images = module.float(), images.float()
    plain = lonas.ntk_kernel(module, images, method)
    with torch.no_grad(), torch.autocast("cpu"):
        assert torch.equal(lonas.ntk_kernel(module, images, method), plain)
    assert plain.dtype == torch.float32


@each_method
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_a_repeated_image_is_singular(method, dtype):
    module, images = specimen("reg")
    images[1] = images[0]
    assert lonas.ntk_condition(module.to(dtype), images.to(dtype), method) == math.inf


def test_nan_is_worst():
    module, images = specimen("reg")
    assert lonas.ntk_condition(module, images * math.nan) == math.inf


def test_condition_number():
    assert condition_number(torch.diag(torch.tensor([8.0, 2.0]))) == 4
    assert condition_number(torch.diag(torch.tensor([8.0, -1e-9]))) == math.inf


@pytest.mark.parametrize(
    ("module", "count", "method", "cause"),
    [
        (nn.ReLU(), 4, "exact", "no parameter"),
        (nn.Linear(3, 3), 1, "exact", "two images"),
        (nn.Linear(3, 3), 4, "onepass", "Did you mean 'one-pass'"),
    ],
)
def test_bad_input(module, count, method, cause):
    with pytest.raises(lonas.LonasError, match=cause):
        lonas.ntk_kernel(module, torch.ones(count, 3), method)
