"""The trained table, as the scripts that extend it and fit to it see it."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import cache, cached_property
from itertools import combinations
from typing import Any

import numpy as np
from scipy.sparse.csgraph import connected_components

from experiments.rows import Row, read_lines
from lonas.errors import LonasError
from lonas.fitness.features import Features, architecture_features, signal_features
from lonas.settings.fields import Settings
from lonas.spaces.base import Space
from lonas.spaces.registry import space_of
from lonas.spaces.spec import NetworkSpec

TABLE = "trained-table"
CIFAR, FLOWERS = "cifar10-tuning", "flowers-tuning"
# The network's shape, and the number of training images.
DATA = {CIFAR: (NetworkSpec(), 45_000), FLOWERS: (NetworkSpec(3, (64, 64), 5), 2_201)}
# The most parameters and MACs.
BUDGETS = {
    "10k": (10_000, 2_000_000),
    "25k": (25_000, 5_000_000),
    "80k": (80_000, 12_500_000),
    "250k": (250_000, 30_000_000),
}
# ResNet-8's 12.502M MACs count as 12.5M.
ROUNDING = 1.001
SHORT_EPOCHS = 4
# Genomes are relatives if so much of their blocks, widths aside, are the same and in the same order.
KINSHIP = 0.6


def limits(budget: str) -> dict[str, Any]:
    return dict(zip(("max_params", "max_macs"), BUDGETS[budget], strict=True))


def _share(costs: Mapping[str, int], budget: str) -> float:
    return max(np.divide((costs["params"], costs["macs"]), BUDGETS[budget]))


@cache
def designs_at(budget: str, spec: NetworkSpec) -> dict[str, str]:
    """Each as published, if that is the budget's size, or else scaled to it."""
    space, genomes = Settings(space="lean", **limits(budget)).space_for(spec), {}
    for name in space.designs:
        published = space_of(name, spec).parse(name)
        with suppress(LonasError):
            fills = 0.95 <= _share(space.count(published), budget) <= ROUNDING
            genomes[name] = published if fills else space.parse(name)
    return genomes


@dataclass(frozen=True)
class Trained:
    row: Row

    @property
    def genome(self) -> str:
        return self.row["network"]

    @property
    def accuracy(self) -> float:
        return self.row["accuracy"]

    @property
    def epochs(self) -> int:
        return self.row["recipe"]["epochs"]

    @property
    def images(self) -> int:
        return self.epochs * DATA[self.row["data"]][1]

    @property
    def space(self) -> Space:
        return space_of(self.genome, DATA[self.row["data"]][0])

    @property
    def budget(self) -> str:
        return next((name for name in BUDGETS if _share(self.row, name) <= ROUNDING), "more")

    @property
    def contest(self) -> str:
        """Rows of one contest are what a search would choose among."""
        return f"{self.row['data'].partition('-')[0]}, {self.budget}, {self.epochs} epochs"

    @property
    def origin(self) -> str:
        if self.space.name != "lean":
            return "Reg"
        designs = designs_at(self.budget, self.space.spec) if self.budget in BUDGETS else {}
        return "hand design" if self.genome in designs.values() else "lean"

    @cached_property
    def features(self) -> Features:
        return architecture_features(self.space, self.genome) | signal_features(self.row["signals"])


def read_table() -> list[Trained]:
    """Without the networks whose scoring failed, which a search never returns."""
    return [Trained(row) for row in read_lines(TABLE) if not isinstance(row["signals"], str)]


def _skeleton(genome: str) -> list[str]:
    blocks = re.split("[_+]", genome.removeprefix("lean:").replace("-swish", ""))
    return [re.sub(r"^([a-z]+)\d+", r"\1", block) for block in blocks]


def families(table: list[Trained]) -> list[int]:
    skeletons, related = [_skeleton(each.genome) for each in table], np.eye(len(table))
    for first, second in combinations(range(len(table)), 2):
        related[first, second] = SequenceMatcher(None, skeletons[first], skeletons[second]).ratio() > KINSHIP
    return connected_components(related, directed=False)[1].tolist()
