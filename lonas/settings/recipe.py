"""How a network is trained."""

import math
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, field_validator

from lonas.errors import unknown
from lonas.schedules import cosine_decay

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
    "fast": {
        "learning_rate": 0.4,
        "warmup": 0.05,
        "small_images": 0.75,
        "muon_rate": 3.0,
        "muon_momentum": 0.7,
        "norm_boost": 5.0,
        "linear_decay": True,
        "shift": 1 / 16,
        "light_crops": True,
    },
}
RECIPES["long"] = RECIPES["fast"] | {"trivial_augment": True}
RECIPES["photos"] = RECIPES["fast"] | {"zoom": 0.55}
AUTO, INHERITED = "auto", "inherited"
RECIPES[INHERITED] = RECIPES["photos"] | {"small_images": 0.0, "learning_rate": 0.12, "muon_rate": 2.1}
BY_MUON = (AUTO, "fast", "long", "photos", INHERITED)
# `fast` overfits on longer schedules, unless the images are too small to augment.
FEWEST_LONG_EPOCHS, SMALLEST_LONG_SIDE = 60, 32
# A smaller network cannot fit its images, and TrivialAugment only holds it back.
FEWEST_LONG_PARAMS_PER_IMAGE = 2
# Zooming needs images with this many times the side that the network takes.
FEWEST_ZOOMED_EPOCHS, SPARE_DETAIL = 30, 1.4
# On a shorter schedule, TrivialAugment on top of the zoom loses accuracy.
FEWEST_AUGMENTED_EPOCHS = {"photos": 80, INHERITED: 30}
# Where colour tells the classes apart, it takes longer to pay.
FEWEST_AUGMENTED_EPOCHS_BY_COLOUR = 80
QUICK_SHARE_OF_EPOCHS = 0.1
FEWEST_QUICK_EPOCHS = 20
# The default epochs of `fast` are this over the square root of the number of images: 15 for CIFAR.
FAST_EPOCHS_SCALE = 3_300
FEWEST_FAST_EPOCHS = 10
FEWEST_STEPS_PER_EPOCH, FEWEST_FAST_STEPS_PER_EPOCH = 16, 32
# Below this many steps, Muon's rate stops growing.
FEWEST_MUON_STEPS = 100
SMALLEST_BATCH = 8
# Inherited weights need few steps, and larger batches use the cores far better.
INHERITED_BATCH, FEWEST_INHERITED_STEPS_PER_EPOCH = 24, 6
FINE_TUNING_RATE = 0.25
# A larger part of a donor has lost less by the carving, and has more to lose by high rates.
# With TrivialAugment it has less to lose, and low rates would leave it short on images unlike the donor's.
MOST_PARAMS_AT_FULL_RATE, MOST_AUGMENTED_PARAMS_AT_FULL_RATE = 150_000, 600_000
# One that is nearly the whole has less to learn from it than from the epochs that this would cost.
MOST_IMITATING_PARAMS = 600_000


class TrainingSettings(BaseModel):
    """What a user may say about training. None leaves it to the recipe."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    recipe: str = AUTO
    epochs: int | None = Field(None, ge=1, le=100_000)
    train_batch_size: int | None = Field(None, ge=2)
    learning_rate: float | None = Field(None, gt=0, allow_inf_nan=False)
    weight_decay: float | None = Field(None, ge=0, le=1)
    balance: bool = False
    validation: float | None = Field(None, ge=0, lt=1)
    compile: bool | None = None

    @field_validator("recipe")
    @classmethod
    def _known_recipe(cls, name: str) -> str:
        if name.strip().lower() not in (AUTO, *RECIPES):
            raise unknown("recipe", name, (AUTO, *RECIPES))
        return name.strip().lower()

    @field_validator("validation", mode="before")
    @classmethod
    def _share_or_percentage(cls, share: Any) -> Any:
        is_percentage = isinstance(share, str) and share.strip().endswith("%")
        return float(share.strip()[:-1]) / 100 if is_percentage else share


class Recipe(BaseModel):
    """Every value of a training. A new field also needs its place in `job._IMPLIED`."""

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
    balance: bool = False
    muon_rate: float = 0.0
    """Muon's peak rate times the square root of the number of steps. At zero, SGD trains everything."""
    muon_momentum: float = 0.9
    norm_boost: float = 1.0
    """BN's learning rate, as a multiple of the others'."""
    linear_decay: bool = False
    shift: float = 1 / 8
    """The largest shift of a crop, as a share of the side."""
    light_crops: bool = False
    """Crops reflect the border, and each image is mirrored in every other epoch, not at random."""
    zoom: float = 0.0
    """If not zero, each image is a box of the whole, with sides of at least this share."""
    imitates_donor: bool = False
    """Beside the labels, it learns the whole donor's features of each augmented image."""

    def learning_rate_at(self, step: int, steps: int) -> float:
        rising = math.ceil(self.warmup * steps)
        if step < rising:
            return self.learning_rate * (step + 1) / rising
        if self.linear_decay:
            return self.learning_rate * (steps - step) / (steps - rising)
        return self.learning_rate * cosine_decay(step - rising, steps - rising)

    def muon_rate_at(self, step: int, steps: int) -> float:
        # Its steps are a random walk on a sphere, so this keeps their reach the same on every schedule.
        peak = self.muon_rate / math.sqrt(max(steps, FEWEST_MUON_STEPS))
        return peak * self.learning_rate_at(step, steps) / self.learning_rate

    def image_size_at(self, epoch: int, full: tuple[int, int]) -> tuple[int, int]:
        """Half the side, then three quarters, then the whole. Tiny images have nothing to spare."""
        small_epochs = int(self.small_images * self.epochs)
        if epoch >= small_epochs or min(full) < 32:
            return full
        quarters = 2 if epoch < small_epochs // 2 else 3
        return full[0] * quarters // 4, full[1] * quarters // 4


def can_zoom(size: tuple[int, int], native: tuple[int, int]) -> bool:
    is_detailed = all(own >= SPARE_DETAIL * side for own, side in zip(native, size, strict=True))
    return is_detailed and min(size) >= SMALLEST_LONG_SIDE


def automatic_recipe(
    epochs: float, size: tuple[int, int], native: tuple[int, int], params_per_image: float
) -> str:
    if epochs >= FEWEST_ZOOMED_EPOCHS and can_zoom(size, native):
        return "photos"
    overfits = epochs >= FEWEST_LONG_EPOCHS and params_per_image >= FEWEST_LONG_PARAMS_PER_IMAGE
    return "long" if overfits and min(size) >= SMALLEST_LONG_SIDE else "fast"


def recipe_for(settings: TrainingSettings, usual_epochs: int, images: int) -> Recipe:
    """Any recipe but `auto`, for a data set and the user's changes. A small set gets smaller batches."""
    name = settings.recipe
    recipe = Recipe(
        name=name, epochs=settings.epochs or _default_epochs(name, usual_epochs, images), **RECIPES[name]
    )
    fewest_steps = FEWEST_FAST_STEPS_PER_EPOCH if name in BY_MUON else FEWEST_STEPS_PER_EPOCH
    batch_size = min(recipe.batch_size, max(SMALLEST_BATCH, images // fewest_steps))
    if name == INHERITED:
        batch_size = max(batch_size, min(INHERITED_BATCH, images // FEWEST_INHERITED_STEPS_PER_EPOCH))
    usual_rate = recipe.learning_rate * batch_size / recipe.batch_size
    rate = settings.learning_rate or usual_rate
    changes = {
        "batch_size": settings.train_batch_size or batch_size,
        "learning_rate": rate,
        "muon_rate": recipe.muon_rate * (rate / usual_rate),
        "weight_decay": recipe.weight_decay if settings.weight_decay is None else settings.weight_decay,
        "balance": settings.balance,
    }
    if name in FEWEST_AUGMENTED_EPOCHS:
        changes["trivial_augment"] = recipe.epochs >= FEWEST_AUGMENTED_EPOCHS[name]
    return recipe.model_copy(update=changes)


def for_fine_tuning(recipe: Recipe, carved_params: int = 0) -> Recipe:
    most = MOST_AUGMENTED_PARAMS_AT_FULL_RATE if recipe.trivial_augment else MOST_PARAMS_AT_FULL_RATE
    share = FINE_TUNING_RATE / max(1, carved_params / most)
    rates = {name: getattr(recipe, name) * share for name in ("learning_rate", "muon_rate")}
    return recipe.model_copy(update=rates)


def _default_epochs(name: str, usual: int, images: int) -> int:
    if name == "quick":
        return max(FEWEST_QUICK_EPOCHS, round(QUICK_SHARE_OF_EPOCHS * usual))
    if name == "fast":
        return min(usual, max(FEWEST_FAST_EPOCHS, round(FAST_EPOCHS_SCALE / math.sqrt(images))))
    return usual
