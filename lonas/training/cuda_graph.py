"""A training step recorded as a CUDA graph: launching its many small kernels is slower than running them."""

from collections.abc import Callable

import torch
from torch import Tensor

WARM_UP_PASSES = 2


def has_cuda_graphs(device: torch.device) -> bool:
    return device.type == "cuda"


class CudaGraph:
    """Repeats `work` on new inputs of the same shapes. Recording runs it a few times."""

    def __init__(self, work: Callable[..., None], *inputs: Tensor) -> None:
        self._inputs = [each.clone() for each in inputs]
        self._device = inputs[0].device
        autotune, torch.backends.cudnn.benchmark = torch.backends.cudnn.benchmark, True
        try:
            with torch.cuda.device(self._device):
                stream = torch.cuda.Stream()
                stream.wait_stream(torch.cuda.current_stream())
                with torch.cuda.stream(stream):
                    for _ in range(WARM_UP_PASSES):
                        work(*self._inputs)
                torch.cuda.current_stream().wait_stream(stream)
                self._graph = torch.cuda.CUDAGraph()
                with torch.cuda.graph(self._graph, stream=stream):
                    work(*self._inputs)
        finally:
            torch.backends.cudnn.benchmark = autotune

    def __call__(self, *inputs: Tensor) -> None:
        for recorded, new in zip(self._inputs, inputs, strict=True):
            recorded.copy_(new)
        with torch.cuda.device(self._device):
            self._graph.replay()
