"""The training loop. It saves its state after each epoch, every two minutes and on Ctrl-C."""

import copy
import logging
import math
import time
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from dataclasses import replace
from itertools import accumulate, chain, count, islice
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.optim.swa_utils import get_ema_multi_avg_fn

from lonas.data.dataset import ImageData
from lonas.errors import LonasError
from lonas.loading import examples_of
from lonas.model.evaluation import logits_of, loss_and_accuracy
from lonas.network.weights import WeightSource
from lonas.quantities.intervals import interval_of
from lonas.runs.job import PartialEpoch, TrainingJob, TrainingState
from lonas.runs.summary import Epoch
from lonas.runtime.hardware import seeded_generators
from lonas.runtime.interrupts import uninterrupted
from lonas.runtime.progress import report_progress
from lonas.runtime.seeds import derive_seed
from lonas.spaces.build import network_of
from lonas.spaces.registry import space_of
from lonas.storage.tensor_files import read_tensors, with_prefix, write_tensors
from lonas.training.batch_norm import STATISTICS_BATCHES, refresh_statistics
from lonas.training.batches import batch_size_for, epoch_batches
from lonas.training.calibration import fitted_temperature, joining_epoch, kept_and_waiting
from lonas.training.distillation.distiller import Distiller
from lonas.training.echo import Batch, echoed
from lonas.training.field import as_the_network_sees, with_outliers
from lonas.training.optimiser import Optimiser
from lonas.training.step import GradientStep, worth_compiling

logger = logging.getLogger(__name__)

AVERAGE_EVERY_STEPS = 4
AVERAGED_SHARE_OF_STEPS = 0.01
SECONDS_BETWEEN_SAVES = 120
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
        recipe, data = job.recipe, replace(data, mean=job.network.taken_off(data.mean), flips=job.flips)
        self._job, self._device = job, device
        self._data = replace(data, train=data.train.resident_on(device))
        self._steps_per_epoch = len(data.train) // batch_size_for(data, recipe)
        self._steps = self._steps_per_epoch * recipe.epochs
        pixels = (math.prod(recipe.image_size_at(epoch, data.image_size)) for epoch in range(recipe.epochs))
        self._work_before = [0, *accumulate(pixels)]
        self.network = network or network_of(job.genome, job.network)
        source = weights_of(job, start)
        examples = examples_of(data, job.seed, source.origin.is_pretrained)
        source.fill(self.network, derive_seed("training", job.seed, job.genome), examples)
        # A deep network learns slowly at first without this. The SGD recipes start as their papers do.
        if recipe.muon_rate and not job.init and (damp := getattr(self.network, "damp_branches", None)):
            damp()
        self.network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._distiller = self._distiller_for(source)
        trained = self._distiller.student if self._distiller else self.network
        self._calibrates = calibrates
        self._kept_and_waiting = kept_and_waiting(self._data, recipe) if calibrates else None
        self._optimiser = Optimiser(trained, recipe)
        self._live = {
            name: each for name, each in self.network.state_dict().items() if each.is_floating_point()
        }
        self._average = {name: each.clone() for name, each in self._live.items() if recipe.averaging}
        share = min(1.0, AVERAGE_EVERY_STEPS / (AVERAGED_SHARE_OF_STEPS * self._steps))
        self._update_average = get_ema_multi_avg_fn(1 - share)
        images = recipe.epochs * len(data.train)
        pays = compiled is None and worth_compiling(
            self.network, images, device, space_of(job.genome, job.network).cost(job.genome)["macs"]
        )
        if compiled or pays:
            logger.info("Compiling the network, which takes a minute or two.")
        self._gradients = GradientStep(
            trained,
            recipe.label_smoothing,
            device,
            compiled or pays,
            bool(compiled),
            self._optimiser,
            recipe.imitation_weight,
        )
        self.curve: list[Epoch] = []
        self._partial: PartialEpoch | None = None
        self._path: Path | None = None
        self._has_unsaved_steps, self._saved_at = False, time.perf_counter()

    def _distiller_for(self, source: WeightSource) -> Distiller | None:
        job, data = self._job, self._data
        if not hasattr(self.network, "last_map"):  # Another package's network learns from soft labels alone.
            self._data = replace(data, train=replace(data.train, feature_maps=None))
            return None
        has_donor = job.recipe.imitates_donor and (job.keeps_donor or not job.teacher)
        donor = source.donor_network() if has_donor else None
        if donor is None and data.train.feature_maps is None:
            return None
        return Distiller(self.network, donor, data, job.seed, self._device)

    def train(self, folder: Path, task: str = "Train", pace: Pace | None = None) -> nn.Module:
        """Run the remaining steps, and return the trained network in evaluation mode."""
        self._path = folder / self._job.state_name
        if self._path.exists():
            self._restore(self._path)
        try:
            while len(self.curve) < self._job.recipe.epochs:
                self.run_epoch(task, pace(len(self.curve)) if pace and not self._partial else 1)
                self._save()
        except KeyboardInterrupt:
            self._save()
            raise
        return self._result(len(self.curve))

    def _data_in(self, epoch: int) -> ImageData:
        if self._kept_and_waiting and epoch < joining_epoch(self._job.recipe):
            return replace(self._data, train=self._kept_and_waiting[0])
        return self._data

    def _batches(self, epoch: int, seed: int) -> Iterator[Batch]:
        """Without end: after the first pass over the images come others."""
        data, recipe = self._data_in(epoch), self._job.recipe
        seeds = chain([seed], (derive_seed("again", seed, turn) for turn in count()))
        batches = (
            batch for each in seeds for batch in epoch_batches(data, recipe, epoch, each, self._device)
        )
        return with_outliers(batches, data, recipe, derive_seed("field", seed, epoch))

    def _remaining_batches(self, epoch: int, partial: PartialEpoch) -> Iterator[Batch]:
        batches, job = self._batches(epoch, self._job.seed), self._job
        prepare: Callable[[Batch], Batch] = self._distiller.with_donor if self._distiller else tuple
        if job.recipe.echo:
            return echoed(batches, prepare, job.flips, partial.done, partial.steps)
        return map(prepare, islice(batches, partial.done, partial.steps))

    def run_epoch(self, task: str = "Train", share: float = 1) -> None:
        """A `share` of the usual steps, more or fewer, spans the epoch's part of the schedule."""
        recipe, epoch = self._job.recipe, len(self.curve)
        title, first_step = f"epoch {epoch + 1}/{recipe.epochs}", epoch * self._steps_per_epoch
        earlier = self.curve[-1].validation_figures if self.curve else None
        afterword = f" (after epoch {epoch}: {earlier})" if earlier else ""
        data = self._data_in(epoch)
        steps = max(1, round(share * (len(data.train) // batch_size_for(data, recipe))))
        partial = self._partial or PartialEpoch(steps=steps)
        self._gradients.totals.copy_(torch.tensor(partial.totals))
        self._partial = partial
        began = time.perf_counter() - partial.seconds
        figures, next_reading = "", began
        for batch in self._remaining_batches(epoch, partial):
            place = max(1, (partial.done + 1) * self._steps_per_epoch // partial.steps)
            # Half a step cannot be saved. The first after a save can be dropped, and may compile for minutes.
            with uninterrupted() if self._has_unsaved_steps else nullcontext():
                # Dropout and the camera's faults draw from the global generator.
                with seeded_generators(
                    derive_seed("dropout", self._job.seed, epoch, partial.done), self._device
                ):
                    self._step(first_step + place - 1, batch)
                partial.done, partial.seconds = partial.done + 1, time.perf_counter() - began
                self._has_unsaved_steps = True
            if partial.done < partial.steps:
                if time.perf_counter() >= self._saved_at + SECONDS_BETWEEN_SAVES:
                    self._save()
                if time.perf_counter() >= next_reading:
                    figures = self._epoch_so_far(partial.done, began).training_figures
                    next_reading = time.perf_counter() + SECONDS_BETWEEN_READINGS
                self._report(task, epoch, place, f"{title}, {figures}{afterword}")
        result = self._validated(self._epoch_so_far(partial.steps, began))
        result.temperature = self._temperature(epoch + 1)
        with uninterrupted():
            self.curve.append(result)
            self._partial, self._has_unsaved_steps = None, True
        note = ", ".join(filter(None, (title, result.training_figures, result.validation_figures)))
        self._report(task, epoch, self._steps_per_epoch, note, lasting=bool(result.validation_figures))

    def _report(self, task: str, epoch: int, steps: int, note: str, lasting: bool = False) -> None:
        before, after = self._work_before[epoch : epoch + 2]
        share = (before + (after - before) * steps / self._steps_per_epoch) / self._work_before[-1]
        report_progress(task, epoch * self._steps_per_epoch + steps, self._steps, note, lasting, share)

    def _step(self, step: int, batch: Batch) -> None:
        self._optimiser.set_rates(step, self._steps)
        images, *wanted = self._distiller.aligned(batch) if self._distiller else batch
        seen = as_the_network_sees(images, self._data, self._job.recipe, torch.default_generator)
        self._gradients(seen, *wanted)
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
            network = self._result(len(self.curve) + 1)
            loss, accuracy = loss_and_accuracy(network, data.validation, data, size, self._device)
            epoch.validation_loss, epoch.validation_accuracy = loss if math.isfinite(loss) else None, accuracy
            epoch.validation_images = len(data.validation)
            epoch.validation_interval = interval_of(accuracy, data.validation.independent)
        return epoch

    def _temperature(self, epochs_done: int) -> float | None:
        """If this is the epoch after which to fit it."""
        data, recipe = self._data, self._job.recipe
        if self._kept_and_waiting and epochs_done == joining_epoch(recipe):
            split = self._kept_and_waiting[1]
        elif self._calibrates and data.validation and epochs_done == recipe.epochs:
            split = data.validation
        else:
            return None
        logits = logits_of(self._result(epochs_done), split, data, data.image_size, self._device)
        return fitted_temperature(logits, split.labels) if logits.isfinite().all() else None

    def _result(self, epochs_done: int) -> nn.Module:
        """Return the network as it would be saved now, having made room on the device to run it."""
        self._gradients.release()
        network = copy.deepcopy(self.network)
        network.load_state_dict(self._average, strict=False)
        self.measure_statistics(network, epochs_done)
        return network

    def measure_statistics(self, network: nn.Module, epochs_done: int) -> None:
        """BN's, on batches like those of the last finished epoch."""
        seed, count = (
            derive_seed("statistics", self._job.seed),
            min(STATISTICS_BATCHES, 2 * self._steps_per_epoch),
        )
        generator, some = (
            torch.Generator().manual_seed(seed),
            islice(self._batches(epochs_done - 1, seed), count),
        )
        seen = (as_the_network_sees(batch[0], self._data, self._job.recipe, generator) for batch in some)
        refresh_statistics(network, seen, self._device)

    def _tensors(self) -> dict[str, Tensor]:
        return (
            with_prefix("network", self.network.state_dict())
            | with_prefix("momentum", self._optimiser.momenta)
            | with_prefix("average", self._average)
            | with_prefix(
                "projection", self._distiller.student.projection.state_dict() if self._distiller else {}
            )
            | with_prefix("guide", self._distiller.tensors if self._distiller else {})
        )

    def _save(self) -> None:
        if not (self._path and self._has_unsaved_steps):
            return
        if partial := self._partial:
            if not (totals := self._gradients.totals).isfinite().all():
                return  # It has diverged, which the loop is about to report.
            partial.totals = totals[0].item(), totals[1].item()
        state = TrainingState(job=self._job, curve=self.curve, partial=partial, data_rules=self._data.rules)
        write_tensors(self._path, state, self._tensors())
        self._has_unsaved_steps, self._saved_at = False, time.perf_counter()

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
        self.curve, self._partial = state.curve, state.partial
        epochs, partial = self._job.recipe.epochs, state.partial
        if partial:
            place = partial.done, partial.steps, len(self.curve) + 1, epochs
            logger.info("Carrying on after step %d of %d, in epoch %d of %d.", *place)
        else:
            logger.info("Carrying on after epoch %d of %d.", len(self.curve), epochs)
