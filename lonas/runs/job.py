"""What identifies a training, and the header of its saved state. No torch."""

import hashlib
from typing import Any

from pydantic import BaseModel, Field

from lonas.data.reading import StoredRules
from lonas.runs.summary import Epoch
from lonas.settings.recipe import Recipe
from lonas.spaces.spec import OF_A_BOARD, NetworkSpec
from lonas.storage.files import Stored

OF_A_RUNG = "-race"
STATE_FILES = "training-*.safetensors"
# The values that an identity leaves out. Stored identities depend on them, so they never follow a default.
# A new field is listed with the value under which training goes as it did without the field.
_IMPLIED: dict[str, Any] = {
    "validation": None,
    "init": None,
    "teacher": None,
    "keeps_donor": False,
    "negatives": None,
    "recall": None,
    "network": {
        "channels": 3,
        "image_size": (32, 32),
        "num_classes": 10,
        "downsample": "stride",
        "like_tflite": False,
        "centred": True,
    },
    "recipe": {
        "batch_size": 128,
        "learning_rate": 0.1,
        "momentum": 0.9,
        "weight_decay": 5e-4,
        "label_smoothing": 0.1,
        "warmup": 0.03,
        "cutout": False,
        "trivial_augment": False,
        "mix": False,
        "averaging": False,
        "small_images": 0.0,
        "balance": False,
        "muon_rate": 0.0,
        "muon_momentum": 0.9,
        "norm_boost": 1.0,
        "linear_decay": False,
        "shift": 1 / 8,
        "light_crops": False,
        "zoom": 0.0,
        "imitates_donor": False,
        "imitation_weight": 4.0,
        "trivial_without": (),
        "camera": False,
        "outliers": 0.0,
        "echo": False,
    },
}


def _left_out(values: dict[str, Any], implied: dict[str, Any]) -> dict[str, Any]:
    return {
        name: _left_out(values[name], value) if isinstance(value, dict) else True
        for name, value in implied.items()
        if isinstance(value, dict) or values[name] == value
    }


class TrainingJob(BaseModel):
    """All that decides the trained weights."""

    genome: str
    network: NetworkSpec
    recipe: Recipe
    seed: int
    flips: bool
    data_fingerprint: str
    validation: float | None = None
    """The share of the training images that validate, and do not train."""
    init: str | None = None
    """A digest of the model that gives the first weights."""
    teacher: str | None = None
    """A digest of the teacher and the images that it labelled."""
    keeps_donor: bool = False
    """A donor teaches beside that teacher. In release 0.3, the teacher took its place."""
    negatives: str | None = None
    """A digest of the user's images of none of the classes."""
    recall: str | None = None
    """It decides which images are held out."""

    @property
    def augmentations(self) -> list[str]:
        return ["flip"] * self.flips + self.recipe.augmentations

    @property
    def identity(self) -> str:
        left_out = _left_out(self.model_dump(), _IMPLIED)
        left_out["network"] |= dict.fromkeys((*OF_A_BOARD, "donor"), True)
        text = self.model_dump_json(exclude=left_out)
        return hashlib.sha256(text.encode()).hexdigest()[:8]

    @property
    def state_name(self) -> str:
        """Each job has its own state file, so no job overwrites another's."""
        return STATE_FILES.replace("*", self.identity)

    def as_rung(self, recipe: Recipe) -> "TrainingJob":
        return self.model_copy(
            update={"recipe": recipe, "data_fingerprint": self.data_fingerprint + OF_A_RUNG}
        )

    @property
    def is_rung(self) -> bool:
        return self.data_fingerprint.endswith(OF_A_RUNG)


class PartialEpoch(BaseModel):
    """How far the epoch after the finished ones has come."""

    steps: int = Field(ge=1)
    done: int = Field(0, ge=0)
    seconds: float = 0
    totals: tuple[float, float] = (0, 0)
    """The sums of its batches' losses and accuracies."""


class TrainingState(Stored):
    KIND = "lonas-training-state"
    IF_DAMAGED = "Delete it to start this training again."

    job: TrainingJob
    curve: list[Epoch] = Field(default_factory=list)
    partial: PartialEpoch | None = None
    data_rules: StoredRules = 1
