"""An earlier model (--init), as the first weights of a training on new images or classes."""

import hashlib
import logging
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor, nn

from lonas.data.augment.transforms import normalise
from lonas.data.dedup.seen_images import SeenImages
from lonas.errors import LonasError
from lonas.model.file import read_model
from lonas.network.hub import CannotLoad
from lonas.network.origin import Origin
from lonas.network.regression import ridge_head
from lonas.network.weights import Examples, WeightSource
from lonas.runs.model_card import ModelCard
from lonas.spaces.registry import space_of
from lonas.spaces.spec import OF_A_BOARD, NetworkSpec

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class InitialModel(WeightSource):
    card: ModelCard
    weights: dict[str, Tensor]
    seen_images: SeenImages
    origin: Origin

    @classmethod
    def read(cls, model: str | Path) -> Self:
        classifier, card = read_model(model)
        weights = classifier.network.state_dict()
        digest = hashlib.sha256(b"".join(each.numpy().tobytes() for each in weights.values()))
        origin = Origin(kind="model", digest=digest.hexdigest()[:16], name=card.genome, before=card.origin)
        return cls(card, weights, classifier.seen_images, origin)

    def adapted(self, spec: NetworkSpec) -> NetworkSpec:
        """Its own network, for the new images and classes."""
        if spec.channels != self.card.network.channels:
            raise LonasError(
                f"These images have {spec.channels} channels, and --init's had {self.card.network.channels}. "
                f"Add --channels {self.card.network.channels}."
            )
        names = ("image_size", "num_classes", *OF_A_BOARD)
        return replace(self.card.network, **{name: getattr(spec, name) for name in names})

    @cached_property
    def _from_the_donor(self) -> WeightSource | None:
        try:
            return space_of(self.card.genome, self.card.network).weights(self.card.genome)
        except LonasError as error:
            cause = error.cause if isinstance(error, CannotLoad) else str(error)
            logger.warning("%s So the model trains on without its donor as a teacher.", cause)
            return None

    def donor_network(self) -> nn.Module | None:
        return self._from_the_donor.donor_network() if self._from_the_donor else None

    @torch.no_grad()
    def fill(self, network: nn.Module, seed: int, examples: Examples) -> None:
        """A class keeps its row of the last linear layer by its name. New classes keep their fresh rows."""
        super().fill(network, seed, examples)
        classes = examples.classes
        head = [name for name, layer in network.named_modules() if isinstance(layer, nn.Linear)][-1:]
        earlier = {name: row for row, name in enumerate(self.card.classes)}
        now, before = (
            [row for row, name in enumerate(classes) if name in earlier],
            [earlier[name] for name in classes if name in earlier],
        )
        tensors = network.state_dict()
        for name, tensor in tensors.items():
            saved = self.weights.get(name) if tensors.keys() == self.weights.keys() else None
            if saved is not None and name.rpartition(".")[0] in head:
                tensor[now] = saved[before].to(tensor.device)
            elif saved is not None and saved.shape == tensor.shape:
                tensor.copy_(saved)
            else:
                size = "x".join(map(str, self.card.network.image_size))
                raise LonasError(
                    f"At this image size, --init's network has other layers. Use --image-size {size}."
                )
        if self.origin.is_pretrained:
            self._as_if_pruned_afresh(network, examples)

    def _as_if_pruned_afresh(self, network: Any, examples: Examples) -> None:
        """Undo the scales that were evened out for int8, and solve for a head that has new classes."""
        network.level_scales()
        if set(examples.classes) - set(self.card.classes):
            images = normalise(torch.tensor(examples.pixels), examples.mean, examples.std)
            # The new classes move BN's statistics, and the training will use the batches' own.
            batches = images.tensor_split(max(1, len(images) // 32))
            features = torch.cat([network.train().last_map(each).mean((2, 3)) for each in batches])
            weight, bias = ridge_head(features, torch.tensor(examples.labels), len(examples.classes))
            network.head.weight.copy_(weight), network.head.bias.copy_(bias)
