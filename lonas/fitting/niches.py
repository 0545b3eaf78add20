"""The niches of a fit's search: each is a space at an image size, under limits that the time allows."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from random import Random
from typing import Any

from lonas.costs.budget import Budget, limit_settings
from lonas.costs.kinds import BOARD_TIME, Costs
from lonas.data.readers.shapes import Size
from lonas.evolution.engine import round_seed
from lonas.evolution.spaces import require_workable_budget
from lonas.fitness.base import Aim, Fitness
from lonas.fitness.registry import fitness_named
from lonas.fitting.context import FitContext
from lonas.fitting.donor import donor_settings, donor_sizes
from lonas.fitting.limits import Limits
from lonas.runtime.hardware import choose_device
from lonas.settings.fields import SPACE_WITH_A_DONOR, Settings
from lonas.spaces.fittable import FittableSpace
from lonas.spaces.work import WorkModel
from lonas.training.recipes import fast_recipe

WORK_FILE = Path(__file__).with_name("work.json")
FITNESS = "ntk-prior"
# So many image sizes of each space are searched: those at which the prior rates a few genomes best.
PRUNED_SIZES, SCRATCH_SIZES, TRIAL_GENOMES = 3, 2, 5
# From scratch, smaller images than this are only for limits that leave no choice.
SMALLEST_SIDE = 32
# The prior knows only short fits for boards. Elsewhere, these caps keep a network small enough to finish.
BALANCED_MACS_PER_SIDE, GOOD_EPOCHS, FEWEST_EPOCHS = 250_000, 20, 12
PARAMS_PER_IMAGE, FEWEST_PARAMS = 100, 50_000
# A GPU takes as long over a tiny network as it takes to launch its kernels, so it times a larger one.
GPU_ENLARGING = 32


@cache
def work_model() -> WorkModel:
    """Of the machine that trained the prior's table."""
    return WorkModel.model_validate_json(WORK_FILE.read_bytes())


@dataclass(frozen=True, eq=False)
class Niche:
    settings: Settings
    space: FittableSpace
    fitness: Fitness
    tier: int = 0
    """Which member of a front it is for."""

    @property
    def kind(self) -> tuple[int, str]:
        """Niches of one kind differ only in their image size."""
        return self.tier, self.space.name

    @cached_property
    def promise(self) -> tuple[float, float]:
        """Of the best of a plain genome and a few random ones: its excess, negated, and its prior."""
        space, rng = self.space, Random(0)
        genomes = space.resized(space.reference()), *(space.random_genome(rng) for _ in range(TRIAL_GENOMES))
        return max((-space.excess(each), self.prior(each)) for each in genomes)

    @cached_property
    def prior(self) -> Callable[[str], float]:
        prior = self.fitness.screen(self.space)
        assert prior
        return prior


def _balanced_macs(size: Size, affordable_macs: float) -> float:
    """The size of network at which more time goes equally to more size and more epochs."""
    return math.sqrt(affordable_macs * BALANCED_MACS_PER_SIDE * math.sqrt(math.prod(size)))


def _capped_budget(space: FittableSpace, caps: dict[str, float]) -> Budget:
    """No cap is under twice the least that the space can make, or that a lower limit allows."""
    least = Budget(most=space.budget.least) if space.budget.least else Budget.of(max_macs=1)
    smallest = space.cost(space.within(least).resized(space.reference()))
    rounded = {name: max(int(float(f"{cap:.2g}")), 2 * smallest[name]) for name, cap in caps.items()}
    return space.budget.capped(rounded)


def _genome_to_time(space: FittableSpace, settings: Settings) -> str:
    genome = space.reference()
    if choose_device(settings.device).type == "cpu":
        return genome
    return space.within(Budget.of(max_macs=GPU_ENLARGING * space.count(genome)["macs"])).resized(genome)


class Niches:
    """Times this machine once, and then makes niches for any share of the time."""

    def __init__(self, context: FitContext) -> None:
        self._context, size = context, context.data.image_size
        self._sizes: list[tuple[dict[str, Any], list[Size]]] = []
        if context.has_donor:
            self._sizes.append((donor_settings(context), donor_sizes(context)))
        options = context.request.options
        needs_the_donor = context.has_donor and options.unlabelled and not options.teacher
        if options.space != SPACE_WITH_A_DONOR and not needs_the_donor:
            self._sizes.append(({}, context.sizes))
        space = context.space(timed := context.settings(size, **self._sizes[0][0]))
        genome = _genome_to_time(space, timed)
        per_image = 1 / context.speed(genome, timed).epochs_in(1) / len(context.data.train)
        self.slowness = per_image / work_model().seconds_per_image(space, genome)
        self._macs_per_second = space.count(genome)["macs"] / per_image
        self._fastest_macs: dict[str, float] = {}

    def _caps(self, space: FittableSpace, seconds: float) -> dict[str, float]:
        data, size = self._context.data, space.spec.image_size
        work = self._macs_per_second * seconds / len(data.train)
        if space.spec.donor:  # A larger network keeps more of it, which is worth more than the epochs.
            caps = {"macs": max(_balanced_macs(size, work / GOOD_EPOCHS), work / FEWEST_EPOCHS)}
        else:
            params = max(FEWEST_PARAMS, PARAMS_PER_IMAGE * len(data.train))
            caps = {"macs": _balanced_macs(size, work / (1.5 * fast_recipe(data).epochs)), "params": params}
        return caps | {"macs": min(caps["macs"], self._fast_enough(space))}

    def _fast_enough(self, space: FittableSpace) -> float:
        """A limit on this machine's latency becomes one on MACs, from one timing for each space."""
        request, data = self._context.request, self._context.data
        if request.settings.timed_latency and space.name not in self._fastest_macs:
            costs = Limits(request, data).held(space.resized(space.reference()), space)[1]
            self._fastest_macs[space.name] = costs["macs"]
        return self._fastest_macs.get(space.name, math.inf)

    def _limits(self, space: FittableSpace, seconds: float, further: Costs) -> dict[str, Any]:
        """The user's, under those of the time and any further ones, as settings."""
        budget = _capped_budget(space, self._caps(space, seconds)).capped(further)
        microseconds = dict(budget.most).get(BOARD_TIME)
        limits = {name: each for name, each in budget.limits.items() if name in limit_settings()}
        return limits | {"max_latency": microseconds and microseconds / 1000}

    def _niche(self, size: Size, decided: dict[str, Any], fitness: Fitness, tier: int) -> Niche:
        settings = self._context.settings(size, **decided, fitness=FITNESS, draws=1, finalists=0)
        return Niche(settings, self._context.space(settings), fitness, tier)

    def _of_a_space(
        self, decided: dict[str, Any], sizes: list[Size], seconds: float, further: Costs, tier: int
    ) -> Iterator[Niche]:
        """The most promising first."""
        context, limited = self._context, dict[Niche, dict[str, Any]]()
        fitness = fitness_named(FITNESS).aimed(Aim(seconds=seconds / self.slowness, work=work_model()))
        for size in sizes:
            own = decided | self._limits(context.space(context.settings(size, **decided)), seconds, further)
            limited[self._niche(size, own, fitness, tier)] = own
        found = 0
        for niche in sorted(
            limited,
            key=lambda each: (min(SMALLEST_SIDE, max(each.space.spec.image_size)), each.promise),
            reverse=True,
        ):
            size = niche.space.spec.image_size
            is_last_chance = size == sizes[0] and not found
            if found == (PRUNED_SIZES if niche.space.spec.donor else SCRATCH_SIZES):
                return
            if (found and max(size) < SMALLEST_SIDE) or not niche.space.is_workable(is_last_chance):
                continue
            ruled = self._niche(size, limited[niche] | niche.space.rules_for_fit(), fitness, tier)
            if ruled.space.is_workable(is_last_chance):
                found += 1
                yield ruled

    def within(self, seconds: float, further: Costs | None = None, tier: int = 0) -> list[Niche]:
        """Those in which some genome is within the limits, for a training of so many seconds."""
        return [
            niche for each in self._sizes for niche in self._of_a_space(*each, seconds, further or {}, tier)
        ]

    def require_workable_budget(self) -> None:
        """Names a budget that would do, at the smallest image size."""
        context, (decided, sizes) = self._context, self._sizes[-1]
        space = context.space(context.settings(sizes[0], **decided))
        require_workable_budget(space, 5, round_seed(context.request.settings.seed, 0))
