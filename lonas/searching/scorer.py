"""From a genome string to its raw scores, here or in a worker."""

import math
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from statistics import fmean, geometric_mean
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from lonas.data.batches import predicting_batch, scoring_batch
from lonas.data.dataset import ImageData
from lonas.evolution.state import Outcome, Scores
from lonas.fitness.base import Fitness
from lonas.loading import examples_for_scoring, network_spec
from lonas.network.weights import Examples
from lonas.runtime.contention import sharing_the_cores
from lonas.runtime.hardware import choose_device, is_out_of_memory, keep_freed_memory, seeded_generators
from lonas.runtime.seeds import derive_seed
from lonas.scoring.catalogue import K_N
from lonas.scoring.signals import score_network
from lonas.settings.fields import Settings
from lonas.spaces.build import network_of
from lonas.spaces.registry import space_of
from lonas.spaces.spec import NetworkSpec

OUT_OF_MEMORY = "out of memory"
# The scores of each draw, or why there are none.
Draws = list[Scores] | str


class Scoring(NamedTuple):
    genome: str
    draws: range


@dataclass(frozen=True)
class ScoringJob:
    """All that a worker is sent, once."""

    settings: Settings
    spec: NetworkSpec
    examples: Examples
    fitness: Fitness
    images: NDArray[np.float32]
    labels: NDArray[np.int64]
    """Both have a batch for each draw."""

    @classmethod
    def create(cls, settings: Settings, data: ImageData, fitness: Fitness) -> "ScoringJob":
        draws = range(settings.draws + (settings.final_draws if settings.finalists else 0))
        labelled = fitness.labelled_batch(settings.batch_size, len(data.classes))
        size, seed = labelled or settings.batch_size, _score_seed(settings)
        batches = [
            predicting_batch(data, size, seed, draw, fewest)
            if (fewest := fitness.fewest_per_class)
            else scoring_batch(data, size, seed, draw, bool(labelled))
            for draw in draws
        ]
        images, labels = (torch.stack(each).numpy() for each in zip(*batches, strict=True))
        spec = network_spec(data, settings)
        examples = examples_for_scoring(data, seed, bool(spec.donor))
        return cls(settings, spec, examples, fitness, images, labels)

    def averaged(self, draws: Draws) -> Outcome:
        if isinstance(draws, str):
            return draws
        means = {K_N: geometric_mean} if self.settings.mean == "geometric" else {}
        return {name: means.get(name, fmean)([each[name] for each in draws]) for name in self.fitness.scores}


def start_worker(job: ScoringJob, threads: int, number: int) -> "Scorer":
    keep_freed_memory()
    torch.set_num_threads(threads)
    device = choose_device(job.settings.device)
    if device.type == "cuda" and device.index is None:
        device = torch.device("cuda", number % torch.cuda.device_count())
    return Scorer(replace(job, fitness=job.fitness.on_a_worker()), device)


def _score_seed(settings: Settings) -> int:
    return settings.seed if settings.score_seed is None else settings.score_seed


def _failure(scores: Scores) -> str | None:
    if scores.get(K_N) == math.inf:
        return "singular kernel"
    for name, value in scores.items():
        if not math.isfinite(value):
            return f"{name} is {'NaN' if math.isnan(value) else 'infinite'}"
    return None


class _Failed(Exception):
    pass


class _Trial:
    """A genome's `Trial`, which moves from draw to draw and builds its network only once."""

    images: Tensor
    labels: Tensor

    def __init__(self, job: ScoringJob, scoring: Scoring, device: torch.device) -> None:
        self.genome, self.space, self.seed = (
            scoring.genome,
            space_of(scoring.genome, job.spec),
            _score_seed(job.settings),
        )
        self.draw = self._first_draw = scoring.draws[0]
        self._job, self._device = job, device
        self._shared: nn.Module | None = None

    def _filled(self, network: nn.Module) -> nn.Module:
        draw = self.draw if self._job.settings.fresh_weights else self._first_draw
        seed = derive_seed("weights", self.seed, self.genome, draw)
        self.space.weights(self.genome).fill(network, seed, self._job.examples)
        return network

    def _built(self) -> nn.Module:
        return network_of(self.genome, self._job.spec).to(self._device)

    def network(self) -> nn.Module:
        return self._filled(self._built())

    def signals(self, names: Sequence[str]) -> Scores:
        if not names:
            return {}
        if self._shared is None:
            self._shared = self._built().to(memory_format=torch.channels_last)
        network, method = self._filled(self._shared), self._job.settings.ntk
        scores = score_network(
            network,
            self.images,
            names,
            blocks=self.space.blocks_of(network),
            method=method,
            labels=self.labels,
        )
        if failure := _failure(scores):
            raise _Failed(failure)
        return scores

    def seeded(self) -> AbstractContextManager[None]:
        return seeded_generators(derive_seed("trial", self.seed, self.genome, self.draw), self._device)


class Scorer:
    def __init__(self, job: ScoringJob, device: torch.device) -> None:
        self._job, self._device = job, device
        self._images, self._labels = (torch.tensor(each, device=device) for each in (job.images, job.labels))

    def __call__(self, scoring: Scoring) -> Draws:
        try:
            with sharing_the_cores():
                return self._score(scoring)
        except _Failed as failure:
            return str(failure)
        except (RuntimeError, MemoryError) as error:
            if not is_out_of_memory(error):
                raise
        torch.cuda.empty_cache()
        return OUT_OF_MEMORY

    def _score(self, scoring: Scoring) -> Draws:
        trial, results = _Trial(self._job, scoring, self._device), []
        for draw in scoring.draws:
            trial.draw, trial.images, trial.labels = draw, self._images[draw], self._labels[draw]
            results.append(scores := self._job.fitness.score(trial))
            if failure := _failure(scores):
                return failure
        return results
