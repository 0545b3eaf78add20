"""A sub-network's weights: the donor's, sliced, and refitted by least squares to the donor's outputs."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from lonas.errors import LonasError
from lonas.network.layers import padded_same
from lonas.network.origin import Origin
from lonas.network.regression import ridge, ridge_head, rows_of
from lonas.network.weights import Examples, WeightSource
from lonas.spaces.pretrained.donor import Donor, Folded
from lonas.spaces.pretrained.genome import Blocks
from lonas.spaces.pretrained.importance import MOST_ROWS, ChannelImportance, convolved
from lonas.spaces.pretrained.network import PrunedNetwork
from lonas.spaces.pretrained.whole import DonorNetwork

# A convolution shrinks towards its sliced weights.
CONV_PENALTY = 0.02
ROWS_PER_INPUT, FEWEST_IMAGES = 40, 32
_last_importance: dict[object, ChannelImportance] = {}


def _importance_for(donor: Donor, examples: Examples) -> ChannelImportance:
    """Cached, since a search prunes many genomes for the same images."""
    if examples.pixels is None:
        raise LonasError("Score pretrained genomes apart from those of other spaces.")
    key = donor.origin, examples.pixels.shape, hash(examples.pixels.tobytes()), *examples.mean, *examples.std
    if key not in _last_importance:
        _last_importance.clear()
        _last_importance[key] = ChannelImportance(donor, examples)
    return _last_importance[key]


def _refitted(sliced: Folded, features: Tensor, target: Tensor) -> Folded:
    kernel, stride = sliced.weight.shape[3], sliced.stride
    enough = -(-ROWS_PER_INPUT * sliced.weight[0].numel() // target[0, 0].numel())
    features, margins = padded_same(features[: max(enough, FEWEST_IMAGES)], kernel, stride)
    windows = functional.unfold(features, kernel, 1, margins, stride).mT.flatten(0, 1)
    missing = rows_of(target[: len(features)]) - windows @ sliced.weight.flatten(1).T
    change, bias = ridge(windows, missing, CONV_PENALTY)
    return sliced._replace(weight=sliced.weight + change.view(sliced.weight.shape), bias=bias)


def _set(conv: nn.Conv2d, norm: nn.BatchNorm2d, folded: Folded, outputs: Tensor) -> None:
    """Make the pair compute those outputs, with statistics that a batch will have too.

    Each filter gets a norm of 1, where Muon will hold it.
    """
    assert norm.running_mean is not None and norm.running_var is not None
    lengths = folded.weight.flatten(1).norm(dim=1).clamp(min=1e-8)
    rows = rows_of(outputs[: max(FEWEST_IMAGES, MOST_ROWS // outputs[0, 0].numel())])
    variance = (rows - (mean := rows.mean(0))).square_().mean(0)  # Several times as fast as `var`.
    conv.weight.copy_(folded.weight / lengths[:, None, None, None])
    norm.running_mean.copy_((mean - folded.bias) / lengths)
    norm.running_var.copy_(spread := variance / lengths**2)
    norm.weight.copy_(lengths * (spread + norm.eps).sqrt())
    norm.bias.copy_(mean)


@dataclass(frozen=True)
class PrunedWeights(WeightSource):
    donor: Donor
    blocks: Blocks
    origin: Origin

    def donor_network(self) -> nn.Module:
        return DonorNetwork(self.donor)

    @torch.no_grad()
    def fill(self, network: nn.Module, seed: int, examples: Examples) -> None:
        """With labels, the head starts from a ridge regression too. Otherwise it is drawn."""
        assert isinstance(network, PrunedNetwork)
        super().fill(network, seed, examples)
        importance = _importance_for(self.donor, examples)
        features, kept = importance.images, torch.arange(importance.images.shape[1])
        for place, (block, pairs) in enumerate(zip(self.blocks, network.pairs(), strict=True)):
            is_intact = self.blocks[: place + 1] == self.donor.blocks[: place + 1]
            source, dense = (
                features,
                zip(importance.groups[block.number], importance.outputs[block.number], strict=True),
            )
            for (conv, norm), whole in zip(pairs, importance.convs[block.number], strict=True):
                if whole.groups > 1:
                    folded = whole._replace(
                        weight=whole.weight[kept], bias=whole.bias[kept], groups=len(kept)
                    )
                else:
                    (group, target), read = next(dense), kept
                    kept = importance.best(group, conv.out_channels)
                    folded = whole._replace(weight=whole.weight[kept][:, read], bias=whole.bias[kept])
                    if block.number and not is_intact:
                        # Aiming at the donor's whole stream makes up for the blocks that were dropped.
                        is_summed = block.is_residual and conv is pairs[-1][0]
                        folded = _refitted(
                            folded, features, target[:, kept] - source if is_summed else target[:, kept]
                        )
                _set(conv, norm, folded, features := convolved(features, *folded[:4]))
                features = features.relu_() if folded.activated else features
            features = features + source if block.is_residual else features
        if examples.labels is not None:
            weight, bias = ridge_head(
                features.mean((2, 3)), torch.tensor(examples.labels), len(examples.classes)
            )
            network.head.weight.copy_(weight), network.head.bias.copy_(bias)
        network.level_scales()
