"""From a genome string to its raw scores, here or in a worker."""

import math
from dataclasses import dataclass
from statistics import fmean, geometric_mean
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from lonas.cells.nb201 import Cell201
from lonas.data.batches import scoring_batch
from lonas.data.dataset import ImageData
from lonas.evolution.state import Outcome, Scores
from lonas.hardware import choose_device, is_out_of_memory, keep_freed_memory
from lonas.network.cell import CellNetwork
from lonas.network.reg import RegNetwork
from lonas.network.weights import draw_weights
from lonas.scoring.signals import score_network
from lonas.seeds import derive_seed
from lonas.space.genome import Genome
from lonas.space.layout import NetworkSpec
from lonas.store.settings import Settings

OUT_OF_MEMORY = "out of memory"


class Scoring(NamedTuple):
    genome: str
    draws: range


def network_spec(data: ImageData, settings: Settings) -> NetworkSpec:
    return NetworkSpec(data.channels, data.image_size, len(data.classes), settings.downsample)


def network_of(genome: str, space: str, spec: NetworkSpec, device: torch.device) -> nn.Module:
    with torch.random.fork_rng(devices=[]):
        network: nn.Module = (
            RegNetwork(Genome.parse(genome), spec)
            if space == "reg"
            else CellNetwork(Cell201.parse(genome), spec.channels, spec.num_classes)
        )
    return network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]


@dataclass(frozen=True)
class ScoringJob:
    """All that a worker is sent, once."""

    settings: Settings
    spec: NetworkSpec
    batches: NDArray[np.float32]
    signals: tuple[str, ...]

    @classmethod
    def create(cls, settings: Settings, data: ImageData, signals: tuple[str, ...] = ()) -> "ScoringJob":
        draws = range(settings.draws + (settings.final_draws if settings.finalists else 0))
        batches = [scoring_batch(data, settings.batch_size, _score_seed(settings), draw) for draw in draws]
        names = tuple(dict.fromkeys(("ntk_condition", *settings.ranking.signals, *signals)))
        return cls(settings, network_spec(data, settings), torch.stack(batches).numpy(), names)

    def in_worker(self, threads: int, number: int) -> "Scorer":
        keep_freed_memory()
        torch.set_num_threads(threads)
        device = choose_device(self.settings.device)
        if device.type == "cuda" and device.index is None:
            device = torch.device("cuda", number % torch.cuda.device_count())
        return Scorer(self, device)


def _score_seed(settings: Settings) -> int:
    return settings.seed if settings.score_seed is None else settings.score_seed


class Scorer:
    def __init__(self, job: ScoringJob, device: torch.device) -> None:
        self._job, self._device = job, device
        self._batches = torch.tensor(job.batches, device=device)

    def __call__(self, scoring: Scoring) -> Outcome:
        try:
            return self._score(scoring)
        except (RuntimeError, MemoryError) as error:
            if not is_out_of_memory(error):
                raise
        torch.cuda.empty_cache()
        return OUT_OF_MEMORY

    def _score(self, scoring: Scoring) -> Outcome:
        settings = self._job.settings
        network = network_of(scoring.genome, settings.space, self._job.spec, self._device)
        results: list[Scores] = []
        for draw in scoring.draws:
            if settings.fresh_weights or not results:
                draw_weights(network, derive_seed("weights", _score_seed(settings), scoring.genome, draw))
            scores = score_network(network, self._batches[draw], self._job.signals, method=settings.ntk)
            if scores["ntk_condition"] == math.inf:
                return "singular kernel"
            for name, value in scores.items():
                if not math.isfinite(value):
                    return f"{name} is {'NaN' if math.isnan(value) else 'infinite'}"
            results.append(scores)
        means = {name: fmean(scores[name] for scores in results) for name in self._job.signals}
        if settings.mean == "geometric":
            means["ntk_condition"] = geometric_mean(scores["ntk_condition"] for scores in results)
        return means
