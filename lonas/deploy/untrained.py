"""Exports an untrained network, to learn the size of its int8 file before any training."""

import torch
from torch import nn

from lonas.deploy.exported import exported_bytes, random_images
from lonas.model.file import Classifier
from lonas.runs.export_record import About
from lonas.spaces.build import network_of
from lonas.spaces.spec import NetworkSpec


@torch.no_grad()
def stand_in(genome: str, spec: NetworkSpec, classes: list[str]) -> Classifier:
    network, generator = network_of(genome, spec), torch.Generator().manual_seed(0)
    # Fresh BN would flatter the file, which stores equal constants once.
    for layer in network.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.weight.uniform_(0.5, 1, generator=generator)
            layer.bias.uniform_(-0.5, 0.5, generator=generator)
    spread = [0.3 + 0.1 * channel for channel in range(spec.channels)]
    classifier = Classifier(network, classes, spec.image_size, spec.taken_off(spread), spread)
    classifier.target = spec.target
    return classifier.eval()


def untrained_file(genome: str, spec: NetworkSpec, about: About, format_name: str) -> bytes:
    classifier = stand_in(genome, spec, about.classes)
    return exported_bytes(classifier, about, format_name, [random_images(classifier, 2)])[0]
