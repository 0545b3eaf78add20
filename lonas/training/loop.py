"""The training loop. It saves its state after every epoch, and carries on from a saved one."""

import hashlib
import logging
import math
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from pydantic import BaseModel, Field
from torch import Tensor, nn

from lonas.data.dataset import ImageData
from lonas.errors import LonasError
from lonas.files import Stored
from lonas.network.reg import RegNetwork
from lonas.network.weights import draw_weights
from lonas.outcome import Epoch
from lonas.progress import report_progress
from lonas.seeds import derive_seed
from lonas.space.genome import Genome
from lonas.space.layout import NetworkSpec
from lonas.tensor_files import read_tensors, with_prefix, write_tensors
from lonas.training.feed import batch_size_for, epoch_batches
from lonas.training.recipe import Recipe
from lonas.training.step import GradientStep, worth_compiling

logger = logging.getLogger(__name__)

AVERAGE_EVERY_STEPS = 4
AVERAGED_SHARE_OF_STEPS = 0.01


class TrainingJob(BaseModel):
    """All that decides the trained weights."""

    genome: str
    network: NetworkSpec
    recipe: Recipe
    seed: int
    flips: bool
    data_fingerprint: str

    @property
    def identity(self) -> str:
        # Defaults are left out, so that a field added later does not orphan saved states.
        return hashlib.sha256(self.model_dump_json(exclude_defaults=True).encode()).hexdigest()[:8]

    @property
    def state_name(self) -> str:
        """Each job has its own state file, so no job overwrites another's."""
        return f"training-{self.identity}.safetensors"


class TrainingState(Stored):
    KIND = "lonas-training-state"

    job: TrainingJob
    curve: list[Epoch] = Field(default_factory=list)


def _new_network(job: TrainingJob, device: torch.device) -> nn.Module:
    with torch.random.fork_rng(devices=[]):
        network = RegNetwork(Genome.parse(job.genome), job.network)
    draw_weights(network, derive_seed("training", job.seed, job.genome))
    return network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]


class Trainer:
    def __init__(
        self, job: TrainingJob, data: ImageData, device: torch.device, compiled: bool | None = None
    ) -> None:
        recipe = job.recipe
        self._job, self._device = job, device
        self._data = replace(data, train=data.train.resident_on(device))
        self._steps_per_epoch = len(data.train) // batch_size_for(data, recipe)
        self._steps = self._steps_per_epoch * recipe.epochs
        self.network = _new_network(job, device)
        self._parameters = dict(self.network.named_parameters())
        groups: list[dict[str, Any]] = [
            {"params": [each for each in self._parameters.values() if each.dim() > 1]},
            {"params": [each for each in self._parameters.values() if each.dim() == 1], "weight_decay": 0.0},
        ]
        self._optimiser = torch.optim.SGD(
            groups,
            momentum=recipe.momentum,
            weight_decay=recipe.weight_decay,
            nesterov=True,
            foreach=True,
        )
        for parameter in self._parameters.values():
            self._optimiser.state[parameter]["momentum_buffer"] = torch.zeros_like(parameter)
        self._live = {
            name: each for name, each in self.network.state_dict().items() if each.is_floating_point()
        }
        self._average = {name: each.clone() for name, each in self._live.items() if recipe.averaging}
        if compiled is None:
            compiled = worth_compiling(recipe.epochs * len(data.train), device)
        if compiled:
            logger.info("Compiling the network, which takes a minute or two.")
        self._gradients = GradientStep(self.network, recipe.label_smoothing, device, compiled)
        self.curve: list[Epoch] = []

    def train(self, folder: Path, task: str = "Train") -> nn.Module:
        """Run the remaining epochs, and return the network in evaluation mode."""
        path = folder / self._job.state_name
        if path.exists():
            self._restore(path)
            logger.info("Carrying on after epoch %d of %d.", len(self.curve), self._job.recipe.epochs)
        while len(self.curve) < self._job.recipe.epochs:
            self.run_epoch(task)
            write_tensors(path, TrainingState(job=self._job, curve=self.curve), self._tensors())
        self.network.load_state_dict(self._average, strict=False)
        return self.network.eval()

    def run_epoch(self, task: str = "Train") -> None:
        recipe, epoch, began = self._job.recipe, len(self.curve), time.perf_counter()
        note = f"epoch {epoch + 1}/{recipe.epochs}"
        if self.curve:
            note += f", loss {self.curve[-1].loss:.3f}, training accuracy {self.curve[-1].accuracy:.1f}%"
        self._gradients.totals.zero_()
        batches = epoch_batches(
            self._data, recipe, epoch, derive_seed("epoch", self._job.seed, epoch), self._device
        )
        for step, (images, targets) in enumerate(batches, epoch * self._steps_per_epoch):
            for group in self._optimiser.param_groups:
                group["lr"] = recipe.learning_rate_at(step, self._steps)
            self._gradients(images, targets)
            self._optimiser.step()
            if self._average and (self._steps - 1 - step) % AVERAGE_EVERY_STEPS == 0:
                share = min(1.0, AVERAGE_EVERY_STEPS / (AVERAGED_SHARE_OF_STEPS * self._steps))
                torch._foreach_lerp_(list(self._average.values()), list(self._live.values()), share)
            report_progress(task, step + 1, self._steps, note)
        loss, accuracy = (self._gradients.totals / self._steps_per_epoch).tolist()
        if not math.isfinite(loss):
            raise LonasError(f"Training diverged in epoch {epoch + 1}. Try a lower --learning-rate.")
        self.curve.append(Epoch(loss=loss, accuracy=100 * accuracy, seconds=time.perf_counter() - began))

    def _tensors(self) -> dict[str, Tensor]:
        momenta = {
            name: self._optimiser.state[each]["momentum_buffer"] for name, each in self._parameters.items()
        }
        return (
            with_prefix("network", self.network.state_dict())
            | with_prefix("momentum", momenta)
            | with_prefix("average", self._average)
        )

    def _restore(self, path: Path) -> None:
        state, saved = read_tensors(path, TrainingState)
        tensors = self._tensors()
        if state.job != self._job or any(
            name not in saved or saved[name].shape != tensors[name].shape for name in tensors
        ):
            raise LonasError(
                f"{path} is damaged, or from another training. Delete it to start this one again."
            )
        for name, tensor in tensors.items():
            tensor.copy_(saved[name])
        self.curve = state.curve
