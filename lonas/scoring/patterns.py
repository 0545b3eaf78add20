"""Signals from which units are on: NASWOT (Mellor et al., 2021) and SWAP (Peng et al., 2024)."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from lonas.errors import LonasError
from lonas.scoring.catalogue import Need
from lonas.scoring.per_image import by_position, gram

_RELUS = {functional.relu, functional.relu6, torch.relu, torch.relu_, Tensor.relu, Tensor.relu_}
# Each is positive exactly where its input is. nn.ReLU6 calls hardtanh.
_OTHER_NAMES = "hardtanh hardtanh_ silu gelu hardswish mish leaky_relu leaky_relu_ prelu elu elu_ celu selu"
_OTHER_ACTIVATIONS = {getattr(functional, name) for name in _OTHER_NAMES.split()}
_ACTIVATIONS = _RELUS | _OTHER_ACTIVATIONS
_BITS_PER_WORD = 16
# Odd and above 2^16: exact for up to 48 images, and a hash that wraps around for more.
_WORD_BASE = 2**16 + 3


class Patterns(TorchFunctionMode):
    """Watches the activations of one forward pass, whether modules or functions make them."""

    RECORDS = frozenset({Need.UNIT_PAIRS, Need.UNIT_PATTERNS})

    def __init__(self, images: int, needs: set[Need]) -> None:
        super().__init__()
        self._images, self._needs = images, needs
        self._units = 0
        self._both_on: list[Tensor] = []
        self._words: list[Tensor] = []
        self._place_values: Tensor | None = None

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if func in _ACTIVATIONS and result.dim() > 1 and len(result) == self._images:
            on = by_position(result.detach()).flatten(1).sign().float()
            if func not in _RELUS:
                on.clamp_(min=0)
            self._units += on.shape[1]
            if Need.UNIT_PAIRS in self._needs:
                self._both_on.append(gram(on))
            if Need.UNIT_PATTERNS in self._needs:
                self._words.append(self._packer(on.device) @ on)
        return result

    def _packer(self, device: torch.device) -> Tensor:
        """A matrix that packs a unit's on/off bits into words that float32 holds exactly."""
        if self._place_values is None:
            image = torch.arange(self._images, device=device)
            word = torch.arange(math.ceil(self._images / _BITS_PER_WORD), device=device)[:, None]
            self._place_values = ((image // _BITS_PER_WORD == word).long() << image % _BITS_PER_WORD).float()
        return self._place_values

    def _require_units(self) -> None:
        if not self._units:
            raise LonasError(
                "naswot and swap count the units of ReLU and its kin, such as SiLU and GELU. The module "
                "has none."
            )

    def naswot(self) -> float:
        """log det of the matrix that counts the units on which two images are both on or both off."""
        self._require_units()
        both_on = torch.stack(self._both_on).cpu().double().sum(0)
        on = both_on.diagonal()
        sign, log_determinant = torch.linalg.slogdet(self._units - on[:, None] - on[None] + 2 * both_on)
        return log_determinant.item() if sign > 0 else -math.inf

    def swap(self) -> float:
        """How many different on/off patterns over the batch the units have."""
        self._require_units()
        codes, *words = torch.cat(self._words, dim=1).long()
        for word in words:
            codes = codes * _WORD_BASE + word
        if not codes.is_cpu:
            return float(len(codes.unique()))
        # NumPy's vectorised sort is several times as fast as torch's on a CPU.
        return 1.0 + int(np.count_nonzero(np.diff(np.sort(codes.numpy()))))
