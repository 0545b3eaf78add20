"""The two tasks that teach an encoder without labels (Wei et al., 2021)."""

from collections.abc import Sequence

import torch
from torch import Generator, Tensor, nn
from torch.nn import functional

from lonas.predictor.gin import WIDTH, Encoder
from lonas.spaces.encoding import Family, normalised_ged

TEMPERATURE = 0.07
SPREAD_WEIGHT = 0.5
PAIRS_AT_ONCE = 2**20


class Unlabelled:
    def __init__(self, family: Family, archs: Sequence[str]) -> None:
        self.features, self.edges = map(torch.from_numpy, family.graphs(archs))
        self.bits = torch.from_numpy(family.encode(archs))

    def graphs(self, chosen: Tensor) -> tuple[Tensor, Tensor]:
        return self.features[chosen], self.edges[chosen]


class Regression(nn.Module):
    """SS-RL: two encoders, joined, linear, ReLU, linear, sigmoid, to predict a pair's normalised GED."""

    def __init__(self, node_features: int) -> None:
        super().__init__()
        self.encoder, self.partner = Encoder(node_features), Encoder(node_features)
        self.head = nn.Sequential(nn.Linear(2 * WIDTH, 16), nn.ReLU(), nn.Linear(16, 1), nn.Sigmoid())

    def backward(self, cells: Unlabelled, batch: Tensor, generator: Generator) -> float:
        others = torch.randint(len(cells.bits), batch.shape, generator=generator)
        similarity = normalised_ged(
            cells.bits[batch].numpy(), cells.bits[others].numpy(), cells.edges.shape[1]
        )
        joined = torch.cat([self.encoder(*cells.graphs(batch)), self.partner(*cells.graphs(others))], dim=1)
        loss = functional.mse_loss(self.head(joined).flatten(), torch.from_numpy(similarity).float())
        loss.backward()
        return loss.item()


class CentralContrast(nn.Module):
    """SS-CCL: an encoder, linear, ReLU, linear, unit length, to gather each anchor's nearest cells."""

    def __init__(self, node_features: int, anchors: int) -> None:
        super().__init__()
        self.encoder, self._anchors = Encoder(node_features), anchors
        self.head = nn.Sequential(nn.Linear(WIDTH, 8), nn.ReLU(), nn.Linear(8, 8))

    def backward(self, cells: Unlabelled, batch: Tensor, generator: Generator) -> float:
        # The batch is in random order, so its first members are a random draw.
        points = functional.normalize(self.head(self.encoder(*cells.graphs(batch))))
        return contrast_backward(points, cells.bits[batch], min(self._anchors, len(batch)))


def _positives(bits: Tensor, set_bits: Tensor, anchors: Tensor) -> Tensor:
    """(row in anchors, member) for each anchor itself, and for the other members at its smallest GED."""
    rows = torch.arange(len(anchors))
    # GED, less the anchor's own number of set bits.
    distances = torch.addmm(set_bits, bits[anchors], bits.T, alpha=-2)
    distances[rows, anchors] = torch.inf
    smallest = distances.amin(1)
    distances[rows, anchors] = smallest
    return (distances == smallest[:, None]).nonzero()


def contrast_backward(points: Tensor, bits: Tensor, anchors: int) -> float:
    """Back-propagate the loss of the first `anchors` members, a few at a time: never an N×N matrix."""
    bits = bits.float()
    set_bits = bits.sum(1)
    chunks = torch.arange(anchors).split(max(1, min(PAIRS_AT_ONCE // len(points), len(points) // 2)))
    free = points.detach().requires_grad_()
    total, centres = 0.0, []
    for chunk in chunks:
        rows, members = _positives(bits, set_bits, chunk).T
        counts = rows.bincount()
        centres.append(free.new_zeros(len(chunk), free.shape[1]).index_add(0, rows, free[members]))
        centres[-1] = centres[-1] / counts[:, None]
        # A copy for this chunk's backward pass, which then frees the chunk's similarities.
        centre = centres[-1].detach().requires_grad_()
        similarities = (centre / TEMPERATURE) @ free.T
        # Unit vectors bound the exponent, so the sum cannot overflow.
        negatives = similarities.index_put_((rows, members), points.new_tensor(-1e4)).exp_().sum(1)
        own = (centre[rows] * free[members]).sum(1) / TEMPERATURE
        loss = ((negatives[rows] / own.exp()).log1p() / counts[rows]).sum() / anchors
        loss.backward()
        centres[-1].backward(centre.grad, retain_graph=True)
        total += loss.item()
    stacked = torch.cat(centres)
    mean_product = (stacked.sum(0).square().sum() - stacked.square().sum()) / max(1, anchors * (anchors - 1))
    spread = SPREAD_WEIGHT * mean_product / 2
    spread.backward()
    points.backward(free.grad)
    return total + spread.item()
