"""How a network is trained."""

import math
from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from lonas.errors import unknown

RECIPES: dict[str, dict[str, Any]] = {
    "standard": {"cutout": True},
    "strong": {
        "trivial_augment": True,
        "mix": True,
        "averaging": True,
        "batch_size": 256,
        "learning_rate": 0.2,
    },
    "quick": {"learning_rate": 0.2, "warmup": 0.15, "small_images": 0.6},
}
QUICK_SHARE_OF_EPOCHS = 0.1
FEWEST_QUICK_EPOCHS = 20
FEWEST_STEPS_PER_EPOCH = 16
SMALLEST_BATCH = 8


class Recipe(BaseModel):
    """Nesterov SGD with a linear warm-up and cosine decay. Crop and flip are always on."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    name: str
    epochs: int = Field(ge=1, le=100_000)
    batch_size: int = Field(128, ge=2)
    learning_rate: float = Field(0.1, gt=0, allow_inf_nan=False)
    momentum: float = 0.9
    weight_decay: float = 5e-4
    label_smoothing: float = 0.1
    warmup: float = 0.03
    """The share of the steps over which the learning rate rises."""
    cutout: bool = False
    trivial_augment: bool = False
    mix: bool = False
    averaging: bool = False
    small_images: float = 0.0
    """The share of the epochs that train on shrunken images."""

    def learning_rate_at(self, step: int, steps: int) -> float:
        rising = math.ceil(self.warmup * steps)
        if step < rising:
            return self.learning_rate * (step + 1) / rising
        return self.learning_rate * (1 + math.cos(math.pi * (step - rising) / (steps - rising))) / 2

    def image_size_at(self, epoch: int, full: tuple[int, int]) -> tuple[int, int]:
        """Half the side, then three quarters, then the whole. Tiny images have nothing to spare."""
        small_epochs = int(self.small_images * self.epochs)
        if epoch >= small_epochs or min(full) < 32:
            return full
        quarters = 2 if epoch < small_epochs // 2 else 3
        return full[0] * quarters // 4, full[1] * quarters // 4


def recipe_values(name: str, usual_epochs: int, images: int) -> dict[str, Any]:
    """A named recipe's values for a data set. A small set gets smaller batches, to have enough steps."""
    name = name.lower()
    if name not in RECIPES:
        raise unknown("recipe", name, RECIPES)
    if name == "quick":
        usual_epochs = max(FEWEST_QUICK_EPOCHS, round(QUICK_SHARE_OF_EPOCHS * usual_epochs))
    recipe = Recipe(name=name, epochs=usual_epochs, **RECIPES[name])
    batch_size = min(recipe.batch_size, max(SMALLEST_BATCH, images // FEWEST_STEPS_PER_EPOCH))
    learning_rate = recipe.learning_rate * batch_size / recipe.batch_size
    return {**dict(recipe), "batch_size": batch_size, "learning_rate": learning_rate}
