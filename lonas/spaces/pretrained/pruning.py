"""A sub-network's weights: the donor's, sliced, and refitted by least squares to the donor's outputs."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain

import torch
from torch import Tensor, nn

from lonas.errors import LonasError
from lonas.network.origin import Origin
from lonas.network.regression import ridge_head, rows_of
from lonas.network.weights import Examples, WeightSource
from lonas.spaces.pretrained.donor import Donor, Folded
from lonas.spaces.pretrained.genome import Block, Blocks
from lonas.spaces.pretrained.importance import MOST_ROWS, ChannelImportance, convolved
from lonas.spaces.pretrained.network import Pair, PrunedNetwork
from lonas.spaces.pretrained.refitting import (
    FEWEST_IMAGES,
    depthwise_factor,
    refitted,
    with_smaller_kernel,
)
from lonas.spaces.pretrained.whole import DonorNetwork

_last_importance: dict[object, ChannelImportance] = {}


def _importance_for(donor: Donor, examples: Examples) -> ChannelImportance:
    """Cached, since a search prunes many genomes for the same images."""
    if examples.pixels is None:
        raise LonasError("Score pretrained genomes apart from those of other spaces.")
    arrays = (each.tobytes() for each in (examples.pixels, examples.labels) if each is not None)
    key = donor.origin, examples.pixels.shape, *map(hash, arrays), *examples.mean, *examples.std
    if key not in _last_importance:
        _last_importance.clear()
        _last_importance[key] = ChannelImportance(donor, examples)
    return _last_importance[key]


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


class _Pruning:
    """Sets a network's layers in turn, each from the features that those before it give."""

    def __init__(self, importance: ChannelImportance, pairs: Iterator[Pair]) -> None:
        self._importance, self._pairs, self.features = importance, pairs, importance.images
        self._kept, self._group = torch.arange(importance.images.shape[1]), importance.groups[0][0]

    def _add(self, folded: Folded) -> None:
        outputs = convolved(self.features, *folded[:4])
        _set(*next(self._pairs), folded, outputs)
        self.features = outputs.relu_() if folded.activated else outputs

    def add_block(self, block: Block, is_intact: bool) -> None:
        importance, source, gains = self._importance, self.features, torch.ones(1)
        convs, widths = importance.convs[block.number], filter(None, (block.inner, block.width))
        dense = zip(importance.groups[block.number], importance.outputs[block.number], widths, strict=True)
        if block.number and importance.groups[block.number - 1][-1] != self._group:
            # The layer before it is gone, so its own weights say nothing of these inputs.
            gains, self._kept = torch.zeros(1), torch.zeros_like(self._kept)
        for whole in convs:
            if whole.groups > 1:
                kept, kernel = self._kept, block.first_kernel if whole is convs[0] else block.kernel
                sliced = whole._replace(weight=whole.weight[kept], bias=whole.bias[kept], groups=len(kept))
                if kernel == 1:
                    gains = gains * sliced.weight.sum((1, 2, 3))
                elif kernel < whole.weight.shape[3]:
                    self._add(with_smaller_kernel(sliced, kernel, self.features))
                else:
                    self._add(sliced)
                continue
            (self._group, outputs, width), read = next(dense), self._kept
            self._kept = kept = importance.best(self._group, width)
            weight, gains = whole.weight[kept][:, read] * gains[:, None, None], torch.ones(1)
            folded = whole._replace(weight=weight, bias=whole.bias[kept])
            # Aiming at the donor's whole stream makes up for the blocks that were dropped.
            target = (
                outputs[:, kept] - source if block.is_residual and whole is convs[-1] else outputs[:, kept]
            )
            if block.number and not is_intact:
                folded = refitted(folded, self.features, target)
            if block.separable:
                self._add(depthwise_factor(folded, self.features))
                pointwise = folded._replace(weight=torch.zeros(width, self.features.shape[1], 1, 1), stride=1)
                folded = refitted(pointwise, self.features, target)
            self._add(folded)
        if block.is_residual:
            self.features = self.features + source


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
        pruning = _Pruning(_importance_for(self.donor, examples), chain.from_iterable(network.pairs()))
        for place, block in enumerate(self.blocks, 1):
            pruning.add_block(block, is_intact=self.blocks[:place] == self.donor.blocks[:place])
        if examples.labels is not None:
            pooled = pruning.features.mean((2, 3))
            if self.blocks[-1].inner or self.blocks[-1].linear:
                # A residual stream's mean can be thirty times its spread, and SGD on the head then diverges.
                [*network.pairs()][-1][-1][1].bias.sub_(centre := pooled.mean(0))
                pooled -= centre
            weight, bias = ridge_head(pooled, torch.tensor(examples.labels), len(examples.classes))
            network.head.weight.copy_(weight), network.head.bias.copy_(bias)
        network.level_scales()
