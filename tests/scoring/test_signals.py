import copy
import math

import pytest
import torch
from torch import nn

import lonas
from lonas.scoring.catalogue import SIGNALS
from tests.scoring.zoo import specimen


def plain_network():
    torch.manual_seed(0)
    blocks = [
        nn.Sequential(nn.Conv2d(inputs, 5, 3, stride, 1), nn.BatchNorm2d(5), nn.ReLU(inplace=True))
        for inputs, stride in ((3, 1), (5, 2), (5, 1))
    ]
    module = nn.Sequential(*blocks, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(5, 3)).double()
    return module, torch.randn(20, 3, 7, 7, dtype=torch.float64), blocks


def block_outputs(blocks, images):
    outputs = []
    for block in copy.deepcopy(blocks):
        outputs.append(images := block(images).detach())
    return outputs


@pytest.mark.parametrize("method", ["one-pass", "exact"])
def test_signals_follow_their_definitions(method):
    module, images, blocks = plain_network()
    scores = lonas.score_network(module, images, SIGNALS, blocks=blocks, method=method)
    outputs = block_outputs(blocks, images)
    on = torch.cat([each.flatten(1) > 0 for each in outputs], dim=1)
    entropies = []
    for each in outputs:
        values = torch.linalg.eigvalsh(torch.cov(each.transpose(0, 1).flatten(1)))
        entropies.append(-sum(share * math.log(share) for share in (values / values.sum()).tolist()))
    assert scores["naswot"] == pytest.approx((on[:, None] == on[None]).sum(2).double().logdet().item())
    assert scores["swap"] == len({tuple(unit) for unit in on.T.tolist()})
    assert scores["expressivity"] == pytest.approx(sum(entropies))
    assert scores["progressivity"] == pytest.approx(torch.tensor(entropies).diff().min().item(), rel=1e-4)
    assert scores["ntk_condition"] == pytest.approx(lonas.ntk_condition(module, images, method))


@pytest.mark.parametrize("gain", [0.25, 1.0, 3.0])
def test_trainability_is_best_where_gradients_keep_their_size(gain):
    block = nn.Conv2d(4, 4, 1, bias=False)
    block.weight.data = gain * torch.eye(4)[..., None, None]
    module = nn.Sequential(block, nn.Flatten())
    scores = lonas.score_network(module, torch.randn(8, 4, 64, 64), ["trainability"], blocks=["0"])
    assert scores["trainability"] == pytest.approx(2 - gain - 1 / gain, abs=0.08)


@pytest.mark.parametrize("signal", SIGNALS)
@pytest.mark.parametrize(("name", "blocks"), [("reg", None), ("cell", None), ("mlp", ["1", "3"])])
def test_a_signal_is_the_same_alone_and_leaves_no_trace(signal, name, blocks):
    module, images = specimen(name)
    before, random_state = copy.deepcopy(module.state_dict()), torch.get_rng_state()
    alone = lonas.score_network(module, images, [signal], blocks=blocks)[signal]
    assert math.isfinite(alone)
    assert lonas.score_network(module, images, SIGNALS, blocks=blocks)[signal] == pytest.approx(alone)
    assert all(map(torch.equal, module.state_dict().values(), before.values()))
    assert not any(layer._forward_hooks or layer._forward_pre_hooks for layer in module.modules())
    assert torch.equal(torch.get_rng_state(), random_state)


@pytest.mark.parametrize(
    ("signals", "blocks", "cause"),
    [
        (["nasvot"], None, "Did you mean 'naswot'"),
        (["expressivity"], None, "need blocks"),
        (["expressivity"], ["missing"], "Unknown sub-module"),
        (["expressivity"], [nn.ReLU()], "None of the given blocks ran"),
        (["naswot"], None, "has none"),
    ],
)
def test_bad_input(signals, blocks, cause):
    with pytest.raises(lonas.LonasError, match=cause):
        lonas.score_network(nn.Linear(3, 2), torch.randn(4, 3), signals, blocks=blocks)
