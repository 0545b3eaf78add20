"""The NAS-Bench-201 network (Dong and Yang, 2020), for scoring at initialisation."""

import torch
from torch import Tensor, nn

from lonas.network.layers import GlobalMean, conv_bn, halving_average
from lonas.spaces.nasbench201.cell import CELLS_PER_STAGE, KERNELS, STAGE_CHANNELS, Cell201


def _relu_conv_bn(inputs: int, outputs: int, kernel: int, stride: int = 1) -> nn.Module:
    return nn.Sequential(nn.ReLU(), *conv_bn(inputs, outputs, kernel, stride))


class PaddedAverage(nn.Module):
    """A 3×3 average that leaves its padding out of the count."""

    def forward(self, features: Tensor) -> Tensor:
        # Before 2.14, CUDA's backward pass is wrong for padded channels-last input (PyTorch 188344).
        if not features.is_cpu and torch.__version__ < "2.14":
            features = features.contiguous()
        return nn.functional.avg_pool2d(features, 3, 1, 1, count_include_pad=False)


def _operation(name: str, channels: int) -> nn.Module:
    if name in KERNELS:
        return _relu_conv_bn(channels, channels, KERNELS[name])
    return PaddedAverage() if name == "avg_pool_3x3" else nn.Identity()


class CellBlock(nn.Module):
    """Four nodes, each the sum of one operation on each earlier node.

    An edge on no path from input to output keeps its parameters, which the benchmark counts, but is not
    run: at initialisation it adds nothing to the output.
    """

    def __init__(self, cell: Cell201, channels: int) -> None:
        super().__init__()
        self.operations = nn.ModuleList(_operation(name, channels) for name in cell.operations)
        on_a_path = {edge for path in cell.paths() for edge in path}
        self._live = [(index, edge) for index, edge in enumerate(cell.edges) if edge in on_a_path]

    def forward(self, features: Tensor) -> Tensor:
        nodes = {0: features}
        for index, (source, target) in self._live:
            term = self.operations[index](nodes[source])
            nodes[target] = nodes[target] + term if target in nodes else term
        return nodes[3] if self._live else features * 0


class Reduction(nn.Module):
    """Two ReLU, 3×3, BN stages, the first strided; add a shortcut of 2×2 average and 1×1."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.branch = nn.Sequential(_relu_conv_bn(inputs, outputs, 3, 2), _relu_conv_bn(outputs, outputs, 3))
        self.shortcut = nn.Sequential(halving_average(), nn.Conv2d(inputs, outputs, 1, bias=False))

    def forward(self, features: Tensor) -> Tensor:
        return self.branch(features) + self.shortcut(features)


class CellNetwork(nn.Module):
    """3×3, BN; three stages of five cells, with reductions between; BN, ReLU, global mean, linear."""

    keeps_images_apart = True

    def __init__(self, cell: Cell201, channels: int, num_classes: int) -> None:
        super().__init__()
        self.stem = nn.Sequential(*conv_bn(channels, STAGE_CHANNELS[0], 3))
        self.blocks = nn.Sequential()
        for stage, size in enumerate(STAGE_CHANNELS):
            if stage:
                self.blocks.append(Reduction(size // 2, size))
            self.blocks.extend([CellBlock(cell, size) for _ in range(CELLS_PER_STAGE)])
        self.last = nn.Sequential(nn.BatchNorm2d(STAGE_CHANNELS[-1]), nn.ReLU())
        self.mean = GlobalMean()
        self.head = nn.Linear(STAGE_CHANNELS[-1], num_classes)

    def forward(self, images: Tensor) -> Tensor:
        return self.head(self.mean(self.last(self.blocks(self.stem(images)))))
