"""The empirical neural tangent kernel of a module, and its condition number K_N."""

import math
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

import torch
from torch import Tensor, nn

from lonas.errors import LonasError, unknown
from lonas.runtime.hardware import is_out_of_memory
from lonas.scoring.foreign import as_batch
from lonas.scoring.forward import StandIn, scoring_mode
from lonas.scoring.one_pass import Watch, one_pass_kernel
from lonas.scoring.rows import kernel_from_rows

# A zero eigenvalue comes out as up to this many units of rounding, relative to the largest.
ROUNDING_UNITS = 4


def exact_kernel(stand_in: StandIn, watch: Watch) -> Tensor:
    """LoNAS's kernel, in which BN's statistics couple the images."""
    with watch():
        outputs = stand_in.logit_sums()
    return kernel_from_rows(outputs, stand_in.weights)


_METHODS = {"one-pass": one_pass_kernel, "exact": exact_kernel}


@contextmanager
def blaming_the_module(stand_in: StandIn) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # The module's own code may raise anything.
        if isinstance(error, LonasError) or is_out_of_memory(error):
            raise
        given = f"{stand_in.images.dtype} images of shape {tuple(stand_in.images.shape)}"
        raise LonasError(
            f"The module failed on {given}. It must take them as they are, as (batch, channels, height, "
            f"width), and allow a backward pass. {type(error).__name__}: {error}"
        ) from error


def watched_kernel(module: nn.Module, images: Tensor, method: str, watch: Watch) -> Tensor:
    """Return the kernel, with its one forward pass made inside `watch()`."""
    if method not in _METHODS:
        raise unknown("NTK method", method, _METHODS)
    with scoring_mode():
        stand_in = StandIn(module, as_batch(images))
        with blaming_the_module(stand_in):
            return _METHODS[method](stand_in, watch).detach()


def ntk_kernel(module: nn.Module, images: Tensor, method: str = "one-pass") -> Tensor:
    """Return the B×B kernel J Jᵀ in the module's dtype, or float32 if that is less.

    It leaves the module as it was.

    Row i of J is the gradient of the sum of image i's logits with respect to the weights. BN uses the
    batch's statistics: `exact` differentiates through them, and `one-pass` holds them constant.
    """
    return watched_kernel(module, images, method, nullcontext)


def condition_number(kernel: Tensor) -> float:
    """Return λmax / λmin: infinity if the kernel is singular, NaN if it is not finite."""
    exact = kernel.cpu().double()
    if not exact.isfinite().all():
        return math.nan
    eigenvalues = torch.linalg.eigvalsh(exact)
    smallest, largest = eigenvalues[0].item(), eigenvalues[-1].item()
    # Rounding can push λmin below zero, and a negative ratio would win the search.
    tolerance = max(ROUNDING_UNITS * torch.finfo(kernel.dtype).eps, 1e-13)
    return largest / smallest if smallest > tolerance * largest else math.inf


def ntk_condition(module: nn.Module, images: Tensor, method: str = "one-pass") -> float:
    """Return K_N of `ntk_kernel`. Lower is better; a singular or non-finite kernel gives infinity."""
    condition = condition_number(ntk_kernel(module, images, method))
    return math.inf if math.isnan(condition) else condition
