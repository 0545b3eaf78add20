"""Makes a module that lonas did not build fit to score, or says why it is not."""

import logging
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from lonas.errors import LonasError

logger = logging.getLogger(__name__)


def _is_named_weight(name: str) -> bool:
    """`weight` and its kin, such as `in_proj_weight` and a parametrised weight's originals."""
    *owners, own_name = name.split(".")
    return "weight" in own_name or owners[-2:] == ["parametrizations", "weight"]


def weight_names(parameters: dict[str, Tensor]) -> list[str]:
    """Biases stay out. Under another name, a matrix is a weight, and a vector could be either."""
    weights: list[str] = []
    unclear: list[str] = []
    for name, parameter in parameters.items():
        if _is_named_weight(name):
            weights.append(name)
        elif "bias" not in name.rpartition(".")[2]:
            (weights if parameter.dim() > 1 else unclear).append(name)
    if not weights:
        raise LonasError("The module has no matrix and no parameter named 'weight', so it has no NTK.")
    if unclear:
        logger.warning(
            "Leaving %s out of the NTK, as biases. A vector counts if 'weight' is in its name.",
            ", ".join(unclear[:5]),
        )
    return weights


def require_scorable(module: object) -> None:
    if not isinstance(module, nn.Module):
        raise LonasError(f"Scoring needs an nn.Module, and this is a {type(module).__name__}.")
    if any(isinstance(layer, torch.jit.ScriptModule) for layer in module.modules()):
        raise LonasError("A scripted or traced module hides its layers. Score it before torch.jit has it.")
    if any(map(nn.parameter.is_lazy, (*module.parameters(), *module.buffers()))):
        raise LonasError("The module has lazy layers with no weights yet. Run it once on a batch first.")


def as_batch(images: Any) -> Tensor:
    try:
        batch = (
            images
            if isinstance(images, Tensor)
            else torch.tensor(images.copy() if hasattr(images, "dtype") else images)
        )
    except (TypeError, ValueError, RuntimeError):
        raise LonasError(
            f"The images must be a tensor or a NumPy array, not a {type(images).__name__}."
        ) from None
    if batch.dim() < 2 or len(batch) < 2:
        raise LonasError("Scoring needs a batch of at least two images.")
    return batch


def require_logits(logits: Tensor) -> None:
    rows = logits.detach().flatten(1) if logits.dim() > 1 else logits.detach()[:, None]
    if rows.shape[1] > 1 and any(
        ((each.sum(1) - 1).abs() < 1e-4).all() and (each >= 0).all() for each in (rows, rows.exp())
    ):
        raise LonasError(
            "The module ends in a softmax, so its probabilities sum to a constant. Remove that, to return "
            "logits."
        )
    if not logits.requires_grad:
        raise LonasError(_NO_GRADIENT)


_NO_GRADIENT = (
    "Gradients cannot reach the module's weights. Take no_grad, inference_mode and detach out of its forward "
    "pass, and give any checkpoint use_reentrant=False."
)


class _Audit(TorchFunctionMode):
    """Keeps activation checkpointing from taking effect, and notes the weights that get no gradient."""

    def __init__(self, weights: list[Tensor]) -> None:
        super().__init__()
        self._weights = set(map(id, weights))
        self.used: dict[bool, set[int]] = {True: set(), False: set()}

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if (
            "batch_norm" in getattr(func, "__name__", "")
            and func is not functional.batch_norm
            and hasattr(func, "overloadpacket")
        ):
            raise LonasError(
                "An exported module has fixed its BN's mode. Score it before torch.export has it."
            )
        # The innermost hooks win, so a checkpoint saves nothing and never runs the layers a second time.
        with torch.autograd.graph.saved_tensors_hooks(Tensor.detach, lambda tensor: tensor):
            result = func(*args, **(kwargs or {}))
        if isinstance(result, Tensor):
            self.used[torch.is_grad_enabled()] |= self._weights.intersection(
                map(id, (*args, *(kwargs or {}).values()))
            )
        return result


@contextmanager
def run_plainly(weights: list[Tensor]) -> Iterator[None]:
    """For one forward pass: uncompiled, with no checkpoints, and with every weight in reach of gradients."""
    with ExitStack() as stack:
        if "torch._dynamo" in sys.modules:  # Otherwise nothing is compiled, and importing it takes seconds.
            stack.enter_context(torch.compiler.set_stance("force_eager"))
        audit = stack.enter_context(_Audit(weights))
        yield
    if audit.used[False] - audit.used[True]:
        raise LonasError(_NO_GRADIENT)
