"""Signals from each block's input and output: AZ-NAS's three (Lee and Ham, 2024)."""

import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property, lru_cache
from itertools import pairwise
from statistics import fmean
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from lonas.errors import LonasError
from lonas.scoring.catalogue import Need
from lonas.scoring.per_image import by_position, gram

_SMALLEST_GAIN = 1e-6


class Spectra:
    """Watches the blocks during one forward pass. Dimension 1 of their tensors is the channels."""

    RECORDS = frozenset({Need.BLOCK_COVARIANCES, Need.BLOCK_GAINS})

    def __init__(self, needs: set[Need], protect_inputs: bool) -> None:
        self._needs, self._protect_inputs = needs, protect_inputs
        self._covariances: list[Tensor] = []
        self._gains: list[Tensor] = []
        self._inputs: list[Tensor] = []

    @contextmanager
    def watching(self, blocks: Sequence[nn.Module]) -> Iterator[None]:
        with ExitStack() as hooks:
            for block in dict.fromkeys(blocks):
                if Need.BLOCK_GAINS in self._needs:
                    hooks.enter_context(block.register_forward_pre_hook(self._before))
                hooks.enter_context(block.register_forward_hook(self._after))
            yield

    def _before(self, block: nn.Module, arguments: tuple[Any, ...]) -> tuple[Any, ...]:
        first, *others = arguments
        self._inputs.append(first if first.requires_grad else first.detach().requires_grad_())
        # A block that starts with an in-place activation would overwrite the tensor to differentiate by.
        return self._inputs[-1].clone() if self._protect_inputs else self._inputs[-1], *others

    def _after(self, block: nn.Module, arguments: Any, outputs: Tensor) -> None:
        if Need.BLOCK_COVARIANCES in self._needs:
            pixels = by_position(outputs.detach()).flatten(0, 1)
            self._covariances.append(_smaller_gram(pixels - pixels.mean(0)))
        if Need.BLOCK_GAINS in self._needs:
            pixels = _signs(outputs.numel(), outputs.device).to(outputs.dtype).view(-1, outputs.shape[1])
            noise = pixels.view(len(outputs), *outputs.shape[2:], -1).movedim(-1, 1)
            (back,) = torch.autograd.grad(outputs, self._inputs.pop(), noise, retain_graph=True)
            back = by_position(_on_grid_of(outputs, back)).flatten(0, 1)
            self._gains.append(_smaller_gram(back.T @ pixels / len(pixels)))

    @cached_property
    def _entropies(self) -> list[float]:
        return [
            torch.special.entr(values / values.sum()).sum().item() if values.any() else 0.0
            for values in _eigenvalues(self._covariances)
        ]

    def expressivity(self) -> float:
        """The entropy of the channels' covariance spectrum, added over blocks."""
        return sum(self._entropies)

    def progressivity(self) -> float:
        """The smallest change of that entropy from one block to the next."""
        return min((after - before for before, after in pairwise(self._entropies)), default=0.0)

    def trainability(self) -> float:
        """The mean of 2 − s − 1/s, where s is a block's top gain for gradients. Zero is the best."""
        gains = [values[-1].sqrt().clamp(min=_SMALLEST_GAIN).item() for values in _eigenvalues(self._gains)]
        return fmean(2 - gain - 1 / gain for gain in gains)


def _smaller_gram(matrix: Tensor) -> Tensor:
    """M Mᵀ and Mᵀ M have the same non-zero eigenvalues."""
    return gram(matrix) if len(matrix) < matrix.shape[1] else matrix.T @ matrix


def _eigenvalues(matrices: list[Tensor]) -> list[Tensor]:
    if not matrices:
        raise LonasError("None of the given blocks ran in the module's forward pass.")
    # One copy to the CPU: a GPU is slow at small eigenproblems, and would wait for each.
    parts = (
        torch.cat([matrix.flatten() for matrix in matrices]).cpu().split([each.numel() for each in matrices])
    )
    return [
        torch.linalg.eigvalsh(part.view(matrix.shape)).double().clamp(min=0)
        if part.isfinite().all()
        else torch.tensor([math.nan])
        for part, matrix in zip(parts, matrices, strict=True)
    ]


@lru_cache(maxsize=64)
def _signs(count: int, device: torch.device) -> Tensor:
    """Random ±1, the same in every scoring."""
    bits = torch.randint(2, (count,), dtype=torch.int8, generator=torch.Generator().manual_seed(0))
    return (2 * bits - 1).to(device)


def _on_grid_of(outputs: Tensor, inputs: Tensor) -> Tensor:
    """Where a block downsamples, fold each patch of input positions into the channels of one position."""
    if inputs.shape[2:] == outputs.shape[2:]:
        return inputs
    if inputs.dim() != 4 or outputs.dim() != 4:
        raise LonasError("trainability needs blocks that keep their positions, or map images to images.")
    ratio = max(
        math.ceil(before / after) for before, after in zip(inputs.shape[2:], outputs.shape[2:], strict=True)
    )
    pad_y, pad_x = (
        ratio * after - before for before, after in zip(inputs.shape[2:], outputs.shape[2:], strict=True)
    )
    return functional.pixel_unshuffle(functional.pad(inputs, (0, pad_x, 0, pad_y)), ratio)
