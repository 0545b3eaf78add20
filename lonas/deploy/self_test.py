"""The header's test input: a formula, which takes no flash and gives away no photo."""

import logging
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from lonas.spaces.spec import NetworkSpec

logger = logging.getLogger(__name__)

CANDIDATES = 48
# By which a wrong input's output should miss, as a multiple of the tolerance.
SAFE_MARGIN = 4


class Pattern(NamedTuple):
    """Ramps that wrap around, in levels from 0 to 255. The template has the same formula."""

    floors: list[int]
    """For each channel."""
    span: int
    across: int
    down: int

    def image(self, spec: NetworkSpec) -> Tensor:
        channel, y, x = np.indices((spec.channels, *spec.image_size))
        ramps = (x * (self.across + 2 * channel) + y * (self.down + channel) + x * y // 8) % self.span
        return torch.from_numpy(np.array(self.floors)[channel] + ramps).float()[None] / 255


def telling_pattern(logits_of: Callable[[Tensor], Tensor], spec: NetworkSpec, tolerance: float) -> Pattern:
    """Its logits differ from an unset input's, and if they can, from those of swapped colours."""
    rng, shape = np.random.default_rng(0), (1, spec.channels, *spec.image_size)
    # Zeros are black in a float input, and grey in an int8 one.
    unset = logits_of(torch.cat([torch.full(shape, level / 255) for level in (0, 128)]))
    best: tuple[tuple[float, float], Pattern] | None = None
    for _ in range(CANDIDATES):
        span = int(rng.integers(32, 200))
        pattern = Pattern(
            rng.integers(0, 257 - span, spec.channels).tolist(), span, *rng.integers(1, 40, 2).tolist()
        )
        logits = logits_of(image := pattern.image(spec))
        from_unset = (logits - unset).abs().amax(1).min().item() / tolerance
        from_swapped = (logits - logits_of(image.flip(1))).abs().max().item() / tolerance
        margins = (
            min(from_unset, SAFE_MARGIN),
            min(from_swapped if spec.channels > 1 else np.inf, SAFE_MARGIN),
        )
        if not best or margins > best[0]:
            best = margins, pattern
        if min(margins) == SAFE_MARGIN:
            break
    assert best
    if best[0][0] <= 1:
        logger.warning(
            "This model's output hardly depends on its input, so the header's self-test shows little."
        )
    return best[1]
