"""How far an accuracy on a few images may lie from that in the field. All figures are in percent."""

import math
from statistics import NormalDist

Interval = tuple[float, float]
_Z = NormalDist().inv_cdf(0.975)


def standard_error(accuracy: float, images: int) -> float:
    return math.sqrt(accuracy * (100 - accuracy) / images)


def interval_of(accuracy: float, images: float) -> Interval:
    """Wilson's 95% interval, which stays wide at 100% of a few images. SciPy's takes only whole counts."""
    share, pull = min(1, accuracy / 100), _Z**2 / images
    centre, spread = share + pull / 2, math.sqrt(pull * share * (1 - share) + pull**2 / 4)
    return max(0.0, 100 * (centre - spread) / (1 + pull)), min(100.0, 100 * (centre + spread) / (1 + pull))


def span(interval: Interval) -> str:
    return "{:.1f} to {:.1f}".format(*interval)


def accuracy_in_words(
    accuracy: float, images: int | None, interval: Interval | None, kind: str = "test"
) -> str:
    """Older files do not always record the images."""
    if not images:
        return f"{accuracy:.2f}%"
    interval = interval or interval_of(accuracy, images)
    return f"{accuracy:.2f}% on {images:,} {kind} image{'s' * (images > 1)} (95% interval: {span(interval)})"
