"""The forward and backward pass of one batch, as fast as the device allows."""

import shutil
from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional

from lonas.errors import LonasError
from lonas.hardware import has_fast_bfloat16

WARM_UP_PASSES = 2
# Compiling takes a minute or two, which this many images repay.
IMAGES_WORTH_COMPILING = {"cuda": 4_000_000, "cpu": 1_000_000}


def worth_compiling(images: int, device: torch.device) -> bool:
    return images >= IMAGES_WORTH_COMPILING[device.type] and shutil.which("g++") is not None


class GradientStep:
    """Leaves a batch's gradients on the network, and adds its loss and accuracy to `totals`."""

    def __init__(
        self, network: nn.Module, label_smoothing: float, device: torch.device, compiled: bool
    ) -> None:
        self._network, self._label_smoothing, self._device = network, label_smoothing, device
        self._bfloat16 = has_fast_bfloat16(device)
        self._forward: Callable[[Tensor], Tensor] = (
            torch.compile(network, dynamic=False) if compiled else network
        )
        self._recorded: tuple[torch.cuda.CUDAGraph, Tensor, Tensor] | None = None
        self.totals = torch.zeros(2, device=device)

    def __call__(self, images: Tensor, targets: Tensor) -> None:
        try:
            (self._replay if self._device.type == "cuda" else self._pass)(images, targets)
        except torch._dynamo.exc.BackendCompilerFailed as error:
            raise LonasError(f"torch.compile failed here. Add --no-compile. {str(error)[:200]}") from error

    def _replay(self, images: Tensor, targets: Tensor) -> None:
        with torch.cuda.device(self._device):
            if not self._recorded or self._recorded[1].shape != images.shape:
                self._recorded = self._record(images.clone(), targets.clone())
            graph, graph_images, graph_targets = self._recorded
            graph_images.copy_(images)
            graph_targets.copy_(targets)
            graph.replay()

    def _pass(self, images: Tensor, targets: Tensor) -> None:
        self._network.zero_grad()
        with torch.autocast(self._device.type, torch.bfloat16, enabled=self._bfloat16, cache_enabled=False):
            logits = self._forward(images).float()
        loss = functional.cross_entropy(logits, targets, label_smoothing=self._label_smoothing)
        loss.backward()
        self.totals += torch.stack([loss.detach(), (logits.argmax(1) == targets.argmax(1)).float().mean()])

    def _record(self, images: Tensor, targets: Tensor) -> tuple[torch.cuda.CUDAGraph, Tensor, Tensor]:
        """Record the pass as a CUDA graph: launching its many small kernels is slower than running them."""
        touched = [self.totals, *self._network.buffers()]
        before = [tensor.clone() for tensor in touched]
        autotune, torch.backends.cudnn.benchmark = torch.backends.cudnn.benchmark, True
        try:
            stream = torch.cuda.Stream()
            stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(stream):
                for _ in range(WARM_UP_PASSES):
                    self._pass(images, targets)
            torch.cuda.current_stream().wait_stream(stream)
            graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(graph, stream=stream):
                self._pass(images, targets)
        finally:
            torch.backends.cudnn.benchmark = autotune
        torch._foreach_copy_(touched, before)
        return graph, images, targets
