"""A forward pass for scoring, which leaves the module as it was."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from lonas.errors import LonasError
from lonas.runtime.hardware import with_own_torch_state
from lonas.scoring.foreign import require_logits, require_scorable, run_plainly, weight_names


def is_own_network(module: nn.Module) -> bool:
    """Whether the module is one of lonas's, whose layers are known never to mix the images of a batch."""
    # By its class, since a wrapper would pass on an attribute. Users often compile one, or replace its head.
    return (
        getattr(type(module), "keeps_images_apart", False)
        and type(getattr(module, "head", None)) is nn.Linear
        and getattr(module, "_compiled_call_impl", None) is None
    )


def channels_last(tensor: Tensor) -> Tensor:
    return tensor.contiguous(memory_format=torch.channels_last) if tensor.dim() == 4 else tensor


def _usable(tensor: Tensor) -> Tensor:
    """Half precision would lose a kernel's small eigenvalues, and an inference tensor takes no gradient."""
    if tensor.dtype in (torch.float16, torch.bfloat16):
        return tensor.detach().float()
    return tensor.detach().clone() if tensor.is_inference() else tensor.detach()


class StandIn:
    """Calls a module with stand-ins for its tensors, so that no gradient or statistic reaches it."""

    def __init__(self, module: nn.Module, images: Tensor) -> None:
        self.is_own_network = is_own_network(module)
        if not self.is_own_network:
            require_scorable(module)
        parameters = {name: _usable(parameter) for name, parameter in module.named_parameters()}
        self.weights = [parameters[name].requires_grad_() for name in weight_names(parameters)]
        self._module = module
        buffers = {name: _usable(buffer).clone() for name, buffer in module.named_buffers()}
        self._tensors = parameters | buffers
        first = self.weights[0]
        self.images = images.detach().to(first.device, first.dtype if images.is_floating_point() else None)
        if self.is_own_network:  # Another module may call view(), which fails in this layout.
            self.images = channels_last(self.images)

    def logit_sums(self) -> Tensor:
        """Return each image's sum of logits, with BN in training mode and dropout off."""
        modes = [(layer, layer.training) for layer in self._module.modules()]
        # cuDNN has no backward pass for a recurrent layer in evaluation mode, so its dropout is zeroed.
        dropouts = [(layer, layer.dropout) for layer, _ in modes if isinstance(layer, nn.RNNBase)]
        try:
            for recurrent, _ in dropouts:
                recurrent.dropout = 0.0
            for layer, _ in modes:
                layer.training = isinstance(layer, _BatchNorm | nn.RNNBase)
            with (
                _shared_tensors_replaced(self._module, self._tensors),
                nullcontext() if self.is_own_network else run_plainly(self.weights),
            ):
                logits = self._module(self.images.clone())
        finally:
            for layer, training in modes:
                layer.training = training
            for recurrent, dropout in dropouts:
                recurrent.dropout = dropout
        if not isinstance(logits, Tensor) or logits.dim() == 0 or len(logits) != len(self.images):
            raise LonasError("The module must return one tensor of logits, with a row for each image.")
        if not self.is_own_network:
            require_logits(logits)
        return logits.reshape(len(logits), -1).sum(1)

    def empty_kernel(self) -> Tensor:
        return self.weights[0].new_zeros(len(self.images), len(self.images))


@contextmanager
def _shared_tensors_replaced(module: nn.Module, replacements: dict[str, Tensor]) -> Iterator[None]:
    """Like torch.func.functional_call, which does not restore a layer that is registered twice."""
    originals = dict(module.named_parameters()) | dict(module.named_buffers())
    by_identity = {id(originals[name]): tensor for name, tensor in replacements.items()}
    tables: list[dict[str, Tensor | None]] = []
    for layer in module.modules():
        tables += [layer._parameters, layer._buffers]  # type: ignore[list-item]
    slots = [
        (table, name, tensor) for table in tables for name, tensor in table.items() if tensor is not None
    ]
    try:
        for table, name, tensor in slots:
            table[name] = by_identity[id(tensor)]
        yield
    finally:
        for table, name, tensor in slots:
            table[name] = tensor


@contextmanager
def scoring_mode() -> Iterator[None]:
    """Gradients on, and full float32: autocast and TF32 both move a kernel's small eigenvalues."""
    switches = (torch.backends.cuda.matmul, torch.backends.cudnn.conv)  # type: ignore[attr-defined]
    before = [switch.fp32_precision for switch in switches]
    cudnn = torch.backends.cudnn
    algorithms = cudnn.benchmark, cudnn.deterministic
    try:
        # Nothing is tuned for each genome, and a resumed search gets the same scores.
        cudnn.benchmark, cudnn.deterministic = False, True
        for switch in switches:
            switch.fp32_precision = "ieee"
        # Autograd's own thread has no CUDA context yet when the first hook runs, and cuBLAS warns of that.
        with with_own_torch_state(), torch.autograd.set_multithreading_enabled(False):
            yield
    finally:
        cudnn.benchmark, cudnn.deterministic = algorithms
        for switch, precision in zip(switches, before, strict=True):
            switch.fp32_precision = precision
