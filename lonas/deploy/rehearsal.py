"""A genome's true flash and RAM, before it is trained."""

import torch
from torch import nn

from lonas.deploy.exported import exported_bytes, random_images
from lonas.deploy.micro import arena_bytes
from lonas.model.file import Classifier
from lonas.runs.export_record import About
from lonas.spaces.build import network_of
from lonas.spaces.spec import NetworkSpec
from lonas.validation import without_none


@torch.no_grad()
def untrained_footprint(genome: str, spec: NetworkSpec, about: About, format_name: str) -> dict[str, int]:
    """Of its int8 file. It has no `ram` unless TFLite Micro can tell."""
    network, generator = network_of(genome, spec), torch.Generator().manual_seed(0)
    # Fresh BN would flatter the file: equal constants are stored once, and positive scales fold away.
    for layer in network.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.weight.uniform_(0.5, 1, generator=generator)[0] = -1
            layer.weight[1:] *= torch.randint(2, layer.weight[1:].shape, generator=generator) * 2 - 1
            layer.bias.uniform_(-0.5, 0.5, generator=generator)
    spread = [0.3 + 0.1 * channel for channel in range(spec.channels)]
    classifier = Classifier(network, about.classes, spec.image_size, spread, spread).eval()
    content = exported_bytes(classifier, about, format_name, [random_images(classifier, 2)])[0]
    return without_none(flash=len(content), ram=arena_bytes(content) if format_name == "tflite" else None)
