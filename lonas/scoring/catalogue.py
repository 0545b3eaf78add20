"""The training-free signals. One declared here is in `score_network`, a --fitness and a column. No torch."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from lonas.scoring.signals import Observed


class Need(Enum):
    """What the forward pass must record."""

    KERNEL = auto()
    UNIT_PAIRS = auto()
    """On how many units each two images are both on."""
    UNIT_PATTERNS = auto()
    """For which images each unit is on."""
    BLOCK_COVARIANCES = auto()
    BLOCK_GAINS = auto()


@dataclass(frozen=True)
class Signal:
    name: str
    needs: Need
    read: "Callable[[Observed], float]"
    higher_is_better: bool = True


K_N = "ntk_condition"
# It reads labels, and many images, so it has a pass of its own.
RIDGE = "ntk_ridge"
SIGNALS = {
    signal.name: signal
    for signal in (
        Signal(K_N, Need.KERNEL, lambda seen: seen.condition_number(), higher_is_better=False),
        Signal("naswot", Need.UNIT_PAIRS, lambda seen: seen.units.naswot()),
        Signal("swap", Need.UNIT_PATTERNS, lambda seen: seen.units.swap()),
        Signal("expressivity", Need.BLOCK_COVARIANCES, lambda seen: seen.blocks.expressivity()),
        Signal("progressivity", Need.BLOCK_COVARIANCES, lambda seen: seen.blocks.progressivity()),
        Signal("trainability", Need.BLOCK_GAINS, lambda seen: seen.blocks.trainability()),
    )
}


def sign_of(name: str) -> int:
    """What turns a score into one where higher is better."""
    return -1 if name in SIGNALS and not SIGNALS[name].higher_is_better else 1
