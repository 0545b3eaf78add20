"""The whole donor as a module with BN folded in, to be the teacher of its sub-networks."""

import torch
from torch import Tensor, nn

from lonas.spaces.pretrained.donor import Donor, Folded


def _layers(conv: Folded) -> list[nn.Module]:
    outputs, inputs, _, kernel = conv.weight.shape
    layer = nn.Conv2d(
        inputs * conv.groups, outputs, kernel, conv.stride, kernel // 2, groups=conv.groups, device="meta"
    )
    layer.load_state_dict({"weight": conv.weight.clone(), "bias": conv.bias.clone()}, assign=True)
    return [layer, *[nn.ReLU(inplace=True)] * conv.activated]


class DonorNetwork(nn.Module):
    """From images with values in 0 to 1, grey or RGB, to its pooled features and its last feature map."""

    mean: Tensor
    std: Tensor

    def __init__(self, donor: Donor) -> None:
        super().__init__()
        self._are_residual = [block.is_residual for block in donor.blocks]
        self.blocks = nn.ModuleList(
            nn.Sequential(*(layer for conv in convs for layer in _layers(conv))) for convs in donor.convs
        )
        self.register_buffer("mean", donor.mean[:, None, None])
        self.register_buffer("std", donor.std[:, None, None])

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        # Broadcasting along three last channels is slow, and along the batch is not.
        mean, std = (
            each.expand(1, -1, *images.shape[2:]).contiguous(memory_format=torch.channels_last)
            for each in (self.mean, self.std)
        )
        features = (images - mean).div_(std).contiguous(memory_format=torch.channels_last)
        for block, is_residual in zip(self.blocks, self._are_residual, strict=True):
            features = block(features).add_(features) if is_residual else block(features)
        features = features.float()
        return features.mean((2, 3)), features
