"""The first plan: it reads the data, times this machine, and refuses what cannot be done."""

import math

from lonas.api.loading import announced, network_spec, quietly_read
from lonas.api.remembering import suited_to
from lonas.api.teaching import Tutor
from lonas.api.train import job_for
from lonas.budget import Budget
from lonas.data.dataset import ImageData
from lonas.data.reading import Reading
from lonas.deploy.record import About
from lonas.errors import LonasError
from lonas.evolution.engine import round_seed
from lonas.evolution.spaces import require_workable_budget
from lonas.fitting import sizing
from lonas.fitting.clock import Clock
from lonas.fitting.limits import Limits
from lonas.fitting.speed import Speed
from lonas.hardware import choose_device
from lonas.learned.model import shipped_fit
from lonas.spaces.registry import space_of
from lonas.store.plan import FitPlan, FitRequest, Rival
from lonas.store.settings import Settings
from lonas.training.recipe import TrainingSettings
from lonas.training.start import Start
from lonas.validation import validated

# It stands for what the search will return: of middling speed, and small enough to time at once.
REFERENCE, REFERENCE_BUDGET = "residual-cnn", Budget.of(max_params=40_000)
FAST = TrainingSettings(recipe="fast", epochs=12)
# What a scoring costs, in images trained on, and in seconds to breed and screen.
IMAGES_PER_SCORING, SECONDS_PER_SCORING = 100, 0.17
# The least that the search, the timings, the export and the report take between them.
OVERHEAD_SECONDS = {"onnx": 16, "tflite": 8}
SMALLEST_MACS_MARGIN = 2


def limits_for(request: FitRequest, data: ImageData, genome: str = "") -> Limits:
    about = About(
        classes=data.classes,
        genome=genome,
        data_rules=data.rules,
        pixel_range=data.pixel_range,
        aspects=data.aspects,
    )
    return Limits(request.settings, about, choose_device(request.settings.device))


def _changed(settings: Settings, **changes: object) -> Settings:
    return validated(Settings, settings.model_dump() | changes)


def _reference(data: ImageData, settings: Settings) -> str:
    space = settings.space_type(network_spec(data, settings))
    return space.within(REFERENCE_BUDGET).resized(space.parse(REFERENCE))


def first_plan(
    request: FitRequest, start: Start | None, tutor: Tutor | None, clock: Clock
) -> tuple[FitPlan, ImageData]:
    settings, inherited = suited_to(start, request.settings)
    if start and not settings.image_size:
        settings = _changed(settings, image_size=start.card.network.image_size)
    data = quietly_read(settings, Reading(), inherited)
    job = job_for(start.card.genome if start else _reference(data, settings), data, settings, FAST, start)
    space, speed = space_of(job.genome, job.network), Speed(job, data, choose_device(settings.device))
    slowness = 1.0 if start else speed.per_image / shipped_fit().seconds_per_image(space, job.genome)
    overhead = OVERHEAD_SECONDS[str(settings.format)]
    if tutor:
        overhead += math.ceil(tutor.seconds_needed(data, choose_device(settings.device)))
    seconds = max(1, clock.left - overhead) * (1 - sizing.SEARCH_SHARE - sizing.RACE_SHARE)
    seconds *= 1 - 2 * sizing.CHECK_SHARE * bool(request.options.teacher)
    rivals = {}
    if start:
        epoch_seconds = len(data.train) * speed.per_image
        limited = type(space)(job.network, Budget.of(**settings.limits))
        costs = limits_for(request, data, job.genome).held(job.genome, limited, may_narrow=False)[1]
        rivals = {job.genome: Rival(design=None, race_epochs=1, latency=costs.get("latency"))}
    else:
        affordable = (
            space.cost(job.genome)["macs"] * speed.epochs_in(seconds, job.recipe) / sizing.good_epochs(data)
        )
        size = settings.image_size or sizing.image_size_for(data, settings.limits["max_ram"], affordable)
        settings = _changed(settings, image_size=size)
        data = data if size == data.image_size else quietly_read(settings, Reading())
        settings = _with_caps(request, settings, data, sizing.macs_for(size, affordable))
        search_space = settings.space_for(network_spec(data, settings))
        typical = search_space.resized(_reference(data, settings))
        if settings.limits["max_ram"] and not search_space.rules.narrowest:
            settings = _changed(settings, narrowest=sizing.narrowest_for(search_space))
        per_image = slowness * shipped_fit().seconds_per_image(search_space, typical)
        scorings = sizing.SEARCH_SHARE * clock.left / (IMAGES_PER_SCORING * per_image + SECONDS_PER_SCORING)
        settings = _changed(settings, **sizing.search_of(scorings), draws=1, finalists=0)
        epoch_seconds = len(data.train) * per_image
    if (needed := clock.spent + overhead + epoch_seconds) > clock.total:
        raise LonasError(
            f"--time {clock.total:g}s is too short: here, one epoch and the steps around it"
            f"{', the teacher included,' * bool(tutor)} take about {needed:.0f} s. "
            f"Try --time {math.ceil(needed / 30)}m"
        )
    plan = FitPlan(
        request=request,
        settings=settings,
        data_fingerprint=data.fingerprint,
        slowness=slowness,
        training_seconds=seconds,
        rivals=rivals,
        search_until=clock.spent + sizing.SEARCH_ENDS * (clock.left - overhead),
        race_until=clock.spent + sizing.RACE_ENDS * (clock.left - overhead),
    )
    return plan, announced(data)


def _with_caps(request: FitRequest, settings: Settings, data: ImageData, macs: int) -> Settings:
    """Add the limits that the time and the amount of data set. A latency becomes one on MACs."""
    space = settings.space_for(network_spec(data, settings))
    require_workable_budget(space, 5, round_seed(settings.seed, 0))
    reference = _reference(data, settings)
    if settings.max_latency:
        limits = limits_for(request, data)
        macs = min(macs, int(limits.held(space.resized(reference), space)[1]["macs"]))
    smallest = space.cost(space.within(Budget.of(max_macs=1)).resized(reference))
    caps = {"macs": macs, "params": sizing.params_for(len(data.train))}
    caps = {name: max(cap, SMALLEST_MACS_MARGIN * smallest[name]) for name, cap in caps.items()}
    budget = space.budget if space.budget.least else space.budget.capped(caps)
    return _changed(settings, **budget.limits, max_latency=None)
