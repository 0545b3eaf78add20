"""What a model file says of itself. No torch."""

from typing import Self

from pydantic import Field, model_validator

from lonas.data.older import reading_by
from lonas.data.reading import Aspects, PixelRange, Reading, StoredRules
from lonas.network.origin import Origin
from lonas.runs.thresholds import Thresholds, require_a_class
from lonas.spaces.spec import NetworkSpec
from lonas.storage.files import Stored

MODEL_FILE = "model.safetensors"


class ModelCard(Stored):
    KIND = "lonas-model"
    IF_DAMAGED = "Restore a copy, or delete it and retrain."

    genome: str
    network: NetworkSpec
    classes: list[str]
    mean: list[float]
    std: list[float]
    dataset: str
    """With the next three, where `evaluate` finds the test images by default."""
    data_dir: str | None
    skip_damaged: bool
    data_fingerprint: str
    data_rules: StoredRules = 1
    pixel_range: PixelRange | None = None
    aspects: Aspects | None = None
    label_column: str | None = None
    name_pattern: str | None = None
    keep_all_classes: bool = False
    near_copies: bool = True
    group_column: str | None = None
    origin: Origin | None = None
    """Of its first weights. Files from before 0.3 do not say."""
    augmentations: list[str] = Field(default_factory=list)
    thresholds: Thresholds = Thresholds()
    held_out: list[str] = Field(default_factory=list)
    """A hash of each image that set the thresholds, by which an export finds them again to set its own."""

    @model_validator(mode="after")
    def _is_sound(self) -> Self:
        if self.pixel_range and not self.pixel_range[0] < self.pixel_range[1]:
            raise ValueError("the pixel range is empty")
        require_a_class(self.thresholds, self.classes)
        return self

    @property
    def reading(self) -> Reading:
        """Prepares an image as training did."""
        return reading_by(
            self.data_rules,
            channels=self.network.channels,
            pixel_range=self.pixel_range,
            is_settled=True,
            aspects=self.aspects,
        )
