from random import Random

import pytest
import torch
from scipy.stats import kendalltau
from torch.nn import functional

from lonas import LonasError
from lonas.evolution.spaces import sample_distinct
from lonas.predictor import pretext
from lonas.predictor.families import NB101
from lonas.predictor.fit import fit
from lonas.predictor.gin import Encoder
from lonas.predictor.pretrain import Schedule, pretrain, read_encoder, schedule_values
from lonas.runtime.progress import listening
from lonas.spaces.nasbench201.cell import all_cells
from lonas.spaces.nasbench201.encoding import NB201
from lonas.spaces.reg.space import RegSpace

CELLS = list(map(str, Random(0).sample(all_cells(), 400)))

REG = RegSpace.encoding


def test_padding_takes_no_part():
    features, edges = map(
        torch.from_numpy, NB101.graphs(["010001000:input;maxpool3x3;output", "0100:input;output"])
    )
    encoder = Encoder(5)
    assert torch.allclose(encoder(features, edges), encoder(features[:, :3], edges[:, :3, :3]), atol=1e-5)


def contrast_by_the_definition(points, bits, anchors):
    losses, centres = [], []
    for anchor in range(anchors):
        distances = {
            other: (bits[other] != bits[anchor]).sum() for other in range(len(bits)) if other != anchor
        }
        positives = [anchor, *(other for other, far in distances.items() if far == min(distances.values()))]
        centres.append(points[positives].mean(0))
        weights = (points @ centres[-1] / 0.07).exp()
        negatives = sum(weights[other] for other in distances if other not in positives)
        losses.append(-(weights[positives] / (weights[positives] + negatives)).log().mean())
    products = [a @ b for i, a in enumerate(centres) for j, b in enumerate(centres) if i != j]
    return torch.stack(losses).mean() + 0.5 * torch.stack(products).mean() / 2


def test_contrast_in_chunks_equals_its_definition(monkeypatch):
    monkeypatch.setattr(pretext, "PAIRS_AT_ONCE", 200)
    bits = torch.from_numpy(NB201.encode(CELLS[:40]))
    raw = torch.randn(
        40, 8, dtype=torch.float64, generator=torch.Generator().manual_seed(0), requires_grad=True
    )
    expected = contrast_by_the_definition(functional.normalize(raw), bits, 12)
    assert pretext.contrast_backward(functional.normalize(raw), bits, 12) == pytest.approx(expected.item())
    assert torch.allclose(raw.grad, torch.autograd.grad(expected, raw)[0])


@pytest.mark.parametrize("method", ["ss-rl", "ss-ccl"])
def test_pretraining_learns_and_resumes_to_the_same_weights(tmp_path, method):
    schedule = Schedule(**schedule_values(method, NB201, len(CELLS)) | {"epochs": 12})
    losses = pretrain(NB201, CELLS, schedule, tmp_path / "whole").losses
    assert losses[-1] < 0.9 * losses[0]

    def stop(progress):
        if progress.done == 5:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), listening(stop):
        pretrain(NB201, CELLS, schedule, tmp_path / "parts")
    with pytest.raises(LonasError, match="not finished"):
        read_encoder(tmp_path / "parts", NB201)
    with pytest.raises(LonasError, match="other settings"):
        pretrain(NB201, CELLS[::-1], schedule, tmp_path / "parts")
    pretrain(NB201, CELLS, schedule, tmp_path / "parts")
    assert (tmp_path / "parts").read_bytes() == (tmp_path / "whole").read_bytes()


def test_the_authors_schedules():
    values = schedule_values("ss-rl", NB201, 15_625, "paper")
    assert [values[name] for name in ("epochs", "batch_size", "learning_rate")] == [1000, 64, 1e-4]
    assert schedule_values("ss-ccl", NB101, 423_624, "paper")["anchors"] == 140_000


@pytest.mark.parametrize(
    ("family", "archs", "score"),
    [
        (NB201, CELLS, lambda arch: 2 * arch.count("nor_conv_3x3") - arch.count("none")),
        (REG, sample_distinct(REG.space, 400, Random(0)), lambda arch: REG.space.cost(arch)["params"]),
    ],
)
def test_a_predictor_orders_unseen_architectures(family, archs, score):
    predictor = fit(family, {arch: score(arch) for arch in archs[:150]})
    assert kendalltau(predictor.predict(archs[150:]), list(map(score, archs[150:]))).statistic > 0.4
