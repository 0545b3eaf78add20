"""The first plan: it reads the data, times this machine, and refuses what cannot be done."""

import math
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import torch

from lonas.budget import Budget, limit_settings
from lonas.data.dataset import ImageData
from lonas.data.reading import Reading
from lonas.data.shapes import Size
from lonas.data.sources import at_size
from lonas.deploy.rehearsal import untrained_file
from lonas.errors import LonasError
from lonas.evolution.engine import round_seed
from lonas.evolution.spaces import require_workable_budget
from lonas.fitness.registry import fitness_named
from lonas.fitting import sizing
from lonas.fitting.inheriting import (
    large_sizes,
    macs_of_a_part,
    size_for_the_whole,
    sizes_for_a_donor,
    sizes_in_time,
)
from lonas.fitting.limits import Limits
from lonas.fitting.trying import climbed, typical_score
from lonas.hardware import choose_device
from lonas.loading import announced, network_spec, quietly_read
from lonas.model.remembering import suited_to
from lonas.model.start import Start
from lonas.runs.export_record import About
from lonas.runs.job import TrainingJob
from lonas.runs.plan import FitPlan, FitRequest, Rival
from lonas.settings.config import configuration_of
from lonas.settings.fields import SPACE_WITH_A_DONOR, Settings
from lonas.settings.request import with_absolute_paths
from lonas.spaces.fittable import FittableSpace
from lonas.spaces.registry import space_of
from lonas.training.clock import Clock
from lonas.training.speed import SHORT, Speed
from lonas.training.teaching import Tutor
from lonas.training.timed import CHECK_SHARE, RACE_ENDS, RACE_SHARE
from lonas.training.train import job_for
from lonas.validation import without_none

# What breeding and screening cost for each scoring.
SECONDS_PER_SCORING = 0.17
# The least that the search, the timings, the export and the report take between them.
OVERHEAD_SECONDS = {"onnx": 16, "tflite": 8}
SMALLEST_MARGIN = 2
GPU_ENLARGING = 32
# Trying image sizes may take this share of the time. Each costs about as much as training on so many images.
SIZES_SHARE, IMAGES_PER_SIZE = 0.05, 1_200


def limits_for(request: FitRequest, data: ImageData, genome: str = "") -> Limits:
    about = About(
        classes=data.classes,
        genome=genome,
        data_rules=data.rules,
        pixel_range=data.pixel_range,
        aspects=data.aspects,
    )
    return Limits(request.settings, about, choose_device(request.settings.device), request.options.int8)


def _worth_timing(space: FittableSpace, device: torch.device) -> str:
    """A GPU takes as long over a tiny network as it takes to launch its kernels, whatever its size."""
    reference = space.reference()
    if device.type == "cpu":
        return reference
    return space.within(Budget.of(max_macs=GPU_ENLARGING * space.count(reference)["macs"])).resized(reference)


class _Planner:
    """`decided` grows with each choice, and `data` follows its image size."""

    def __init__(self, request: FitRequest, start: Start | None, tutor: Tutor | None, clock: Clock) -> None:
        self._request, self._start, self._tutor, self._clock = request, start, tutor, clock
        asked, inherited = suited_to(start, request.settings)
        size = asked.image_size or (start and start.card.network.image_size)
        self._decided: dict[str, Any] = {"image_size": size, "channels": asked.channels}
        self.data = data = quietly_read(self._settings, Reading(), inherited)
        self._decided |= {"flips": data.flips}  # At another size, the images might decide otherwise.
        inheriting = without_none(space=SPACE_WITH_A_DONOR, donor=request.options.donor)
        self._sizes, self._missing_donor = (
            ([], None)
            if start
            else sizes_for_a_donor(request, data, partial(self._space, **inheriting), clock)
        )
        if self._sizes:
            self._decided |= inheriting
            # A timing of tiny images would say little of these.
            self.data = at_size(data, sizes_in_time(self._sizes, 0)[-1])
        self._device, self._search_share = choose_device(asked.device), sizing.search_share(self._settings)
        self._overhead = OVERHEAD_SECONDS[str(asked.format)] + (
            math.ceil(tutor.seconds_needed(data, self._device)) if tutor else 0
        )
        self._rivals: dict[str, Rival] = {}
        self._slowness = 1.0

    def _settings_with(self, **undecided: Any) -> Settings:
        """What was said, under what was decided. Every default is derived afresh from the two."""
        return with_absolute_paths(configuration_of(self._request.said | self._decided | undecided).search)

    @property
    def _settings(self) -> Settings:
        return self._settings_with()

    def _space(self, size: Size, **undecided: Any) -> FittableSpace:
        settings = self._settings_with(**undecided)
        space = settings.space_for(replace(network_spec(self.data, settings), image_size=size))
        assert isinstance(space, FittableSpace)
        return space

    def _seconds(self, share: float) -> float:
        """That share of the time for work, less any teacher's check."""
        return max(1, self._clock.left - self._overhead) * share * (1 - 2 * CHECK_SHARE * bool(self._tutor))

    def _timed(self, genome: str) -> tuple[TrainingJob, Speed]:
        job = job_for(genome, self.data, self._settings, SHORT, self._start)
        return job, Speed(job, self.data, self._device, self._start)

    def _with_the_start(self, start: Start) -> float:
        """This and the next two return the seconds that training takes for each image."""
        job, speed = self._timed(start.card.genome)
        limited = type(space_of(job.genome, job.network))(job.network, self._settings.budget)
        limits = limits_for(self._request, self.data, job.genome)
        if self._settings.format == "tflite":  # It refuses another package's layers before they train.
            untrained_file(job.genome, job.network, limits.about, "tflite")
        costs = limits.held(job.genome, limited, may_narrow=False)[1]
        self._rivals = {job.genome: Rival(design=None, latency=costs.get("latency"))}
        return speed.per_image

    def _with_the_whole_donor(self) -> float | None:
        """None if the limits or the time rule that out. It gets the largest images that the time allows."""
        if not self._sizes or self._settings.timed_latency:
            return None
        if not (whole := (space := self._space(self._sizes[-1])).whole()) or space.excess(whole):
            return None
        job, speed = self._timed(whole)
        epochs, pixels = speed.epochs_in(self._seconds(1), job.recipe), math.prod(self.data.image_size)
        if not (size := size_for_the_whole(self._sizes, epochs * pixels)):
            return None
        with suppress(LonasError):  # By its true figures, it is over a limit.
            limits_for(self._request, self.data, whole).held(whole, self._space(size), may_narrow=False)
            self.data, self._rivals = at_size(self.data, size), {whole: Rival(design=None)}
            self._decided["image_size"] = size
            return speed.per_image * math.prod(size) / pixels
        return None

    def _with_a_search(self) -> float:
        settings, model = self._settings, sizing.work_model()
        job, speed = self._timed(_worth_timing(space := self._space(self.data.image_size), self._device))
        self._slowness = speed.per_image / model.seconds_per_image(space, job.genome)
        epochs = speed.epochs_in(self._seconds(1 - self._search_share - RACE_SHARE), job.recipe)
        work = space.cost(job.genome)["macs"] * epochs
        if self._sizes:
            self._size_for_a_donor(work, speed)
            most_macs = macs_of_a_part(self.data.image_size, work)
        else:
            macs = work / sizing.good_epochs(self.data)
            size = settings.image_size or sizing.image_size_for(self.data, job.network, settings.budget, macs)
            self.data, most_macs = at_size(self.data, size), sizing.macs_for(size, macs)
        size = self.data.image_size
        self._decided |= _caps(self._request, self._space(size), self.data, most_macs)
        capped = self._space(size)
        per_image = self._slowness * model.seconds_per_image(capped, capped.resized(capped.reference()))
        per_scoring = fitness_named(settings.fitness).images_per_scoring * per_image + SECONDS_PER_SCORING
        scorings = self._search_share * self._clock.left / per_scoring
        self._decided |= capped.rules_for_fit() | sizing.search_of(scorings)
        self._decided |= {"image_size": size, "draws": 1, "finalists": 0}
        return per_image

    def _size_for_a_donor(self, work: float, speed: Speed) -> None:
        """The largest that suits, and then its neighbours, if there is time to try them."""

        def score(sized: ImageData) -> float:
            space = self._space(sized.image_size)
            capped = space.within(space.budget.capped({"macs": macs_of_a_part(sized.image_size, work)}))
            return typical_score(sized, self._settings, capped)

        self.data = data = at_size(self.data, sizes_in_time(self._sizes, work)[-1])
        sizes, clock = sizes_in_time(large_sizes(data), work), self._clock
        seconds, per_size = (
            SIZES_SHARE * clock.left,
            speed.per_image * (IMAGES_PER_SIZE + len(data.train) / 2),
        )
        is_open = not self._settings.image_size and len(sizes) > 1 and data.image_size in sizes
        if is_open and 2 * per_size <= seconds:
            self.data = climbed(data, sizes, score, partial(clock.is_past, clock.spent + seconds))

    def plan(self) -> FitPlan:
        clock, start, share = self._clock, self._start, self._search_share
        per_image = (
            self._with_the_start(start) if start else self._with_the_whole_donor() or self._with_a_search()
        )
        if (needed := clock.spent + self._overhead + len(self.data.train) * per_image) > clock.total:
            raise LonasError(
                f"--time {clock.total:g}s is too short: here, one epoch and the steps around it"
                f"{', the teacher included,' * bool(self._tutor)} take about {needed:.0f} s. "
                f"Try --time {math.ceil(needed / 30)}m"
            )
        working = clock.left - self._overhead
        return FitPlan(
            request=self._request,
            settings=self._settings,
            data_fingerprint=self.data.fingerprint,
            data_rules=self.data.rules,
            slowness=self._slowness,
            training_seconds=self._seconds(1 - share - RACE_SHARE),
            rivals=self._rivals,
            missing_donor=self._missing_donor,
            joins_validation=True,
            search_until=clock.spent + (share + sizing.SEARCH_OVERRUN) * working,
            race_until=clock.spent + (RACE_ENDS + share - sizing.SEARCH_SHARE) * working,
        )


def first_plan(
    request: FitRequest, start: Start | None, tutor: Tutor | None, clock: Clock
) -> tuple[FitPlan, ImageData]:
    planner = _Planner(request, start, tutor, clock)
    return planner.plan(), announced(planner.data)


def _caps(request: FitRequest, space: FittableSpace, data: ImageData, macs: int) -> dict[str, Any]:
    """The limits that the time and the amount of data set. A latency here becomes one on MACs."""
    require_workable_budget(space, 5, round_seed(request.settings.seed, 0))
    reference = space.reference()
    if request.settings.timed_latency:
        macs = min(macs, int(limits_for(request, data).held(space.resized(reference), space)[1]["macs"]))
    # The least that the space can make, or that a lower limit allows.
    least = Budget(most=space.budget.least) if space.budget.least else Budget.of(max_macs=1)
    smallest = space.cost(space.within(least).resized(reference))
    caps = {"macs": macs} | ({} if space.inherits else {"params": sizing.params_for(len(data.train))})
    caps = {name: max(cap, SMALLEST_MARGIN * smallest[name]) for name, cap in caps.items()}
    limits = {
        name: limit for name, limit in space.budget.capped(caps).limits.items() if name in limit_settings()
    }
    return limits | ({"max_latency": None} if request.settings.timed_latency else {})
