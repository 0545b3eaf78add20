"""From a genome string to its raw scores, here or in a worker."""

import math
from dataclasses import dataclass, replace
from random import Random
from statistics import fmean, geometric_mean
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from lonas.api.loading import network_spec
from lonas.api.own_fitness import OwnFitness, PackedFitness
from lonas.crowding import sharing_the_cores
from lonas.data.batches import scoring_batch
from lonas.data.dataset import ImageData
from lonas.evolution.ranking import LEARNED, OWN, RANDOM
from lonas.evolution.state import Outcome, Scores
from lonas.hardware import choose_device, is_out_of_memory, keep_freed_memory, seeded_generators
from lonas.learned.model import Learned
from lonas.network.weights import draw_weights
from lonas.scoring.signals import score_network
from lonas.seeds import derive_seed
from lonas.signals import K_N, SIGNALS
from lonas.spaces.build import network_of
from lonas.spaces.registry import space_of
from lonas.spaces.spec import NetworkSpec
from lonas.store.settings import Settings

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
    batches: NDArray[np.float32]
    signals: tuple[str, ...]
    fitness: OwnFitness | None = None
    learned: Learned | None = None

    @classmethod
    def create(
        cls,
        settings: Settings,
        data: ImageData,
        fitness: OwnFitness | None = None,
        signals: tuple[str, ...] = (),
        learned: Learned | None = None,
    ) -> "ScoringJob":
        draws = range(settings.draws + (settings.final_draws if settings.finalists else 0))
        batches = [scoring_batch(data, settings.batch_size, _score_seed(settings), draw) for draw in draws]
        signals += learned.fit.signals if learned else ()
        names = tuple(dict.fromkeys((K_N, *settings.ranking.signals, *signals)))
        spec = network_spec(data, settings)
        return cls(settings, spec, torch.stack(batches).numpy(), names, fitness, learned)

    def averaged(self, draws: Draws) -> Outcome:
        if isinstance(draws, str):
            return draws
        means = {name: fmean(scores[name] for scores in draws) for name in self.signals}
        if self.settings.mean == "geometric":
            means[K_N] = geometric_mean(scores[K_N] for scores in draws)
        return means


def start_worker(job: ScoringJob, fitness: PackedFitness | None, threads: int, number: int) -> "Scorer":
    keep_freed_memory()
    torch.set_num_threads(threads)
    device = choose_device(job.settings.device)
    if device.type == "cuda" and device.index is None:
        device = torch.device("cuda", number % torch.cuda.device_count())
    return Scorer(replace(job, fitness=fitness.unpacked() if fitness else None), device)


def _score_seed(settings: Settings) -> int:
    return settings.seed if settings.score_seed is None else settings.score_seed


def _failure(scores: Scores) -> str | None:
    if scores[K_N] == math.inf:
        return "singular kernel"
    for name, value in scores.items():
        if not math.isfinite(value):
            return f"{name} is {'NaN' if math.isnan(value) else 'infinite'}"
    return None


class Scorer:
    def __init__(self, job: ScoringJob, device: torch.device) -> None:
        self._job, self._device = job, device
        self._batches = torch.tensor(job.batches, device=device)
        self._signals = [name for name in job.signals if name in SIGNALS]

    def __call__(self, scoring: Scoring) -> Draws:
        try:
            with sharing_the_cores():
                return self._score(scoring)
        except (RuntimeError, MemoryError) as error:
            if not is_out_of_memory(error):
                raise
        torch.cuda.empty_cache()
        return OUT_OF_MEMORY

    def _score(self, scoring: Scoring) -> Draws:
        settings, genome, seed = self._job.settings, scoring.genome, _score_seed(self._job.settings)
        network = self._network(genome).to(memory_format=torch.channels_last)
        space = space_of(genome, self._job.spec)
        blocks = space.blocks_of(network)
        results: list[Scores] = []
        for draw in scoring.draws:
            if settings.fresh_weights or not results:
                draw_weights(network, weights_seed := derive_seed("weights", seed, genome, draw))
            scores = score_network(
                network, self._batches[draw], self._signals, blocks=blocks, method=settings.ntk
            )
            if self._job.learned and not _failure(scores):
                scores[LEARNED] = self._job.learned.accuracy(space, genome, scores)
            if RANDOM in self._job.signals:
                scores[RANDOM] = Random(derive_seed(RANDOM, seed, genome)).random()
            if self._job.fitness and not _failure(scores):
                # It gets a network and images of its own, which it may change.
                draw_weights(spare := self._network(genome), weights_seed)
                with seeded_generators(derive_seed(OWN, seed, genome, draw), self._device):
                    scores[OWN] = self._job.fitness(spare, self._batches[draw].clone(), genome)
            if failure := _failure(scores):
                return failure
            results.append(scores)
        return results

    def _network(self, genome: str) -> nn.Module:
        return network_of(genome, self._job.spec).to(self._device)
