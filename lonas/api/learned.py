"""The learned fitness of a new search or scoring."""

import logging
from collections.abc import Iterable

from lonas.data.dataset import ImageData
from lonas.evolution.ranking import LEARNED
from lonas.learned.model import Learned, shipped_fit
from lonas.spaces.registry import space_of
from lonas.spaces.spec import NetworkSpec
from lonas.store.settings import Settings

logger = logging.getLogger(__name__)


def learned_for(settings: Settings, epochs: int | None, data: ImageData) -> Learned | None:
    if settings.fitness != LEARNED:
        return None
    return Learned(fit=shipped_fit(), images=epochs and epochs * len(data.train))


def check_scope(learned: Learned | None, genomes: Iterable[str], spec: NetworkSpec) -> None:
    """Refuse a space that it cannot read, and say once if it has to extrapolate."""
    if not learned:
        return
    notices = []
    for genome in genomes:
        (space := space_of(genome, spec)).layers(genome)
        notices.append(learned.fit.extrapolation(space, genome))
    if notice := next(filter(None, notices), None):
        logger.warning("%s", notice)
