"""The inputs of the learned fitness.

Stored fits name them, so a name keeps its meaning for good. Most counts are logarithms, and the rest shares.
"""

from collections.abc import Mapping
from itertools import takewhile
from math import ceil, log, log2, prod
from statistics import fmean

from lonas.scoring.catalogue import K_N
from lonas.spaces.base import Space
from lonas.spaces.layers import Placed, placed_blocks

Features = dict[str, float]
# These grow with a network, and are the only ones that a fit follows beyond its table.
SIZES = ("params", "macs", "units", "mean_width")
# Fewer classes than this need no fewer channels.
FEWEST_CLASSES = 10
# A map counts as fine at the image's own resolution, or at the first halving of it that is within this side.
FINE_SIDE = 56
# About the weights of the smallest stem.
FEWEST_FINE_WEIGHTS = 100
_LOGGED_SIGNALS = (K_N, "naswot", "swap")


def _receptive_field(path: list[Placed]) -> int:
    field = step = 1
    for each in path:
        field += (each.conv.kernel - 1) * step
        step *= 1 + each.conv.stride
        field += each.conv.pool * step
        step *= 1 + each.conv.pool
    return field


def architecture_features(space: Space, genome: str) -> Features:
    blocks, costs = list(placed_blocks(space.layers(genome), space.spec)), space.count(genome)
    path = [each for block in blocks for each in block.branch]
    spatial = [each for each in path if each.conv.kernel > 1] or path
    halving = [each.conv for each in path if each.conv.stride or each.conv.pool]
    widths = [block.branch[-1].result.channels for block in blocks]
    last = path[-1].result
    # On the way to the first halving, and on the last map.
    early = [each for each in path if each.convolved.pixels >= path[0].convolved.pixels]
    late = [each for each in path if each.convolved.pixels <= last.pixels]
    image = space.spec.image_size
    fine_pixels = prod(image) / 4 ** max(0, ceil(log2(max(image) / FINE_SIDE)))
    fine = [each for each in path if each.convolved.pixels >= fine_pixels]
    tail = list(takewhile(lambda each: each.conv.kernel == 1, reversed(path)))
    # With no activation before it, the classifier could do the last layer's work as well.
    ends_linear = not (path[-1].conv.activated or blocks[-1].layers.activated_after_sum)
    shortest = [each for b in blocks for each in (b.branch if b.layers.shortcut is None else b.shortcut)]
    return {
        "params": log(costs["params"]),
        "macs": log(costs["macs"]),
        "units": log(sum(each.result.channels * each.result.pixels for each in path)),
        "mean_width": fmean(log(each.conv.outputs) for each in path),
        "depth": log(len(path)),
        "spatial_depth": log(len(spatial)),
        "shortest_path": log(max(1, len(shortest))),
        # Each layer that no shortcut goes round costs about as much as the one before.
        "unbypassed": len(shortest),
        "unbypassed_depthwise": sum(each.conv.is_depthwise for each in shortest),
        "first_width": log(widths[0]),
        "narrowest_width": log(min(each.conv.outputs for each in path)),
        "last_width": log(widths[-1] / max(FEWEST_CLASSES, space.spec.num_classes)),
        "last_pixels": log(last.pixels),
        "receptive_field": log(_receptive_field(path) / max(image)),
        "mean_pixels": fmean(log(each.convolved.pixels) for each in spatial),
        "early_macs": sum(each.macs for each in early) / costs["macs"],
        "late_params": sum(each.conv.weights for each in late) / costs["params"],
        "fine_params": log(FEWEST_FINE_WEIGHTS + sum(each.conv.weights for each in fine)),
        "coarse_stem": float(path[0].result.pixels < fine_pixels),
        "tail_params": sum(each.conv.weights for each in tail) / costs["params"],
        "linear_tail": ends_linear * path[-1].conv.weights / costs["params"],
        "largest_layer": max(each.conv.weights for each in path) / costs["params"],
        "pooled": fmean([conv.pool for conv in halving] or [0]),
        "depthwise": fmean(each.conv.is_depthwise for each in spatial),
        "grouped": fmean(each.conv.groups > 1 and not each.conv.is_depthwise for each in spatial),
        "large_dense_kernels": sum(
            each.conv.weights for each in path if each.conv.kernel > 3 and not each.conv.is_depthwise
        )
        / costs["params"],
        "large_depthwise_kernels": fmean(each.conv.kernel > 3 and each.conv.is_depthwise for each in spatial),
        "identity_shortcuts": fmean(block.layers.shortcut == () for block in blocks),
        "projections": fmean(bool(block.shortcut) for block in blocks),
        "se": sum(each.conv.squeezed > 0 for each in path) / len(blocks),
        "swish": fmean(block.layers.swish for block in blocks),
    }


def signal_features(scores: Mapping[str, float]) -> Features:
    return {name: log(max(value, 1)) if name in _LOGGED_SIGNALS else value for name, value in scores.items()}
