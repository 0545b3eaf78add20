"""All signals of a module from one forward pass."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext

from torch import Tensor, nn

from lonas.errors import LonasError, unknown
from lonas.scoring.forward import is_own_network
from lonas.scoring.ntk import condition_number, watched_kernel
from lonas.scoring.patterns import Patterns
from lonas.scoring.spectra import Spectra

OF_UNITS = ("naswot", "swap")
OF_BLOCKS = ("expressivity", "progressivity", "trainability")
SIGNALS = ("ntk_condition", *OF_UNITS, *OF_BLOCKS)


def score_network(
    module: nn.Module,
    images: Tensor,
    signals: Sequence[str] = ("ntk_condition",),
    *,
    blocks: Sequence[nn.Module | str] | None = None,
    method: str = "one-pass",
) -> dict[str, float]:
    """Return the named signals of any module on a batch, leaving the module as it was.

    Lower is better for `ntk_condition`. Higher is better for `naswot`, `swap`, `expressivity`,
    `progressivity` and `trainability`. The last three measure `blocks`: sub-modules, or their names. A
    network that lonas built knows its own.
    """
    names = [signals] if isinstance(signals, str) else list(signals)
    for name in names:
        if name not in SIGNALS:
            raise unknown("signal", name, SIGNALS)
    of_units, of_blocks = set(names) & set(OF_UNITS), set(names) & set(OF_BLOCKS)
    watched = _resolve(module, blocks) if of_blocks else []
    patterns, spectra = Patterns(len(images), of_units), Spectra(of_blocks, not is_own_network(module))

    @contextmanager
    def watch() -> Iterator[None]:
        with patterns if of_units else nullcontext(), spectra.watching(watched):
            yield

    kernel = watched_kernel(module, images, method, watch)
    readers = {
        "ntk_condition": lambda: condition_number(kernel),
        "naswot": patterns.naswot,
        "swap": patterns.swap,
        "expressivity": spectra.expressivity,
        "progressivity": spectra.progressivity,
        "trainability": spectra.trainability,
    }
    return {name: readers[name]() for name in names}


def _resolve(module: nn.Module, blocks: Sequence[nn.Module | str] | None) -> list[nn.Module]:
    if blocks is None and is_own_network(module):
        return list(module.get_submodule("blocks").children())
    if not blocks:
        raise LonasError(f"{', '.join(OF_BLOCKS)} need blocks=[...], the sub-modules to measure.")
    named = dict(module.named_modules(remove_duplicate=False))
    for block in blocks:
        if isinstance(block, str) and block not in named:
            raise unknown("sub-module", block, named)
    return [named[block] if isinstance(block, str) else block for block in blocks]
