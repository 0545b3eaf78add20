"""All signals of a module from one forward pass."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any

from torch import Tensor, nn

from lonas.errors import LonasError, unknown
from lonas.scoring.catalogue import RIDGE, SIGNALS
from lonas.scoring.foreign import as_batch, require_scorable
from lonas.scoring.forward import is_own_network
from lonas.scoring.ntk import condition_number, watched_kernel
from lonas.scoring.patterns import Patterns
from lonas.scoring.ridge import class_numbers, leave_one_out_fit
from lonas.scoring.sketch import sketched_kernel
from lonas.scoring.spectra import Spectra


@dataclass(frozen=True)
class Observed:
    """What one forward pass left for the signals to read."""

    kernel: Tensor
    units: Patterns
    blocks: Spectra

    def condition_number(self) -> float:
        return condition_number(self.kernel)


def score_network(
    module: nn.Module,
    images: Tensor,
    signals: Sequence[str] = ("ntk_condition",),
    *,
    blocks: Sequence[nn.Module | str] | None = None,
    method: str = "one-pass",
    labels: Any = None,
) -> dict[str, float]:
    """Return the named signals of any module on a batch, leaving the module as it was.

    Lower is better for `ntk_condition`. Higher is better for `naswot`, `swap`, `expressivity`,
    `progressivity` and `trainability`. The last three measure `blocks`: sub-modules, or their names. A
    network that lonas built knows its own. `ntk-ridge` needs `labels`, and a few hundred images.
    """
    names = [signals] if isinstance(signals, str) else list(signals)
    ridges = [name for name in names if name.replace("-", "_") == RIDGE]
    names = [name for name in names if name not in ridges]
    for name in names:
        if name not in SIGNALS:
            raise unknown("signal", name, [*SIGNALS, RIDGE])
    if not is_own_network(module):
        require_scorable(module)
    images = as_batch(images)
    scores = {}
    if ridges:
        numbers = class_numbers(labels, len(images))
        scores = dict.fromkeys(ridges, leave_one_out_fit(sketched_kernel(module, images), numbers))
        if not names:
            return scores
    needs = {SIGNALS[name].needs for name in names}
    watched = _resolve(module, blocks) if needs & Spectra.RECORDS else []
    patterns, spectra = Patterns(len(images), needs), Spectra(needs, not is_own_network(module))

    @contextmanager
    def watch() -> Iterator[None]:
        with patterns if needs & Patterns.RECORDS else nullcontext(), spectra.watching(watched):
            yield

    observed = Observed(watched_kernel(module, images, method, watch), patterns, spectra)
    return {name: SIGNALS[name].read(observed) for name in names} | scores


def _resolve(module: nn.Module, blocks: Sequence[nn.Module | str] | None) -> list[nn.Module]:
    module = getattr(module, "_orig_mod", module)  # What torch.compile wrapped.
    if blocks is None and getattr(module, "keeps_images_apart", False):
        return list(module.get_submodule("blocks").children())
    if not blocks:
        of_blocks = [name for name, signal in SIGNALS.items() if signal.needs in Spectra.RECORDS]
        raise LonasError(f"{', '.join(of_blocks)} need blocks=[...], the sub-modules to measure.")
    if not any(isinstance(block, str) for block in blocks):
        return [block for block in blocks if isinstance(block, nn.Module)]
    named = dict(module.named_modules(remove_duplicate=False))
    named |= {name.replace("_orig_mod.", ""): layer for name, layer in named.items()}
    named |= {f"_orig_mod.{name}": layer for name, layer in named.items()}
    for block in blocks:
        if isinstance(block, str) and block not in named:
            raise unknown("sub-module", block, named)
    return [named[block] if isinstance(block, str) else block for block in blocks]
