"""The network of a pretrained genome, whose channels can be rescaled without changing its logits."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn

from lonas.spaces.chain import ChainNetwork

Pair = tuple[nn.Conv2d, nn.BatchNorm2d]
# No channel is enlarged by more than this, so that a dead one stays dead.
MOST_ENLARGING = 32


@dataclass
class _Channels:
    """ReLU and sums let a positive scale pass from the norms that make these to the layers that read them."""

    makers: list[nn.BatchNorm2d]
    readers: list[nn.Conv2d | nn.Linear] = field(default_factory=list)
    watched: list[nn.Module] = field(default_factory=list)
    """Those whose input they are."""

    def multiply(self, scales: Tensor) -> None:
        for norm in self.makers:
            norm.weight.mul_(scales), norm.bias.mul_(scales)
        for reader in self.readers:
            shape = (1, -1) if reader.weight.shape[1] == len(scales) else (-1, 1)
            reader.weight.div_(scales.view(*shape, *[1] * (reader.weight.dim() - 2)))


class CarvedNetwork(ChainNetwork):
    def pairs(self) -> Iterator[list[Pair]]:
        """Each block's convolutions, with their BN."""
        for block in self.blocks:
            layers: list[Any] = list(block.get_submodule("branch").children())
            yield [pair for pair in pairwise(layers) if isinstance(pair[0], nn.Conv2d)]

    def _channels(self) -> list[_Channels]:
        every: list[_Channels] = []
        current = _Channels([])
        for block, pairs in zip(self.blocks, self.pairs(), strict=True):
            stream = current
            for conv, norm in pairs:
                current.readers.append(conv)
                current.watched.append(conv)
                if block.shortcut is not None and conv is pairs[-1][0]:
                    (current := stream).makers.append(norm)
                else:
                    every.append(current := _Channels([norm]))
        current.readers.append(self.head)
        current.watched.append(self.mean)
        return every

    @torch.no_grad()
    def level_scales(self) -> None:
        """Bring BN's scales near 1 and each filter's norm to 1, as the recipes' rates expect."""
        for channels in self._channels():
            sizes = torch.stack([norm.weight for norm in channels.makers]).norm(dim=0)
            channels.multiply(1 / sizes.clamp(min=sizes.median().item() / MOST_ENLARGING + 1e-12))
        for conv, norm in (pair for pairs in self.pairs() for pair in pairs):
            assert norm.running_mean is not None and norm.running_var is not None
            lengths = conv.weight.flatten(1).norm(dim=1).clamp(min=1e-12)
            conv.weight.div_(lengths[:, None, None, None])
            norm.running_mean.div_(lengths)
            norm.running_var.add_(norm.eps).div_(lengths**2).sub_(norm.eps).clamp_(min=0)

    @torch.no_grad()
    def equalise_ranges(self, images: Tensor) -> None:
        """In evaluation mode. Int8 has one scale for all of a map's channels, so narrow ones are widened."""
        extremes: dict[nn.Module, Tensor] = {}

        def note(layer: nn.Module, inputs: tuple[Tensor]) -> None:
            extremes[layer] = (
                inputs[0].abs().amax((0, 2, 3)).maximum(extremes.get(layer, inputs[0].new_zeros(())))
            )

        every = self._channels()
        hooks = [layer.register_forward_pre_hook(note) for channels in every for layer in channels.watched]
        for batch in images.split(32):
            self(batch)
        for hook in hooks:
            hook.remove()
        for channels in every:
            ranges = torch.stack([extremes[layer] for layer in channels.watched]).amax(0) + 1e-12
            # A dense reader's weights grow as uneven as the channels were, so the two share that.
            is_free = all(getattr(reader, "groups", 1) > 1 for reader in channels.readers)
            channels.multiply((ranges.max() / ranges).clamp(max=MOST_ENLARGING) ** (1 if is_free else 0.5))
