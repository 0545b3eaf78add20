"""Modules that each stress one thing that scoring must handle. All take 3×9×7 images."""

import torch
from torch import nn
from torch.nn import functional

import lonas
from lonas.spaces.nasbench201.cell import Cell201
from lonas.spaces.nasbench201.network import CellNetwork

GENOME = "4-4-2-1_8-2-1-0+2-8-2-1_3-5-1-1"
CELL = "|nor_conv_3x3~0|+|none~0|avg_pool_3x3~1|+|skip_connect~0|nor_conv_1x1~1|nor_conv_3x3~2|"


class Wired(nn.Module):
    def __init__(self, wiring, **layers):
        super().__init__()
        self.wiring = wiring
        for name, layer in layers.items():
            self.add_module(name, layer)

    def forward(self, images):
        return self.wiring(self, images)


def around(*layers, channels=6):
    head = [nn.AdaptiveAvgPool2d(2), nn.Flatten(), nn.Linear(4 * channels, 4)]
    return nn.Sequential(nn.Conv2d(3, 6, 3, padding=1), *layers, *head)


def shared_layers():
    convolution, norm = nn.Conv2d(6, 6, 3, padding=1, groups=2), nn.BatchNorm2d(6)
    pointwise = nn.Conv2d(6, 6, 1)
    return around(convolution, norm, nn.ReLU(True), pointwise, convolution, norm, nn.Tanh(), pointwise)


def tied_weights():
    first, second = nn.Linear(7, 7), nn.Linear(7, 7)
    second.weight = first.weight
    return around(first, nn.ReLU(True), second)


def tokens(images):
    return images.flatten(2).transpose(1, 2)


ZOO = {
    "reg": lambda: lonas.build_network(GENOME, 5),
    "reg-pool": lambda: lonas.build_network(GENOME, 5, downsample="pool"),
    "reg-strided-stem": lambda: lonas.build_network("2-4-1-1", 5, image_size=64),
    "cell": lambda: CellNetwork(Cell201.parse(CELL), 3, 5),
    "shared": shared_layers,
    "tied": tied_weights,
    "in-place": lambda: nn.Sequential(
        nn.ReLU(True), around(nn.BatchNorm2d(6), nn.SiLU(True), nn.ReLU6(True))
    ),
    "odd-convolutions": lambda: around(
        nn.Conv2d(6, 12, (3, 2), stride=(2, 1), dilation=(1, 2), padding=(2, 1), groups=6),
        nn.Conv2d(12, 6, 3, padding="same", padding_mode="reflect"),
        nn.Conv2d(6, 6, 3, padding="same", dilation=2),
        nn.Conv2d(6, 6, 1, stride=2, padding=1),
    ),
    "other-layers": lambda: around(
        nn.GroupNorm(2, 6), nn.PReLU(6), nn.ConvTranspose2d(6, 6, 2), nn.LayerNorm(8), nn.Dropout(0.5)
    ),
    "plain-norms": lambda: around(
        nn.BatchNorm2d(6, affine=False), nn.ReLU(), nn.BatchNorm2d(6, track_running_stats=False), nn.Tanh()
    ),
    "mlp": lambda: nn.Sequential(
        nn.Flatten(), nn.Linear(189, 32), nn.BatchNorm1d(32), nn.ReLU(True), nn.Linear(32, 3)
    ),
    "parametrised": lambda: around(nn.utils.parametrizations.weight_norm(nn.Conv2d(6, 6, 3))),
    "frozen": lambda: around(nn.BatchNorm2d(6), nn.ReLU()).requires_grad_(False).eval(),
    "unused-layer": lambda: Wired(lambda own, x: own.used(x), used=around(nn.ReLU()), spare=nn.Linear(2, 2)),
    "weight-used-by-hand": lambda: Wired(
        lambda own, x: own.layer(x).flatten(1)[:, :7] @ own.layer.weight, layer=nn.Linear(7, 7)
    ),
    "functional": lambda: Wired(
        lambda own, x: functional.conv2d(x, own.layer.weight, stride=2).relu().view(len(x), -1),
        layer=nn.Conv2d(3, 4, 3),
    ),
    "mixes-images": lambda: Wired(
        lambda own, x: own.last((y := own.first(x)) - torch.tanh(y).mean(0)),
        first=nn.Conv2d(3, 3, 1),
        last=around(nn.Tanh()),
    ),
    "batch-second": lambda: Wired(
        lambda own, x: own.layer(x.flatten(1)[:, :42].reshape(-1, 6, 7).transpose(0, 1)).tanh().sum(0),
        layer=nn.Linear(7, 3),
    ),
    "attention": lambda: Wired(
        lambda own, x: own.encoder(own.embed(tokens(x))).square().mean(1)[:, :3],
        embed=nn.Linear(3, 8),
        encoder=nn.TransformerEncoderLayer(8, 2, 16, batch_first=True),
    ),
    "recurrent": lambda: Wired(
        lambda own, x: own.layer(tokens(x)[:, :5])[0][:, -1],
        layer=nn.GRU(3, 4, 2, batch_first=True, dropout=0.5),
    ),
}


def specimen(name, batch=6):
    torch.manual_seed(0)
    module = ZOO[name]().double()
    for layer in module.modules():
        if isinstance(layer, nn.BatchNorm2d) and layer.affine:
            nn.init.uniform_(layer.weight, 0.5, 1.5)
            nn.init.normal_(layer.bias, std=0.2)
    return module, torch.randn(batch, 3, 9, 7, dtype=torch.float64)
