"""The first plan: it reads the data, times this machine, and refuses what cannot be done."""

import math
from typing import Any

import torch

from lonas.budget import Budget, limit_settings
from lonas.data.dataset import ImageData
from lonas.data.reading import Reading
from lonas.data.sources import at_size
from lonas.errors import LonasError
from lonas.evolution.engine import round_seed
from lonas.evolution.spaces import require_workable_budget
from lonas.fitness.registry import fitness_named
from lonas.fitting import sizing
from lonas.fitting.inheriting import GOOD_EPOCHS, size_for, with_a_donor
from lonas.fitting.limits import Limits
from lonas.hardware import choose_device
from lonas.loading import announced, network_spec, quietly_read
from lonas.model.remembering import suited_to
from lonas.model.start import Start
from lonas.runs.export_record import About
from lonas.runs.plan import FitPlan, FitRequest, Rival
from lonas.settings.config import configuration_of
from lonas.settings.fields import Settings
from lonas.settings.request import with_absolute_paths
from lonas.spaces.fittable import FittableSpace
from lonas.spaces.registry import space_of
from lonas.training.clock import Clock
from lonas.training.speed import SHORT, Speed
from lonas.training.teaching import Tutor
from lonas.training.timed import CHECK_SHARE, RACE_ENDS, RACE_SHARE
from lonas.training.train import job_for

# What breeding and screening cost for each scoring.
SECONDS_PER_SCORING = 0.17
# The least that the search, the timings, the export and the report take between them.
OVERHEAD_SECONDS = {"onnx": 16, "tflite": 8}
SMALLEST_MARGIN = 2
GPU_ENLARGING = 32


def limits_for(request: FitRequest, data: ImageData, genome: str = "") -> Limits:
    about = About(
        classes=data.classes,
        genome=genome,
        data_rules=data.rules,
        pixel_range=data.pixel_range,
        aspects=data.aspects,
    )
    return Limits(request.settings, about, choose_device(request.settings.device), request.options.int8)


def _planned(request: FitRequest, decided: dict[str, Any]) -> Settings:
    """What was said, under what was decided. Every default is derived afresh from the two."""
    return with_absolute_paths(configuration_of(request.said | decided).search)


def _space(settings: Settings, data: ImageData) -> FittableSpace:
    space = settings.space_for(network_spec(data, settings))
    assert isinstance(space, FittableSpace)
    return space


def _worth_timing(space: FittableSpace, device: torch.device) -> str:
    """A GPU takes as long over a tiny network as it takes to launch its kernels, whatever its size."""
    reference = space.reference()
    if device.type == "cpu":
        return reference
    return space.within(Budget.of(max_macs=GPU_ENLARGING * space.count(reference)["macs"])).resized(reference)


def first_plan(
    request: FitRequest, start: Start | None, tutor: Tutor | None, clock: Clock
) -> tuple[FitPlan, ImageData]:
    asked, inherited = suited_to(start, request.settings)
    size = asked.image_size or (start and start.card.network.image_size)
    decided: dict[str, Any] = {"image_size": size, "channels": asked.channels}
    data = quietly_read(settings := _planned(request, decided), Reading(), inherited)
    decided |= {"flips": data.flips}  # At another size, the images might decide otherwise.
    inheriting, sizes = ({}, []) if start else with_a_donor(request, data)
    settings = _planned(request, decided := decided | inheriting)
    device, search_share = choose_device(settings.device), sizing.search_share(settings)
    timed = start.card.genome if start else _worth_timing(_space(settings, data), device)
    job = job_for(timed, data, settings, SHORT, start)
    space = space_of(job.genome, job.network)
    speed = Speed(job, data, device)
    overhead = OVERHEAD_SECONDS[str(settings.format)] + (
        math.ceil(tutor.seconds_needed(data, device)) if tutor else 0
    )
    seconds = max(1, clock.left - overhead) * (1 - search_share - RACE_SHARE)
    seconds *= 1 - 2 * CHECK_SHARE * bool(tutor)
    rivals, slowness, per_image = {}, 1.0, speed.per_image
    if start:
        limited = type(space)(job.network, settings.budget)
        costs = limits_for(request, data, job.genome).held(job.genome, limited, may_narrow=False)[1]
        rivals = {job.genome: Rival(design=None, latency=costs.get("latency"))}
    else:
        slowness = speed.per_image / sizing.work_model().seconds_per_image(space, job.genome)
        good_epochs = GOOD_EPOCHS if inheriting else sizing.good_epochs(data)
        macs = space.cost(job.genome)["macs"] * speed.epochs_in(seconds, job.recipe) / good_epochs
        size = (
            size_for(sizes, macs)
            if sizes
            else sizing.image_size_for(data, job.network, settings.budget, macs)
        )
        data = at_size(data, settings.image_size or size)
        decided |= _caps(request, _space(settings, data), data, sizing.macs_for(data.image_size, macs))
        capped = _space(_planned(request, decided), data)
        per_image = slowness * sizing.work_model().seconds_per_image(
            capped, capped.resized(capped.reference())
        )
        per_scoring = fitness_named(settings.fitness).images_per_scoring * per_image + SECONDS_PER_SCORING
        decided |= capped.rules_for_fit() | sizing.search_of(search_share * clock.left / per_scoring)
        decided |= {"image_size": data.image_size, "draws": 1, "finalists": 0}
    if (needed := clock.spent + overhead + len(data.train) * per_image) > clock.total:
        raise LonasError(
            f"--time {clock.total:g}s is too short: here, one epoch and the steps around it"
            f"{', the teacher included,' * bool(tutor)} take about {needed:.0f} s. "
            f"Try --time {math.ceil(needed / 30)}m"
        )
    plan = FitPlan(
        request=request,
        settings=_planned(request, decided),
        data_fingerprint=data.fingerprint,
        data_rules=data.rules,
        slowness=slowness,
        training_seconds=seconds,
        rivals=rivals,
        search_until=clock.spent + (search_share + sizing.SEARCH_OVERRUN) * (clock.left - overhead),
        race_until=clock.spent + (RACE_ENDS + search_share - sizing.SEARCH_SHARE) * (clock.left - overhead),
    )
    return plan, announced(data)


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
