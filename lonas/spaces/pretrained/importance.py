"""Channel importance: the donor's feature maps of the user's images, and its channels ranked by them."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import islice

import torch
from torch import Tensor
from torch.nn import functional

from lonas.network.layers import padded_same
from lonas.network.regression import rows_of
from lonas.network.weights import Examples
from lonas.spaces.pretrained.donor import Donor, Folded
from lonas.spaces.pretrained.genome import Block

# A group is the channels that must be cut together: a block's number, and whether they are its inner ones.
Group = tuple[int, bool]
MOST_ROWS = 16_384


def convolved(features: Tensor, weight: Tensor, bias: Tensor | None, stride: int, groups: int) -> Tensor:
    features, margins = padded_same(features, weight.shape[3], stride)
    return functional.conv2d(features, weight, bias, stride, margins, 1, groups)


def groups_of(blocks: tuple[Block, ...]) -> Iterator[tuple[Group, ...]]:
    """For each block, the groups that its dense convolutions put out. A stage's residual stream is one."""
    stream = 0
    for block in blocks:
        stream = stream if block.is_residual else block.number
        yield ((block.number, True), (stream, False)) if block.inner else ((stream, False),)


def _greedy_order(readers: list[tuple[Tensor, Tensor]]) -> Iterator[int]:
    """Each next channel explains the most of what the readers put out, given those before it.

    A reader has the covariance of its input, and its weights' Gram matrix.
    """
    covariances, grams = (torch.stack(each).double() for each in zip(*readers, strict=True))
    grams /= (covariances * grams).sum((1, 2), keepdim=True).clamp(min=1e-30)
    floor = 1e-6 * covariances.diagonal(dim1=1, dim2=2).mean(1, keepdim=True) + 1e-30
    explained, order = (covariances * (grams @ covariances)).sum(1), list[int]()
    for _ in range(covariances.shape[1]):
        variances = covariances.diagonal(dim1=1, dim2=2).clamp(min=0) + floor
        gains = (explained / variances).sum(0)
        gains[order] = -torch.inf
        order.append(best := int(gains.argmax()))
        yield best
        column = covariances[:, :, best : best + 1] / variances[:, best, None, None].sqrt()
        read = grams @ column
        explained += (column * (column * (column.mT @ read) - 2 * covariances @ read))[:, :, 0]
        covariances.baddbmm_(column, column.mT, alpha=-1)


class ChannelImportance:
    """The donor here takes the network's own input, and pads as TFLite does."""

    @torch.no_grad()
    def __init__(self, donor: Donor, examples: Examples) -> None:
        mean, std = (torch.tensor(each)[:, None, None] for each in (examples.mean, examples.std))
        images = (torch.tensor(examples.pixels) / 255 - mean) / std
        self.images = features = images.contiguous(memory_format=torch.channels_last)
        self.convs = ((_stem_for(donor, mean, std),), *donor.convs[1:])
        self.groups = list(groups_of(donor.blocks))
        self.outputs: list[list[Tensor]] = []
        """Of each block's dense convolutions, before any ReLU and after any sum."""
        self._readers: dict[Group, list[tuple[Tensor, Tensor]]] = defaultdict(list)
        self._orders: dict[Group, tuple[list[int], Iterator[int]]] = {}
        group: Group | None = None
        for block, convs, groups in zip(donor.blocks, self.convs, self.groups, strict=True):
            source, outputs = features, list[Tensor]()
            for conv in convs:
                if conv.groups == 1 and group:
                    weights = conv.weight.transpose(0, 1).flatten(1)
                    self._add_reader(group, features, weights @ weights.T)
                features = convolved(features, *conv[:4])
                if conv is convs[-1] and block.is_residual:
                    features += source
                if conv.groups == 1:
                    group = groups[len(outputs)]
                    outputs.append(features)
                features = features.relu() if conv.activated else features
            self.outputs.append(outputs)
        assert group
        self._add_reader(group, features.mean((2, 3), keepdim=True), torch.eye(features.shape[1]))

    def _add_reader(self, group: Group, features: Tensor, gram: Tensor) -> None:
        rows = rows_of(features)
        rows = rows[:: -(-len(rows) // MOST_ROWS) | 1]
        self._readers[group].append((rows.T.cov(correction=0).view(len(gram), -1), gram))

    def best(self, group: Group, count: int) -> Tensor:
        if count == (width := len(self._readers[group][0][1])):
            return torch.arange(width)
        if group not in self._orders:
            self._orders[group] = [], _greedy_order(self._readers[group])
        known, rest = self._orders[group]
        try:
            known += islice(rest, max(0, count - len(known)))
        except BaseException:  # A generator that was interrupted gives no more.
            del self._orders[group]
            raise
        return torch.tensor(known[:count])


def _stem_for(donor: Donor, mean: Tensor, std: Tensor) -> Folded:
    stem, own_mean, own_std = donor.convs[0][0], donor.mean[:, None, None], donor.std[:, None, None]
    bias = stem.bias + (stem.weight * (mean - own_mean) / own_std).sum((1, 2, 3))
    weight = stem.weight * std / own_std
    return stem._replace(
        weight=weight if len(mean) == weight.shape[1] else weight.sum(1, keepdim=True), bias=bias
    )
