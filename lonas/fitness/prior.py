"""What a network's structure and its affordable training say of its accuracy on a small set of photos."""

import math
from functools import cache
from pathlib import Path

from pydantic import BaseModel, FiniteFloat

from lonas.errors import LonasError
from lonas.fitness.features import Features, architecture_features
from lonas.fitness.learned_fit import Input, shipped_fit
from lonas.spaces.base import Space
from lonas.spaces.layers import placed_blocks
from lonas.storage.files import Stored

SHIPPED = Path(__file__).with_suffix(".json")
# A spatial layer on a smaller map adds only so much to the effective depth as its share of these.
FEWEST_PIXELS = 36
AMPLE_WIDTH = 32
# Those of the table's sets.
FEWEST_CLASSES, MOST_CLASSES = 5, 42


class Regression(BaseModel):
    intercept: FiniteFloat
    inputs: dict[str, Input]


class Prior(Stored):
    """Its weights are on the log odds of a right answer."""

    KIND = "lonas-prior"

    spaces: dict[str, Regression]
    kernel_weight: FiniteFloat
    """Of `kernel_gain`."""

    def log_odds(self, space: str, features: Features) -> float:
        """Outside its table it follows only a network's size, and a training that is shorter."""
        if not (regression := self.spaces.get(space)):
            raise LonasError(f"ntk-prior serves the {' and '.join(self.spaces)} spaces, not {space}.")
        odds = regression.intercept
        for name, term in regression.inputs.items():
            value = features.get(name, term.high)
            is_followed = name in ("macs", "learned") or (name == "images" and value < term.low)
            odds += term.linear * (value - term.mean if is_followed else term.inside(value))
        return odds


def _log_classes(space: Space) -> float:
    return math.log(min(MOST_CLASSES, max(FEWEST_CLASSES, space.spec.num_classes)))


def kernel_gain(space: Space, ridge: float) -> float:
    """By how many nats the kernel's cross-entropy is below chance's."""
    return ridge * _log_classes(space)


def prior_features(space: Space, genome: str, images: float | None) -> Features:
    """`images` are those that its training will see. None is a long training."""
    features = architecture_features(space, genome) | space.pruning_features(genome)
    if not space.spec.donor:
        learned = shipped_fit().accuracy(features, images)
        features["learned"] = math.log(learned / (100 - learned))
    features["pixel_pitch"] = 1 / math.sqrt(math.prod(space.spec.image_size))
    convs = (each for block in placed_blocks(space.layers(genome), space.spec) for each in block.branch)
    shares = [min(1, each.source.pixels / FEWEST_PIXELS) for each in convs if each.conv.kernel > 1]
    features["effective_depth"] = math.log(sum(shares) or 1)
    # More classes need wider layers, and more steps.
    width = features.get("kept_width", min(0, features["narrowest_width"] - math.log(AMPLE_WIDTH)))
    features["width_by_classes"] = width * (_log_classes(space) - 1)
    features["classes_per_image"] = 100 * space.spec.num_classes / (images or math.inf)
    return features | ({"images": math.log(images)} if images else {})


@cache
def shipped_prior() -> Prior:
    return Prior.read(SHIPPED)
