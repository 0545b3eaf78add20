"""A predictor of scores: an encoder and one linear layer, trained on the few labelled architectures."""

import math
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor, nn
from torch.nn import functional

from lonas.errors import LonasError
from lonas.evolution.ranking import average_ranks
from lonas.predictor.families import family_named
from lonas.predictor.gin import WEIGHT_DECAY, WIDTH, Encoder, seeded
from lonas.quantities.schedules import cosine_decay
from lonas.runtime.hardware import using_threads
from lonas.runtime.seeds import derive_seed
from lonas.spaces.encoding import Family
from lonas.storage.files import Stored
from lonas.storage.tensor_files import read_tensors, write_tensors

EPOCHS = 40
LEARNING_RATE = 5e-3
BATCH_SIZE = 16
MOST_BATCHES = 64
PREDICTED_AT_ONCE = 4096


class Predictor(nn.Module):
    head_inputs = WIDTH

    def __init__(self, family: Family, node_features: int) -> None:
        super().__init__()
        self.family = family
        self.encoder = Encoder(node_features)
        self.head = nn.Linear(self.head_inputs, 1)

    def inputs(self, archs: Sequence[str]) -> list[Tensor]:
        return list(map(torch.from_numpy, self.family.graphs(archs)))

    def forward(self, *inputs: Tensor) -> Tensor:
        return self.head(self.encoder(*inputs)).flatten()

    @torch.no_grad()
    def predict(self, archs: Sequence[str]) -> list[float]:
        """Return standardised ranks: 0 is the middle of the labelled ones, and about 1.7 their best."""
        chunks = (
            archs[start : start + PREDICTED_AT_ONCE] for start in range(0, len(archs), PREDICTED_AT_ONCE)
        )
        with using_threads(1):
            return [value for chunk in chunks for value in self.eval()(*self.inputs(chunk)).tolist()]


def standardised_ranks(scores: ArrayLike) -> NDArray[np.float64]:
    """Ranks, because a few broken networks would dominate a squared error on the scores."""
    ranks = average_ranks(scores)
    return (ranks - ranks.mean()) / (ranks.std() or 1)


def _load(module: nn.Module, weights: Mapping[str, Tensor]) -> None:
    try:
        module.load_state_dict(weights)
    except RuntimeError:
        raise LonasError("The encoder or predictor file is damaged: its weights do not fit.") from None


def fit(
    family: Family,
    labelled: Mapping[str, float],
    seed: int = 0,
    encoder: Mapping[str, Tensor] | None = None,
    *,
    epochs: int = EPOCHS,
    learning_rate: float = LEARNING_RATE,
    model: Callable[[Family, int], Predictor] = Predictor,
) -> Predictor:
    """Fine-tune from a pre-trained encoder's weights, or without one from random weights."""
    archs = list(labelled)
    if len(archs) < 2:
        raise LonasError("Fitting needs at least two different architectures with scores.")
    types = family.graphs(archs[:1]).features.shape[2]
    predictor = seeded(lambda: model(family, types), derive_seed("predictor", seed))
    if encoder is not None:
        _load(predictor.encoder, encoder)
    inputs = predictor.inputs(archs)
    targets = torch.from_numpy(standardised_ranks(list(labelled.values()))).float()
    optimiser = torch.optim.Adam(predictor.parameters(), weight_decay=WEIGHT_DECAY, fused=True)
    generator = torch.Generator().manual_seed(derive_seed("fit", seed))
    # One thread is as fast at this size, and gives the same predictor however many cores there are.
    with using_threads(1), torch.enable_grad():
        for epoch in range(epochs):
            optimiser.param_groups[0]["lr"] = learning_rate * cosine_decay(epoch, epochs)
            order = torch.randperm(len(archs), generator=generator)
            for batch in order.tensor_split(min(MOST_BATCHES, math.ceil(len(archs) / BATCH_SIZE))):
                optimiser.zero_grad()
                functional.mse_loss(predictor(*(each[batch] for each in inputs)), targets[batch]).backward()
                optimiser.step()
    return predictor.eval()


class PredictorFile(Stored):
    KIND = "lonas-predictor"

    space: str
    score: str
    labels: int


def save_predictor(path: Path, predictor: Predictor, score: str, labels: int) -> None:
    if path.exists():
        read_tensors(path, PredictorFile)  # Replace a predictor, but never a table or an encoder.
    header = PredictorFile(space=predictor.family.name, score=score, labels=labels)
    write_tensors(path, header, predictor.state_dict())


def read_predictor(path: Path) -> Predictor:
    header, weights = read_tensors(path, PredictorFile)
    first = weights.get("encoder.layers.0.0.weight")
    if first is None:
        raise LonasError(f"{path} is damaged: it has no encoder.")
    predictor = seeded(lambda: Predictor(family_named(header.space), first.shape[-1]), 0)
    _load(predictor, weights)
    return predictor.eval()
