"""Channel importance: the donor's feature maps of the user's images, and its channels ranked by them."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import chain, islice
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from lonas.network.layers import padded_same
from lonas.network.regression import ridge_head, rows_of
from lonas.network.weights import Examples
from lonas.spaces.pretrained.donor import Donor, Folded
from lonas.spaces.pretrained.genome import Block

# A group is the channels that must be cut together: a block's number, and whether they are its inner ones.
Group = tuple[int, bool]
MOST_ROWS = 16_384
# A backward pass takes so many images at once, to bound its memory.
FISHER_BATCH = 32


def convolved(features: Tensor, weight: Tensor, bias: Tensor | None, stride: int, groups: int) -> Tensor:
    features, margins = padded_same(features, weight.shape[3], stride)
    return functional.conv2d(features, weight, bias, stride, margins, 1, groups)


def _some_rows(features: Tensor) -> Tensor:
    rows = rows_of(features)
    return rows[:: -(-len(rows) // MOST_ROWS) | 1]


def groups_of(blocks: tuple[Block, ...]) -> Iterator[tuple[Group, ...]]:
    """For each block, the groups that its dense convolutions put out. A stage's residual stream is one."""
    stream = 0
    for block in blocks:
        stream = stream if block.is_residual else block.number
        yield ((block.number, True), (stream, False)) if block.inner else ((stream, False),)


def _greedy_order(readers: list[tuple[Tensor, Tensor]]) -> Iterator[int]:
    """Each next channel explains the most of the readers' inputs, given those before it.

    A reader has the covariance of its input, and a Gram matrix that weighs each direction in it.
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


class _Pass(NamedTuple):
    outputs: list[list[Tensor]]
    """Of each block's dense convolutions, before any ReLU and after any sum."""
    read: list[Tensor]
    """What each of those after the first takes in, and lastly the pooled features."""


class ChannelImportance:
    """The donor here takes the network's own input, and pads as TFLite does."""

    @torch.no_grad()
    def __init__(self, donor: Donor, examples: Examples) -> None:
        mean, std = (torch.tensor(each)[:, None, None] for each in (examples.mean, examples.std))
        images = (torch.tensor(examples.pixels) / 255 - mean) / std
        self.images = images.contiguous(memory_format=torch.channels_last)
        self.convs = ((_stem_for(donor, mean, std),), *donor.convs[1:])
        self._blocks, self.groups = donor.blocks, list(groups_of(donor.blocks))
        self.outputs, read = self._pass(self.images)
        self._readers: dict[Group, list[tuple[Tensor, Tensor]]] = defaultdict(list)
        self._orders: dict[Group, tuple[list[int], Iterator[int]]] = {}
        head = torch.eye(read[-1].shape[1])
        if examples.labels is not None:
            head = ridge_head(read[-1].flatten(1), torch.tensor(examples.labels), len(examples.classes))[0]
            head -= head.mean(0)
        for group, features, fisher in zip(chain(*self.groups), read, self._fishers(head), strict=True):
            rows = _some_rows(features)
            self._readers[group].append((rows.T.cov(correction=0).view(len(fisher), -1), fisher))

    def _pass(self, features: Tensor) -> _Pass:
        by_block, read = list[list[Tensor]](), list[Tensor]()
        for block, convs in zip(self._blocks, self.convs, strict=True):
            source, outputs = features, list[Tensor]()
            for conv in convs:
                if conv.groups == 1:  # A view, so that its gradient leaves out any shortcut's.
                    read.append(features := features.view_as(features))
                features = convolved(features, *conv[:4])
                if conv is convs[-1] and block.is_residual:
                    features += source
                if conv.groups == 1:
                    outputs.append(features)
                features = features.relu() if conv.activated else features
            by_block.append(outputs)
        return _Pass(by_block, [*read[1:], features.mean((2, 3), keepdim=True)])

    @torch.enable_grad()
    def _fishers(self, head: Tensor) -> list[Tensor]:
        """For each reader, the Fisher information of the head's outputs in its inputs, by random probes."""
        generator, sums = torch.Generator().manual_seed(0), defaultdict[int, Tensor](lambda: torch.zeros(()))
        for images in self.images.split(FISHER_BATCH):
            read = self._pass(images.clone().requires_grad_()).read
            probes = torch.randn(len(images), len(head), generator=generator) @ head
            for place, gradient in enumerate(torch.autograd.grad(read[-1], read, probes[..., None, None])):
                rows = _some_rows(gradient)
                sums[place] = sums[place] + rows.T @ rows
        return [*sums.values()]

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
