"""The saved model: one file with all that is needed to use it."""

from pathlib import Path

import torch
from torch import Tensor, nn

from lonas.boards.targets import ANY
from lonas.data.dedup.seen_images import SeenImages
from lonas.errors import LonasError
from lonas.runs.model_card import MODEL_FILE, ModelCard
from lonas.runs.thresholds import Thresholds
from lonas.spaces.build import network_of
from lonas.storage.tensor_files import read_tensors, with_prefix, without_prefix, write_tensors

SEEN_IMAGES = "trained-on"


class Classifier(nn.Module):
    """Normalisation, then the network: from images with values in 0 to 1, to logits."""

    mean: Tensor
    std: Tensor
    pixel_range: tuple[float, float] | None = None
    seen_images = SeenImages()
    thresholds = Thresholds()
    target = ANY
    """The board whose kernels its TFLite file must suit."""

    def __init__(
        self,
        network: nn.Module,
        classes: list[str],
        image_size: tuple[int, int],
        mean: list[float],
        std: list[float],
    ) -> None:
        super().__init__()
        self.network = network
        self.classes, self.image_size = classes, image_size
        self.register_buffer("mean", torch.tensor(mean)[:, None, None], persistent=False)
        self.register_buffer("std", torch.tensor(std)[:, None, None], persistent=False)

    def forward(self, images: Tensor) -> Tensor:
        return self.network((images - self.mean) / self.std)


def save_model(path: Path, network: nn.Module, card: ModelCard, seen_images: SeenImages) -> None:
    hashes = {
        name: torch.frombuffer(bytearray(each), dtype=torch.uint8)
        for name, each in seen_images.packed().items()
    }
    write_tensors(path, card, network.state_dict() | with_prefix(SEEN_IMAGES, hashes))


def read_model(path: str | Path) -> tuple[Classifier, ModelCard]:
    """Read a model file, or the one in a folder."""
    path = Path(path)
    if path.is_dir() and not (path := path / MODEL_FILE).exists():
        raise LonasError(f"{path.parent} has no {MODEL_FILE}. Make one with: lonas retrain")
    card, weights = read_tensors(path, ModelCard)
    if len(card.classes) != card.network.num_classes or {len(card.mean), len(card.std)} != {
        card.network.channels
    }:
        raise LonasError(f"{path} is damaged: its classes or normalisation do not fit its network.")
    network = network_of(card.genome, card.network)
    hashes = {
        name: weights.pop(f"{SEEN_IMAGES}/{name}").numpy().tobytes()
        for name in without_prefix(SEEN_IMAGES, weights)
    }
    try:
        network.load_state_dict(weights)
    except RuntimeError:
        raise LonasError(f"{path} is damaged: its weights do not fit its genome.") from None
    classifier = Classifier(network, card.classes, card.network.image_size, card.mean, card.std)
    classifier.pixel_range, classifier.seen_images = card.pixel_range, SeenImages.unpacked(hashes, path)
    classifier.target, classifier.thresholds = card.network.target, card.thresholds
    return classifier.eval(), card


def load_model(path: str | Path) -> nn.Module:
    """Load a saved model on the CPU, in evaluation mode.

    It takes float images (batch, channels, height, width) with values in 0 to 1, normalises them itself,
    and returns logits. `classes` names the logits, and `image_size` is the (height, width) it was trained on.
    If those images had more than eight bits, `pixel_range` has the values that stand for 0 and 1.
    `thresholds.known`, if it is not None, is the least `logits.logsumexp(1)` of an image of its classes.
    """
    return read_model(path)[0]
