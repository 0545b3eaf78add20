"""Cross-layer equalisation: rescaling channels to suit int8, without changing the network's logits."""

import operator
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, fx, nn

from lonas.network.layers import GlobalMean

# No channel is enlarged by more than this, so that a dead one stays dead.
MOST_ENLARGING = 32
_PASS_A_SCALE = nn.ReLU | nn.MaxPool2d | nn.AvgPool2d | nn.Identity | GlobalMean


class LayerTracer(fx.Tracer):
    def is_leaf_module(self, module: nn.Module, name: str) -> bool:
        is_known = isinstance(module, nn.Conv2d | nn.BatchNorm2d | GlobalMean)
        return is_known or super().is_leaf_module(module, name)


@dataclass(eq=False)
class Channels:
    """ReLU, pools and sums pass a positive scale from the norms that make these to their readers."""

    makers: list[nn.BatchNorm2d] = field(default_factory=list)
    readers: list[Any] = field(default_factory=list)
    watched: list[nn.Module] = field(default_factory=list)
    """Those whose input they are."""
    is_fixed: bool = False

    def multiply(self, scales: Tensor) -> None:
        for norm in self.makers:
            norm.weight.mul_(scales), norm.bias.mul_(scales)
        for reader in self.readers:
            groups, weight = getattr(reader, "groups", 1), reader.weight
            by_row = scales.view(groups, -1).repeat_interleave(len(weight) // groups, 0)
            weight.div_(by_row.view(*by_row.shape, *[1] * (weight.dim() - 2)))


def scalable_channels(network: nn.Module) -> list[Channels]:
    of: dict[fx.Node, Channels] = {}
    for node in LayerTracer().trace(network).nodes:
        layer = network.get_submodule(node.target) if node.op == "call_module" else node.target
        sources, of[node] = [of[each] for each in node.all_input_nodes], Channels(is_fixed=True)
        if isinstance(layer, nn.Conv2d | nn.Linear):
            sources[0].readers.append(layer)
            sources[0].watched.append(layer)
        elif isinstance(layer, _PASS_A_SCALE):
            of[node] = sources[0]
            sources[0].watched += [layer] * isinstance(layer, GlobalMean)
        elif layer is operator.add and len(set(sources)) == 2:
            first, second = sources
            joined = Channels(
                first.makers + second.makers,
                first.readers + second.readers,
                first.watched + second.watched,
                first.is_fixed or second.is_fixed,
            )
            of = {each: joined if own in sources else own for each, own in of.items()} | {node: joined}
        else:
            for each in sources:
                each.is_fixed = True
            if isinstance(layer, nn.BatchNorm2d) and layer.affine:
                of[node] = Channels([layer])
    return [each for each in dict.fromkeys(of.values()) if each.readers and not each.is_fixed]


@torch.no_grad()
def equalise_ranges(network: nn.Module, images: Tensor) -> None:
    """In evaluation mode. Int8 has one scale for all of a map's channels, so narrow ones are widened."""
    extremes: dict[nn.Module, Tensor] = {}

    def note(layer: nn.Module, inputs: tuple[Tensor]) -> None:
        largest = inputs[0].abs().amax((0, *range(2, inputs[0].dim())))
        extremes[layer] = largest.maximum(extremes.get(layer, largest))

    every = scalable_channels(network)
    hooks = [layer.register_forward_pre_hook(note) for channels in every for layer in channels.watched]
    for batch in images.split(32):
        network(batch)
    for hook in hooks:
        hook.remove()
    for channels in every:
        ranges = torch.stack([extremes[layer] for layer in channels.watched]).amax(0) + 1e-12
        # A dense reader's weights grow as uneven as the channels were, so the two share that.
        is_free = all(reader.weight.shape[1] == 1 for reader in channels.readers)
        channels.multiply((ranges.max() / ranges).clamp(max=MOST_ENLARGING) ** (1 if is_free else 0.5))
