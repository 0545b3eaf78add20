"""Temperature scaling: label smoothing leaves probabilities too flat, and overfitting too sharp."""

import math
from contextlib import suppress

import torch
from scipy.optimize import minimize_scalar
from torch import Tensor
from torch.nn import functional

from lonas.data.dataset import ImageData, Split
from lonas.data.splits import hold_out, hold_out_groups
from lonas.errors import LonasError
from lonas.settings.recipe import BY_MUON, Recipe

# Without validation images, some training images wait until so much of the schedule has gone. They calibrate,
# and then train too. The temperature of a short training on its own would be far from the final one.
WAITING_SHARE, MOST_WAITING, JOINS_AFTER = 0.05, 250, 0.85
# One image of each class waits at the least, and more than this share would cost accuracy.
LARGEST_WAITING_SHARE = 0.1
# A few dozen images would overfit the temperature, so it has a log-normal prior.
USUAL_TEMPERATURE, LOG_SPREAD = 0.75, 0.3


def joining_epoch(recipe: Recipe) -> int:
    return math.ceil(JOINS_AFTER * recipe.epochs)


def kept_and_waiting(data: ImageData, recipe: Recipe) -> tuple[Split, Split] | None:
    """The SGD recipes follow their papers, and train on every image throughout."""
    if data.validation or recipe.name not in BY_MUON or joining_epoch(recipe) == recipe.epochs:
        return None
    # Against its own guesses, a teacher's student would look better calibrated than it is.
    labelled = data.train if data.train.guessed is None else data.train.subset(~data.train.guessed)
    share = min(WAITING_SHARE, MOST_WAITING / len(labelled))
    with suppress(LonasError):
        _, waiting = (
            hold_out(labelled, share, "calibration")
            if labelled.groups is None
            else hold_out_groups(labelled, share, "calibration", data.already_seen)
        )
        if len(waiting) <= LARGEST_WAITING_SHARE * len(labelled):
            return data.train.subset(~torch.isin(data.train.rows, waiting.rows)), waiting
    return None


def fitted_temperature(logits: Tensor, labels: Tensor) -> float:
    def negative_log_posterior(logarithm: float) -> float:
        loss = functional.cross_entropy(logits.double() / math.exp(logarithm), labels, reduction="sum").item()
        return loss + ((logarithm - math.log(USUAL_TEMPERATURE)) / LOG_SPREAD) ** 2 / 2

    found = minimize_scalar(negative_log_posterior, bounds=(-3, 3), method="bounded")
    return float(f"{math.exp(found.x):.3g}")
