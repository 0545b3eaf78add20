"""The forward pass, backward pass and update of one batch, as fast as the device allows."""

import logging
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from types import FunctionType
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from lonas.errors import LonasError
from lonas.model.decision import known_scores
from lonas.runtime.hardware import has_fast_bfloat16, is_out_of_memory
from lonas.training.cuda_graph import CudaGraph, has_cuda_graphs
from lonas.training.depthwise import FastDepthwise
from lonas.training.distillation.distiller import map_loss
from lonas.training.optimiser import Optimiser

logger = logging.getLogger(__name__)

# Compiling takes a minute or two, which this many images repay.
CPU_IMAGES_WORTH_COMPILING, GPU_IMAGES_WORTH_COMPILING = 1_000_000, 4_000_000
# So do this many MACs of forward passes, which take a CPU most of an hour to train on.
CPU_MACS_WORTH_COMPILING = 10**14
# Heavier ones cost accuracy, and teach the network to tell only drawn images from photos.
KNOWN_WEIGHT, OUTLIER_WEIGHT = 0.4, 0.15


def worth_compiling(network: nn.Module, images: int, device: torch.device, macs: int = 0) -> bool:
    # The generated CPU code for a max-pool's gradient loses more time than all the rest saves.
    if device.type == "cpu" and any(isinstance(layer, nn.MaxPool2d) for layer in network.modules()):
        return False
    is_long_on_a_cpu = images >= CPU_IMAGES_WORTH_COMPILING or images * macs >= CPU_MACS_WORTH_COMPILING
    is_long = is_long_on_a_cpu if device.type == "cpu" else images >= GPU_IMAGES_WORTH_COMPILING
    return is_long and shutil.which("g++") is not None


def energy_loss(logits: Tensor, of_outliers: Tensor) -> Tensor:
    """As if for one more class whose logit is always 0. A softmax ignores the level that it sets."""
    known, unknown = (known_scores(each) for each in (logits, of_outliers))
    return (
        KNOWN_WEIGHT * functional.softplus(-known).mean()
        + OUTLIER_WEIGHT * functional.softplus(unknown).mean()
    )


def _call(network: nn.Module, images: Tensor) -> Any:
    return network(images)


def _compiled_call() -> Callable[[nn.Module, Tensor], Any]:
    # Dynamo silently stops after eight compilations of one code object, so each network gets its own.
    return torch.compile(FunctionType(_call.__code__.replace(), globals()), dynamic=False)


class GradientStep:
    """Leaves a batch's gradients on the network, applies any optimiser, and adds to `totals`.

    `totals` sums the batches' losses and accuracies. A batch with feature maps needs a `Student`, and its
    loss there is still that of the classes alone. Any images beyond the targets are outliers.
    """

    def __init__(
        self,
        network: nn.Module,
        label_smoothing: float,
        device: torch.device,
        compiled: bool = False,
        must_compile: bool = False,
        optimiser: Optimiser | None = None,
        imitation_weight: float = 1,
    ) -> None:
        self._network, self._label_smoothing, self._device = network, label_smoothing, device
        self._bfloat16 = has_fast_bfloat16(device)
        self._forward = _compiled_call() if compiled else _call
        self._must_compile, self._optimiser, self._imitation_weight = (
            must_compile,
            optimiser,
            imitation_weight,
        )
        self._shape: torch.Size | None = None
        self._graph: CudaGraph | None = None
        self.totals = torch.zeros(2, device=device)

    def __call__(self, *batch: Tensor) -> None:
        if batch[0].shape != self._shape:
            self._prepare(*batch)
        (self._graph or self._pass)(*batch)

    def release(self) -> None:
        """Free the recorded graph, and the gradients, which would keep its memory pool alive."""
        self._graph = self._shape = None
        self._network.zero_grad()

    def _prepare(self, *batch: Tensor) -> None:
        self.release()
        if self._forward is not _call:
            self._try_compiling(*batch)
        if has_cuda_graphs(self._device):
            with self._undone():
                self._graph = CudaGraph(self._pass, *batch)
        self._shape = batch[0].shape

    def _try_compiling(self, *batch: Tensor) -> None:
        try:
            with self._undone():
                self._pass(*batch)
        except Exception as error:  # A missing Triton or compiler, or a fault in the generated code.
            if is_out_of_memory(error):
                raise
            cause = str(error).strip().partition("\n")[0][:200]
            if self._must_compile:
                raise LonasError(f"torch.compile failed here. Use --no-compile. {cause}") from error
            logger.warning("torch.compile failed here, so training goes on without it. %s", cause)
            self._forward = _call

    @contextmanager
    def _undone(self) -> Iterator[None]:
        """Passes in here count for nothing: no weight, momentum, statistic or total keeps a trace."""
        momenta = self._optimiser.momenta if self._optimiser else {}
        changing = (self.totals, *self._network.parameters(), *self._network.buffers(), *momenta.values())
        touched = [(each.detach(), each.detach().clone()) for each in changing]
        try:
            with torch.random.fork_rng(devices=[]):
                yield
        finally:
            for tensor, before in touched:
                tensor.copy_(before)

    def _pass(self, images: Tensor, targets: Tensor, *maps: Tensor) -> None:
        self._network.zero_grad()
        with (
            torch.autocast(self._device.type, torch.bfloat16, cache_enabled=False)
            if self._bfloat16
            else nullcontext(),
            FastDepthwise() if self._device.type == "cpu" else nullcontext(),
        ):
            output = self._forward(self._network, images)
        every = (output[0] if maps else output).float()
        logits, of_outliers = every[: len(targets)], every[len(targets) :]
        total = loss = functional.cross_entropy(logits, targets, label_smoothing=self._label_smoothing)
        if maps:
            total = total + self._imitation_weight * map_loss(output[1], maps)
        if len(of_outliers):
            total = total + energy_loss(logits, of_outliers)
        total.backward()
        if self._optimiser:
            self._optimiser.step()
        self.totals += torch.stack([loss.detach(), (logits.argmax(1) == targets.argmax(1)).float().mean()])
