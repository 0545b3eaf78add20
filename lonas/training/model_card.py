"""What a model file says of itself. No torch."""

from lonas.files import Stored
from lonas.spaces.spec import NetworkSpec

MODEL_FILE = "model.safetensors"


class ModelCard(Stored):
    KIND = "lonas-model"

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
