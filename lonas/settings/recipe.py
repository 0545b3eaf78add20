"""The training settings, and the named recipes. training/recipes.py chooses among them."""

import math
import re
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, field_validator

from lonas.data.augment.kinds import KINDS, ZOOM
from lonas.errors import unknown
from lonas.quantities.schedules import cosine_decay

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
RECIPES["photos"] = RECIPES["fast"] | {"zoom": ZOOM}
AUTO, INHERITED = "auto", "inherited"
RECIPES[INHERITED] = RECIPES["photos"] | {"small_images": 0.0, "learning_rate": 0.12, "muon_rate": 2.1}
BY_MUON = (AUTO, "fast", "long", "photos", INHERITED)
MOST_EPOCHS = 100_000
# Below this many steps, Muon's rate stops growing.
FEWEST_MUON_STEPS = 100


def parse_recall(text: str) -> tuple[str, float]:
    """Return the class's name, and its recall in percent."""
    name, _, figure = (each.strip() for each in text.rpartition("="))
    if not name or not re.fullmatch(r"[0-9]*[.,]?[0-9]+ *%?", figure):
        raise ValueError("write a class and its recall, like defect=95%")
    recall = float(figure.removesuffix("%").replace(",", "."))
    recall *= 100 if recall <= 1 and "%" not in figure else 1
    if not 0 < recall < 100:
        raise ValueError("a recall is above 0% and below 100%, which no number of images can support")
    return name, recall


class TrainingSettings(BaseModel):
    """What a user may say about training. None leaves it to the recipe."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    recipe: str = AUTO
    epochs: int | None = Field(None, ge=1, le=MOST_EPOCHS)
    train_batch_size: int | None = Field(None, ge=2)
    learning_rate: float | None = Field(None, gt=0, allow_inf_nan=False)
    weight_decay: float | None = Field(None, ge=0, le=1)
    balance: bool = False
    validation: float | None = Field(None, ge=0, lt=1)
    compile: bool | None = None
    recall: str | None = None
    """Like "defect=95%"."""

    @field_validator("recall")
    @classmethod
    def _class_and_share(cls, text: str | None) -> str | None:
        return text if text is None else "{}={:g}%".format(*parse_recall(text))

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
    epochs: int = Field(ge=1, le=MOST_EPOCHS)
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
    """The donor is a teacher, whose features of each augmented image the network learns to predict."""
    imitation_weight: float = 4.0
    """Of each feature map's loss, beside the cross-entropy's one."""
    trivial_without: tuple[str, ...] = ()
    """The kinds of TrivialAugment's operations that are left out."""
    camera: bool = False
    """The network sees a cheap camera's faults, and its teachers do not."""
    outliers: float = 0.0
    """The images of none of the classes that are added to a batch, as a share of it."""
    echo: bool = False
    """Each batch trains twice, the second time mirrored, so that the donor need see only half as many."""

    @property
    def augmentations(self) -> list[str]:
        """The kinds that it uses, besides flips, which are the job's."""
        trivial = {"zoom", "turn", "colour"} - {*self.trivial_without} if self.trivial_augment else set()
        used = trivial | {kind for kind in ("zoom", "camera") if getattr(self, kind)}
        return [kind for kind in KINDS if kind in used]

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

    def pixel_share(self, full: tuple[int, int]) -> float:
        """The mean area of its training images, as a share of the full size's."""
        areas = (math.prod(self.image_size_at(epoch, full)) for epoch in range(self.epochs))
        return sum(areas) / (self.epochs * math.prod(full))
