"""Temperature scaling: label smoothing leaves probabilities too flat, and overfitting too sharp."""

import math

import torch
from scipy.optimize import minimize_scalar
from torch import Tensor
from torch.nn import functional

from lonas.data.dataset import ImageData, Split
from lonas.settings.recipe import BY_MUON, Recipe
from lonas.training.held_out import held_out_of

# Where no images are held out, as on benchmarks, some wait until so much of the schedule has gone. They
# calibrate, and then train too. The temperature of a short training would be far from the final one.
WAITING_SHARE, MOST_WAITING, JOINS_AFTER = 0.05, 250, 0.85
# One image of each class waits at the least, and more than this share would cost accuracy.
LARGEST_WAITING_SHARE = 0.1
# A few dozen images would overfit the temperature, so it has a log-normal prior.
USUAL_TEMPERATURE, LOG_SPREAD = 0.7, 0.3


def joining_epoch(recipe: Recipe) -> int:
    return math.ceil(JOINS_AFTER * recipe.epochs)


def kept_and_waiting(data: ImageData, recipe: Recipe) -> tuple[Split, Split] | None:
    """The SGD recipes follow their papers, and train on every image throughout."""
    if data.validation or recipe.name not in BY_MUON or joining_epoch(recipe) == recipe.epochs:
        return None
    # Against its own guesses, a teacher's student would look better calibrated than it is.
    labelled = data.train if data.train.guessed is None else data.train.subset(~data.train.guessed)
    waiting = held_out_of(labelled, min(WAITING_SHARE, MOST_WAITING / len(labelled)), data.already_seen)
    if not 0 < len(waiting) <= LARGEST_WAITING_SHARE * len(labelled):
        return None
    return data.train.subset(~torch.isin(data.train.rows, waiting.rows)), waiting


def fitted_temperature(logits: Tensor, labels: Tensor) -> float:
    """The logits may have several views of each image, which together count as one."""
    views = logits.double().reshape(-1, *logits.shape[-2:])

    def negative_log_posterior(logarithm: float) -> float:
        losses = [
            functional.cross_entropy(each / math.exp(logarithm), labels, reduction="sum") for each in views
        ]
        loss = torch.stack(losses).mean().item()
        return loss + ((logarithm - math.log(USUAL_TEMPERATURE)) / LOG_SPREAD) ** 2 / 2

    found = minimize_scalar(negative_log_posterior, bounds=(-3, 3), method="bounded")
    return float(f"{math.exp(found.x):.3g}")
