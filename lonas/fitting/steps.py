"""The steps of a fit. Each saves what it decided, so that the same call carries on from any of them."""

from dataclasses import replace
from functools import partial
from random import Random

from lonas.deploy.exporting import write_export
from lonas.evolution.spaces import sample_distinct
from lonas.fitness.base import Aim
from lonas.fitness.registry import fitness_named
from lonas.fitting import sizing
from lonas.fitting.inheriting import FEWEST_EPOCHS, can_tell_finalists_apart, scratch_could_win
from lonas.fitting.planning import limits_for
from lonas.fitting.request import of_this_machine
from lonas.report.page import write_report
from lonas.report.subject import read_subject
from lonas.runs.plan import FitPlan, Rival
from lonas.runs.run import CHECKPOINT, read_checkpoint
from lonas.runs.summary import FROM_SCRATCH
from lonas.searching.search import resume_search, run_search
from lonas.settings.recipe import AUTO, recipe_for
from lonas.settings.request import Request
from lonas.spaces.base import Space
from lonas.spaces.fittable import FittableSpace
from lonas.training import timed
from lonas.training.estimate import full_size_epochs
from lonas.training.speed import SHORT

FINALISTS, MOST_RESIZED, DRAWN_FROM_SCRATCH = 3, 8, 48
# Loading the converter, converting, and the report.
CLOSING_SECONDS = {"onnx": 10, "tflite": 4}
CALIBRATION_PASSES = 1_000
# The int8 file of inherited weights usually needs mending.
MENDING_PASSES = 3_000


class Steps:
    def __init__(self, plan: FitPlan, course: timed.TimedCourse) -> None:
        self._plan, self._course, self._data, self._clock = plan, course, course.data, course.clock
        has_donor = sizing.inherits(plan.settings) or bool(course.start and course.start.origin.donor)
        int8_passes = CALIBRATION_PASSES + MENDING_PASSES * has_donor
        course.closing_passes = len(self._data.test) + int8_passes * plan.request.options.int8

    @property
    def _aim(self) -> Aim:
        recipe = recipe_for(
            SHORT.model_copy(update={"recipe": "fast"}), self._data.epochs, len(self._data.train)
        )
        pixel_share = full_size_epochs(recipe, self._data.image_size) / recipe.epochs
        return Aim(
            seconds=self._plan.training_seconds / self._plan.slowness / pixel_share, work=sizing.work_model()
        )

    def search(self) -> None:
        """It locks the folder itself."""
        plan, settings, folder = self._plan, self._plan.settings, self._course.folder
        if plan.rivals:
            if (folder / CHECKPOINT).exists():
                read_checkpoint(folder).require_its_donor()
            return
        out_of_time = partial(self._clock.is_past, plan.search_until)
        if (folder / CHECKPOINT).exists():
            result = resume_search(
                folder, **of_this_machine(settings), data=self._data, out_of_time=out_of_time
            )
        else:
            request = Request(settings, plan.request.training, fitness_named(settings.fitness))
            result = run_search(request, folder, self._aim, self._data, out_of_time)
        if out_of_time() and len(result.history) < settings.plan.scorings:
            self._course.note(
                f"The search stopped after {len(result.history)} of {settings.plan.scorings} networks, "
                "to leave time for training."
            )

    def train_and_export(self) -> None:
        plan, course, options = self._plan, self._course, self._plan.request.options
        if not plan.rivals:
            course.admit(self._rivals())
        plan.closing_seconds = plan.closing_seconds or CLOSING_SECONDS[str(plan.request.settings.format)]
        if len(plan.rivals) == 1 and not (course.start or sizing.inherits(plan.settings)):
            course.note("There is no race: the time allows heats for only one network, the search's best.")
        summary = course.run({genome: rival.design for genome, rival in plan.rivals.items()})
        export = course.folder / plan.export_name
        write_export(
            course.folder,
            export,
            self._data,
            options.int8,
            options.c_header,
            tested=summary.test,
            example=options.example,
        )
        plan.finished = True
        # A fit is not finished without its report.
        write_report(replace(read_subject(course.folder), fit=plan))
        course.save()

    def _affordable(self, space: Space, finalists: list[str]) -> tuple[Space, list[str]]:
        """Smaller ones, if a machine that has become busy would leave them too few epochs."""
        best = finalists[0]
        epochs = self._course.epochs_in((1 - timed.RACE_SHARE) * self._clock.left, best)
        share = epochs * len(self._data.train) / (self._aim.images_for(space, best) or 1)
        good_epochs = (
            FEWEST_EPOCHS if sizing.inherits(self._plan.settings) else sizing.good_epochs(self._data)
        )
        if share >= sizing.STARVED_SHARE or epochs >= good_epochs:
            return space, finalists
        macs = int(space.cost(best)["macs"] * min(1, max(share, 1 / sizing.MOST_SHRINKING)))
        smaller = space.within(space.budget.capped({"macs": macs}))
        resized = dict.fromkeys(map(smaller.resized, finalists[:MOST_RESIZED]))
        if not (fitting := [each for each in resized if not smaller.excess(each)]):
            return space, finalists
        self._course.note("Training is slower than foreseen, so the networks were made smaller.")
        return smaller, fitting

    def _from_scratch(self, space: Space) -> tuple[Space, dict[str, str]]:
        """The best of a few drawn genomes, by their space's own fitness, if any is within the budget."""
        settings = self._plan.request.settings
        own = settings.space_for(space.spec).within(
            space.budget.capped({"params": sizing.params_for(len(self._data.train))})
        )
        assert isinstance(own, FittableSpace)
        own = type(own)(own.spec, own.budget, own.rules.model_copy(update=own.rules_for_fit()))
        guess = fitness_named(settings.fitness).aimed(self._aim).screen(own) or _alike
        drawn = sample_distinct(own, DRAWN_FROM_SCRATCH, Random(settings.seed))
        return own, dict.fromkeys(sorted(drawn, key=guess)[-1:], FROM_SCRATCH)

    def _rivals(self) -> dict[str, Rival]:
        """The finalists and the designs that the fitness likes best, as many as there is time to race."""
        plan, checkpoint = self._plan, read_checkpoint(self._course.folder)
        finalists = [candidate.genome for candidate in checkpoint.standings]
        space, finalists = self._affordable(plan.settings.space_for(checkpoint.network), finalists)
        epochs = self._course.epochs_in(timed.RACE_SHARE * self._clock.left, finalists[0])
        count = sizing.rivals_for(min(epochs, timed.most_epochs(self._data, 0)), len(self._data.train))
        # The rules steer the search, and leave the designs as they are.
        unruled = type(space)(space.spec, space.budget)
        designs = {
            genome: name
            for name in space.designs
            if not space.excess(genome := unruled.resized(type(space)(space.spec).parse(name)))
        }
        is_open = sizing.inherits(plan.settings) and plan.request.options.space == AUTO
        # With no guess from the fitness, the earlier is the better.
        worth = checkpoint.fitness.screen(space) or _alike
        if is_open and count > 1 and scratch_could_win(self._data, epochs / timed.RACE_SHARE):
            (unruled, designs), worth = self._from_scratch(space), _alike
        if sizing.inherits(plan.settings) and not can_tell_finalists_apart(self._data):
            count = min(count, 1 + len(designs))
        limits = limits_for(plan.request, self._data, finalists[0])
        admitted = limits.first_held(finalists, space, min(FINALISTS, (count + 1) // 2))
        admitted |= limits.first_held(
            sorted(designs, key=worth, reverse=True), unruled, count - len(admitted)
        )
        if not admitted:  # This refuses it again, with limits that would do.
            held, costs = limits.held(finalists[0], space)
            admitted = {held: (finalists[0], costs)}
        return {
            genome: Rival(design=designs.get(source), latency=costs.get("latency"))
            for genome, (source, costs) in admitted.items()
        }


def _alike(genome: str) -> float:
    return 0
