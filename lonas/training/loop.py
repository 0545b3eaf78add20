"""The training loop. It saves its state after every epoch, and carries on from a saved one."""

import copy
import logging
import math
import time
from collections.abc import Callable
from dataclasses import replace
from itertools import accumulate, chain, count, islice
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.optim.swa_utils import get_ema_multi_avg_fn

from lonas.data.dataset import ImageData
from lonas.errors import LonasError
from lonas.hardware import seeded_generators
from lonas.intervals import interval_of
from lonas.loading import examples_of
from lonas.model.evaluation import logits_of, loss_and_accuracy
from lonas.network.weights import WeightSource
from lonas.progress import report_progress
from lonas.runs.job import TrainingJob, TrainingState
from lonas.runs.summary import Epoch
from lonas.seeds import derive_seed
from lonas.spaces.build import network_of
from lonas.spaces.registry import space_of
from lonas.tensor_files import read_tensors, with_prefix, write_tensors
from lonas.training.calibration import fitted_temperature, joining_epoch, kept_and_waiting
from lonas.training.feed import batch_size_for, epoch_batches
from lonas.training.guide import Guide
from lonas.training.optimiser import Optimiser
from lonas.training.step import GradientStep, worth_compiling
from lonas.training.student import Student, can_imitate

logger = logging.getLogger(__name__)

AVERAGE_EVERY_STEPS = 4
AVERAGED_SHARE_OF_STEPS = 0.01
# Reading the running figures makes a GPU wait.
SECONDS_BETWEEN_READINGS = 0.5
# From the number of finished epochs to the share of its steps that the next one has time for.
Pace = Callable[[int], float]


def weights_of(job: TrainingJob, start: WeightSource | None) -> WeightSource:
    return start or space_of(job.genome, job.network).weights(job.genome)


class Trainer:
    """`compiled` is None to compile where it pays. `network` and `start` stand in for the space's."""

    def __init__(
        self,
        job: TrainingJob,
        data: ImageData,
        device: torch.device,
        compiled: bool | None = None,
        network: nn.Module | None = None,
        start: WeightSource | None = None,
        calibrates: bool = False,
    ) -> None:
        recipe, data = job.recipe, replace(data, mean=job.network.taken_off(data.mean))
        self._job, self._device = job, device
        self._data = replace(data, train=data.train.resident_on(device))
        self._steps_per_epoch = len(data.train) // batch_size_for(data, recipe)
        self._steps = self._steps_per_epoch * recipe.epochs
        pixels = (math.prod(recipe.image_size_at(epoch, data.image_size)) for epoch in range(recipe.epochs))
        self._work_before = [0, *accumulate(pixels)]
        self.network = network or network_of(job.genome, job.network)
        examples = examples_of(data, job.seed, bool(job.network.donor) and not start)
        weights_of(job, start).fill(self.network, derive_seed("training", job.seed, job.genome), examples)
        self.network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._guide: Guide | None = None
        trained = self._learner()
        self._projection = trained.projection.state_dict() if isinstance(trained, Student) else {}
        self._calibrates = calibrates
        self._kept_and_waiting = kept_and_waiting(self._data, recipe) if calibrates else None
        self._optimiser = Optimiser(trained, recipe)
        self._live = {
            name: each for name, each in self.network.state_dict().items() if each.is_floating_point()
        }
        self._average = {name: each.clone() for name, each in self._live.items() if recipe.averaging}
        share = min(1.0, AVERAGE_EVERY_STEPS / (AVERAGED_SHARE_OF_STEPS * self._steps))
        self._update_average = get_ema_multi_avg_fn(1 - share)
        pays = compiled is None and worth_compiling(self.network, recipe.epochs * len(data.train), device)
        if compiled or pays:
            logger.info("Compiling the network, which takes a minute or two.")
        self._gradients = GradientStep(
            trained, recipe.label_smoothing, device, compiled or pays, bool(compiled), self._optimiser
        )
        self.curve: list[Epoch] = []

    def _learner(self) -> nn.Module:
        """The network, or a student around it if a teacher's maps or the donor's are to be imitated."""
        job, data = self._job, self._data
        if (maps := data.train.feature_maps) is not None and can_imitate(self.network):
            return Student(self.network, maps.shape[1], derive_seed("projection", job.seed))
        self._data = replace(data, train=replace(data.train, feature_maps=None))
        if not (donor := job.recipe.imitates_donor and weights_of(job, None).whole_donor()):
            return self.network
        self._guide = Guide(donor, self.network, data, job.seed, self._device)
        return self._guide.student

    def train(self, folder: Path, task: str = "Train", pace: Pace | None = None) -> nn.Module:
        """Run the remaining epochs, and return the trained network in evaluation mode."""
        path = folder / self._job.state_name
        if path.exists():
            self._restore(path)
            logger.info("Carrying on after epoch %d of %d.", len(self.curve), self._job.recipe.epochs)
        while len(self.curve) < self._job.recipe.epochs:
            # A network with dropout draws from the global generator.
            with seeded_generators(derive_seed("dropout", self._job.seed, len(self.curve)), self._device):
                self.run_epoch(task, pace(len(self.curve)) if pace else 1)
            write_tensors(
                path,
                TrainingState(job=self._job, curve=self.curve, data_rules=self._data.rules),
                self._tensors(),
            )
        return self._result()

    def run_epoch(self, task: str = "Train", share: float = 1) -> None:
        """A `share` of the usual steps, more or fewer, spans the epoch's part of the schedule."""
        recipe, epoch, began = self._job.recipe, len(self.curve), time.perf_counter()
        title, first_step = f"epoch {epoch + 1}/{recipe.epochs}", epoch * self._steps_per_epoch
        earlier = self.curve[-1].validation_figures if self.curve else None
        afterword = f" (after epoch {epoch}: {earlier})" if earlier else ""
        data = self._data
        if self._kept_and_waiting and epoch < joining_epoch(recipe):
            data = replace(data, train=self._kept_and_waiting[0])
        steps = max(1, round(share * (len(data.train) // batch_size_for(data, recipe))))
        figures, next_reading = "", began
        self._gradients.totals.zero_()
        seeds = chain([self._job.seed], (derive_seed("again", self._job.seed, turn) for turn in count()))
        passes = (epoch_batches(data, recipe, epoch, seed, self._device) for seed in seeds)
        for done, batch in enumerate(islice(chain.from_iterable(passes), steps), 1):
            place = max(1, done * self._steps_per_epoch // steps)
            self._step(first_step + place - 1, batch)
            if done < steps:
                if time.perf_counter() >= next_reading:
                    figures = self._epoch_so_far(done, began).training_figures
                    next_reading = time.perf_counter() + SECONDS_BETWEEN_READINGS
                self._report(task, epoch, place, f"{title}, {figures}{afterword}")
        self.curve.append(result := self._validated(self._epoch_so_far(steps, began)))
        result.temperature = self._temperature()
        note = ", ".join(filter(None, (title, result.training_figures, result.validation_figures)))
        self._report(task, epoch, self._steps_per_epoch, note, lasting=bool(result.validation_figures))

    def _report(self, task: str, epoch: int, steps: int, note: str, lasting: bool = False) -> None:
        before, after = self._work_before[epoch : epoch + 2]
        share = (before + (after - before) * steps / self._steps_per_epoch) / self._work_before[-1]
        report_progress(task, epoch * self._steps_per_epoch + steps, self._steps, note, lasting, share)

    def _step(self, step: int, batch: tuple[Tensor, ...]) -> None:
        self._optimiser.set_rates(step, self._steps)
        self._gradients(*(self._guide(*batch) if self._guide else batch))
        if self._average and (self._steps - 1 - step) % AVERAGE_EVERY_STEPS == 0:
            self._update_average(list(self._average.values()), list(self._live.values()), None)

    def _epoch_so_far(self, steps: int, began: float) -> Epoch:
        loss, accuracy = (self._gradients.totals / steps).tolist()
        if not math.isfinite(loss):
            raise LonasError(
                f"Training diverged in epoch {len(self.curve) + 1}. Try a lower --learning-rate."
            )
        return Epoch(loss=loss, accuracy=100 * accuracy, seconds=time.perf_counter() - began)

    def _validated(self, epoch: Epoch) -> Epoch:
        data = self._data
        if data.validation:
            size = self._job.recipe.image_size_at(len(self.curve), data.image_size)
            loss, accuracy = loss_and_accuracy(self._result(), data.validation, data, size, self._device)
            epoch.validation_loss, epoch.validation_accuracy = loss if math.isfinite(loss) else None, accuracy
            epoch.validation_images = len(data.validation)
            epoch.validation_interval = interval_of(accuracy, data.validation.independent)
        return epoch

    def _temperature(self) -> float | None:
        """If this is the epoch after which to fit it."""
        data, recipe = self._data, self._job.recipe
        if self._kept_and_waiting and len(self.curve) == joining_epoch(recipe):
            split = self._kept_and_waiting[1]
        elif self._calibrates and data.validation and len(self.curve) == recipe.epochs:
            split = data.validation
        else:
            return None
        logits = logits_of(self._result(), split, data, data.image_size, self._device)
        return fitted_temperature(logits, split.labels) if logits.isfinite().all() else None

    def _result(self) -> nn.Module:
        """Return the network as it would be saved now, having made room on the device to run it."""
        self._gradients.release()
        network = copy.deepcopy(self.network)
        network.load_state_dict(self._average, strict=False)
        return network.eval()

    def _tensors(self) -> dict[str, Tensor]:
        return (
            with_prefix("network", self.network.state_dict())
            | with_prefix("momentum", self._optimiser.momenta)
            | with_prefix("average", self._average)
            | with_prefix("projection", self._projection)
            | with_prefix("guide", self._guide.tensors if self._guide else {})
        )

    def _restore(self, path: Path) -> None:
        state, saved = read_tensors(path, TrainingState)
        tensors = self._tensors()
        if state.job.identity != self._job.identity or any(
            name not in saved or saved[name].shape != tensors[name].shape for name in tensors
        ):
            raise LonasError(
                f"{path} is damaged, or from another training. Delete it to start this one again."
            )
        for name, tensor in tensors.items():
            tensor.copy_(saved[name])
        self.curve = state.curve
