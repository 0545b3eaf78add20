"""How long a genome takes on this device."""

import time
from statistics import median

import torch
from torch import nn

from lonas.deploy.exported import InRuntime
from lonas.deploy.formats import converter
from lonas.model.file import Classifier
from lonas.runtime.hardware import synchronize
from lonas.spaces.build import network_of
from lonas.spaces.spec import NetworkSpec

WARM_UP_PASSES = 3
TIMED_PASSES = 11


def _runnable(genome: str, spec: NetworkSpec, device: torch.device, runtime: str, int8: bool) -> nn.Module:
    network = network_of(genome, spec).eval()
    if runtime == "eager":
        return network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    mean, std = spec.taken_off([0.5] * spec.channels), [0.25] * spec.channels
    classifier = Classifier(network, [], spec.image_size, mean, std)
    classifier.target = spec.target
    return InRuntime(runtime, converter(runtime).convert_to_time(classifier.eval(), int8))


@torch.no_grad()
def measure_latency(
    genome: str, spec: NetworkSpec, device: torch.device, runtime: str = "eager", int8: bool = False
) -> float:
    """Return the median milliseconds for one image. Only `eager` uses a GPU, and `int8` is for `onnx`."""
    network, device = (
        _runnable(genome, spec, device, runtime, int8),
        device if runtime == "eager" else torch.device("cpu"),
    )
    image = torch.rand(1, spec.channels, *spec.image_size, generator=torch.Generator()).to(device)
    seconds = []
    for _ in range(WARM_UP_PASSES + TIMED_PASSES):
        began = time.perf_counter()
        network(image)
        synchronize(device)
        seconds.append(time.perf_counter() - began)
    return 1000 * median(seconds[WARM_UP_PASSES:])
