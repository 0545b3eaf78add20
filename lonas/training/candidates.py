"""The candidates of a `retrain`: a run's finalists, and the hand designs."""

import logging
from pathlib import Path

import torch

from lonas.costs.budget import Budget
from lonas.deploy.latency import measure_latency
from lonas.errors import LonasError
from lonas.evolution.summary import pareto_front
from lonas.runs.run import Checkpoint, quoted
from lonas.spaces.base import Space
from lonas.spaces.registry import OWN_SPACES
from lonas.spaces.spec import NetworkSpec

logger = logging.getLogger(__name__)


def hand_designs(
    spec: NetworkSpec, budget: Budget, max_latency: float | None, device: torch.device, runtime: str
) -> dict[str, str]:
    """Return each design's genome at the budget, with its name. Those that cannot meet it stay out."""
    names = {}
    for space in (kind(spec, budget) for kind in OWN_SPACES.values()):
        for name in space.designs:
            try:
                genome = space.parse(name)
            except LonasError as error:
                logger.warning("%s", error)
                continue
            if max_latency and measure_latency(genome, spec, device, runtime) > max_latency:
                logger.warning("%s stays out of the race: it takes more than %g ms.", name, max_latency)
            else:
                names[genome] = name
    return names


def require_trainable(space: type[Space]) -> None:
    if space.untrainable_because:
        raise LonasError(f"This is from the {space.name} space, and {space.untrainable_because}.")


def finalists_of(checkpoint: Checkpoint, folder: Path, top: int, member: int | None) -> list[str]:
    settings = checkpoint.settings
    require_trainable(settings.space_type)
    if not checkpoint.state.finished:
        raise LonasError(
            f"The search in {folder} is not finished. Finish it with: lonas resume {quoted(folder)}"
        )
    ranked = checkpoint.standings
    if member is None:
        if not 1 <= top <= len(ranked):
            raise LonasError(f"--top {top} is out of range: the population has {len(ranked)} genomes.")
        return [candidate.genome for candidate in ranked[:top]]
    if top != 1:
        raise LonasError("Give --top or --member, not both.")
    listed = pareto_front(checkpoint.state, settings.ranking, settings.pareto) if settings.pareto else ranked
    if not 1 <= member <= len(listed):
        raise LonasError(f"--member {member} is out of range: the run has members 1 to {len(listed)}.")
    return [listed[member - 1].genome]
