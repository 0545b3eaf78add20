"""Pre-training an encoder. Its file is also its checkpoint, rewritten after every epoch."""

import logging
import math
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import Any, Literal

import torch
from pydantic import BaseModel, ConfigDict, Field
from torch import Tensor

from lonas.errors import LonasError, unknown
from lonas.predictor.gin import WEIGHT_DECAY, seeded
from lonas.predictor.pretext import CentralContrast, Regression, Unlabelled
from lonas.quantities.schedules import cosine_decay
from lonas.runtime.progress import report_progress
from lonas.runtime.seeds import derive_seed
from lonas.spaces.encoding import Family
from lonas.storage.files import Stored, sole_writer
from lonas.storage.tensor_files import read_tensors, with_prefix, without_prefix, write_tensors

logger = logging.getLogger(__name__)

CELLS_PER_EPOCH = 20_000
_DEFAULTS: dict[str, dict[str, Any]] = {
    "ss-rl": {"epochs": 300, "batch_size": 128, "learning_rate": 1e-3},
    "ss-ccl": {"epochs": 300, "batch_size": 10_000, "anchors": 1_000, "learning_rate": 5e-3},
}
_PAPER: dict[tuple[str, str], dict[str, Any]] = {
    ("ss-rl", "nasbench101"): {"batch_size": 64, "learning_rate": 5e-4},
    ("ss-rl", "nasbench201"): {"batch_size": 64, "learning_rate": 1e-4, "epochs": 1_000},
    ("ss-ccl", "nasbench101"): {"batch_size": 140_000, "anchors": 140_000},
}


class Schedule(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    method: Literal["ss-rl", "ss-ccl"]
    epochs: int = Field(ge=1, le=100_000)
    cells_per_epoch: int = Field(ge=2)
    batch_size: int = Field(ge=2)
    anchors: int = Field(1, ge=1)
    learning_rate: float = Field(gt=0, allow_inf_nan=False)
    seed: int = 0


def schedule_values(method: str, family: Family, cells: int, preset: str | None = None) -> dict[str, Any]:
    method = method.lower().replace("_", "-")
    if method not in _DEFAULTS:
        raise unknown("method", method, _DEFAULTS)
    if cells < 3:
        raise LonasError("Pre-training needs at least three different architectures.")
    values = {"method": method, "cells_per_epoch": min(cells, CELLS_PER_EPOCH), **_DEFAULTS[method]}
    if preset is None:
        return values
    if preset.lower() != "paper":
        raise unknown("preset", preset, ["paper"])
    per_epoch = round(0.9 * cells) if method == "ss-rl" else cells
    return values | {"cells_per_epoch": per_epoch} | _PAPER.get((method, family.name), {})


class EncoderFile(Stored):
    KIND = "lonas-encoder"

    space: str
    schedule: Schedule
    cells: int
    fingerprint: int
    losses: list[float] = Field(default_factory=list)

    @property
    def finished(self) -> bool:
        return len(self.losses) >= self.schedule.epochs


def read_encoder(path: Path, family: Family) -> dict[str, Tensor]:
    header, tensors = read_tensors(path, EncoderFile)
    if header.space != family.name:
        raise LonasError(
            f"{path} was pre-trained on {header.space}, and these architectures are {family.name}."
        )
    if not header.finished:
        raise LonasError(f"The pre-training of {path} is not finished. Run the same pretrain command again.")
    return without_prefix("encoder", tensors)


def pretrain(family: Family, archs: Sequence[str], schedule: Schedule, path: Path) -> EncoderFile:
    header = EncoderFile(
        space=family.name, schedule=schedule, cells=len(archs), fingerprint=derive_seed(*archs)
    )
    with sole_writer(path, is_file=True):
        saved: dict[str, Tensor] = {}
        if path.exists():
            earlier, saved = read_tensors(path, EncoderFile)
            if earlier.model_copy(update={"losses": []}) != header:
                raise LonasError(f"{path} is from other settings or architectures. Choose another --out.")
            header = earlier
            logger.info("%d of %d epochs are done already.", len(header.losses), schedule.epochs)
        if not header.finished:
            _train(Unlabelled(family, archs), header, saved, path)
    return header


def _train(cells: Unlabelled, header: EncoderFile, saved: dict[str, Tensor], path: Path) -> None:
    schedule, types = header.schedule, cells.features.shape[2]
    task = seeded(
        lambda: Regression(types) if schedule.method == "ss-rl" else CentralContrast(types, schedule.anchors),
        derive_seed("pretext", schedule.seed),
    )
    optimiser = torch.optim.Adam(task.parameters(), weight_decay=WEIGHT_DECAY, fused=True)
    if saved:
        task.load_state_dict(without_prefix("task", saved))
        for name, parameter in task.named_parameters():
            optimiser.state[parameter] = without_prefix(f"adam/{name}", saved)
    for epoch in range(len(header.losses), schedule.epochs):
        generator = torch.Generator().manual_seed(derive_seed("pretraining", schedule.seed, epoch))
        optimiser.param_groups[0]["lr"] = schedule.learning_rate * cosine_decay(epoch, schedule.epochs)
        order = torch.randperm(header.cells, generator=generator)[: schedule.cells_per_epoch]
        losses = []
        # Batches of equal size, so that none is too small to have neighbours.
        for batch in order.tensor_split(
            max(1, min(len(order) // 2, round(len(order) / schedule.batch_size)))
        ):
            optimiser.zero_grad()
            losses.append(task.backward(cells, batch, generator))
            optimiser.step()
        if not math.isfinite(fmean(losses)):
            raise LonasError(f"Pre-training diverged in epoch {epoch + 1}. Try a lower --learning-rate.")
        header.losses.append(fmean(losses))
        tensors = with_prefix("encoder", task.encoder.state_dict())
        if not header.finished:
            tensors = with_prefix("task", task.state_dict())
            for name, parameter in task.named_parameters():
                tensors |= with_prefix(f"adam/{name}", optimiser.state[parameter])
        write_tensors(path, header, tensors)
        report_progress("Pre-train", epoch + 1, schedule.epochs, f"loss {header.losses[-1]:.4g}")
