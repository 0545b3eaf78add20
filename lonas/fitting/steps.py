"""The steps of a fit. Each saves what it decided, so that the same call carries on from any of them."""

import logging
import time
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from lonas.api.exporting import write_export
from lonas.api.loading import with_other_views
from lonas.api.rehearsal import untrained_footprint
from lonas.api.request import Request
from lonas.api.search import resume_search, run_search
from lonas.api.teaching import Tutor
from lonas.api.train import job_for, train_and_save
from lonas.data.dataset import ImageData
from lonas.fitting import sizing
from lonas.fitting.clock import Clock, Pacer
from lonas.fitting.limits import MOST_REHEARSED
from lonas.fitting.planning import FAST, limits_for
from lonas.fitting.request import of_this_machine
from lonas.fitting.speed import FORWARD_SHARE, TIMED_EPOCHS, Speed
from lonas.hardware import choose_device
from lonas.learned.model import Learned, shipped_fit
from lonas.progress import short_duration
from lonas.report.page import write_report
from lonas.report.subject import read_subject
from lonas.store.plan import FitPlan, Rival
from lonas.store.run import CHECKPOINT, PLAN_FILE, read_checkpoint
from lonas.training.estimate import full_size_epochs
from lonas.training.job import TrainingJob
from lonas.training.race import Race
from lonas.training.recipe import TrainingSettings, recipe_for
from lonas.training.start import Start
from lonas.training.summary import TeacherCheck

logger = logging.getLogger(__name__)

FINALISTS = 3
# The rehearsal includes loading the converter, which the real export need not repeat.
EXPORT_SHARE_OF_REHEARSAL, SECONDS_TO_REPORT = 0.4, 3.5
# The test images are run by the saved model four times and by the file once, and some images calibrate.
TEST_PASSES, CALIBRATION_PASSES = 5, 1_000
TIMED_SHARE_OF_TIME = 0.015


@dataclass
class Steps:
    plan: FitPlan
    folder: Path
    data: ImageData
    clock: Clock
    start: Start | None
    tutor: Tutor | None

    def save(self) -> None:
        self.plan.write(self.folder / PLAN_FILE)

    def search(self) -> None:
        """It locks the folder itself."""
        plan, settings = self.plan, self.plan.settings
        if plan.rivals:
            return
        out_of_time = partial(self.clock.is_past, plan.search_until)
        if (self.folder / CHECKPOINT).exists():
            here = of_this_machine(settings)
            result = resume_search(self.folder, **here, data=self.data, out_of_time=out_of_time)
        else:
            aim = Learned(
                fit=shipped_fit(), seconds=plan.training_seconds / plan.slowness / self._pixel_share
            )
            request = Request(settings, plan.request.training, None)
            result = run_search(request, self.folder, aim, self.data, out_of_time)
        if out_of_time() and len(result.history) < settings.plan.scorings:
            self._note(
                f"The search stopped after {len(result.history)} of {settings.plan.scorings} networks, "
                "to leave time for training."
            )

    def _note(self, cut: str) -> None:
        if cut not in self.plan.cuts:
            logger.info("%s", cut)
            self.plan.cuts.append(cut)

    @property
    def _pixel_share(self) -> float:
        recipe = recipe_for(FAST, self.data.epochs, len(self.data.train))
        return full_size_epochs(recipe, self.data.image_size) / recipe.epochs

    def train_and_export(self) -> None:
        plan = self.plan
        if not plan.winner:
            self._race()
        self.data = with_other_views(self.data, sizing.can_zoom(self.data))
        data, check, digest = self._teach()
        if not plan.training:
            self._schedule(data)
        assert plan.winner and plan.training
        job = job_for(plan.winner, data, plan.settings, plan.training, self.start)
        job, device = job.model_copy(update={"teacher": digest}), choose_device(plan.settings.device)
        pace = Pacer(self.clock, plan.epoch_seconds, plan.closing_seconds, self._most_epochs(data))
        train_and_save(
            job, data, plan.settings, self.folder, device, False, plan.heats, check, self.start, pace
        )
        options = plan.request.options
        write_export(self.folder, self.folder / plan.export_name, self.data, options.int8, options.c_header)
        plan.finished = True
        # A fit is not finished without its report.
        write_report(replace(read_subject(self.folder), fit=plan))
        self.save()

    def _training(self, recipe: str, epochs: float) -> TrainingSettings:
        changes = {"recipe": recipe, "epochs": max(1, round(epochs)), "compile": False}
        return self.plan.request.training.model_copy(update=changes)

    def _job(self, genome: str, training: TrainingSettings, data: ImageData | None = None) -> TrainingJob:
        return job_for(genome, data or self.data, self.plan.settings, training, self.start)

    def _rivals(self) -> dict[str, Rival]:
        """The finalists and the designs that the fitness likes best, as many as there is time to race."""
        plan, checkpoint = self.plan, read_checkpoint(self.folder)
        space, learned = plan.settings.space_for(checkpoint.network), checkpoint.learned
        assert learned
        finalists = [candidate.genome for candidate in checkpoint.standings]
        speed = Speed(self._job(finalists[0], FAST), self.data, choose_device(plan.settings.device))
        slowness = speed.per_image / learned.fit.seconds_per_image(space, finalists[0])
        # Against the plan, a machine that has become busy leaves this share of the epochs.
        share = plan.slowness / slowness * self.clock.left * (1 - sizing.RACE_SHARE) / plan.training_seconds
        foreseen = plan.training_seconds / (
            speed.per_image / slowness * plan.slowness * len(self.data.train) * self._pixel_share
        )
        if share < sizing.STARVED_SHARE and share * foreseen < sizing.good_epochs(self.data):
            macs = int(space.cost(finalists[0])["macs"] * max(share, 1 / sizing.MOST_SHRINKING))
            smaller = space.within(space.budget.capped({"macs": macs}))
            if fitting := [
                each for each in map(smaller.resized, finalists[:MOST_REHEARSED]) if not smaller.excess(each)
            ]:
                space, finalists = smaller, list(dict.fromkeys(fitting))
                self._note("Training is slower than foreseen, so the networks were made smaller.")
        seconds = sizing.RACE_SHARE * self.clock.left / slowness / len(self.data.train) / self._pixel_share

        def epochs(genome: str) -> float:
            return min(
                seconds / learned.fit.seconds_per_image(space, genome), sizing.most_epochs(self.data, 0)
            )

        count = sizing.rivals_for(epochs(finalists[0]), len(self.data.train))
        designs = {
            genome: name
            for name in space.designs
            if not space.excess(genome := space.resized(type(space)(space.spec).parse(name)))
        }
        limits, worth = limits_for(plan.request, self.data, finalists[0]), partial(learned.accuracy, space)
        admitted = limits.best_held(finalists, space, min(FINALISTS, (count + 1) // 2), worth)
        ranked_designs = sorted(designs, key=worth, reverse=True)
        admitted |= limits.best_held(ranked_designs, space, count - len(admitted), worth)
        if not admitted:  # This refuses it again, with limits that would do.
            held, costs = limits.held(finalists[0], space)
            admitted = {held: (finalists[0], costs)}
        fair = sizing.fair_race_epochs({genome: epochs(genome) for genome in admitted}, self.data)
        return {
            genome: Rival(design=designs.get(source), race_epochs=fair[genome], latency=costs.get("latency"))
            for genome, (source, costs) in admitted.items()
        }

    def _race(self) -> None:
        plan = self.plan
        if not plan.rivals:
            plan.rivals = self._rivals()
            self.save()
        training = self._training("fast", 1)
        jobs = [
            self._job(genome, self._training("fast", each.race_epochs))
            for genome, each in plan.rivals.items()
        ]
        winner = jobs[0]
        if len(jobs) > 1:
            # The search's finalists usually end ahead, which a few hundred images cannot show.
            designs = {genome for genome, rival in plan.rivals.items() if rival.design}
            race = Race(
                self.data,
                training,
                self.folder,
                choose_device(plan.settings.device),
                designs,
                partial(self.clock.is_past, plan.race_until),
            )
            winner, heats = race.run(jobs, lambda job: False)
            if race.was_cut:
                self._note("The race was stopped, to leave time for training. Its leader is trained.")
            plan.heats = [
                heat.model_copy(update={"design": plan.rivals[heat.genome].design}) for heat in heats
            ]
        elif not self.start:
            self._note("There is no race: the time allows heats for only one network, the search's best.")
        began = time.monotonic()
        about = limits_for(plan.request, self.data).about
        untrained_footprint(winner.genome, winner.network, about, str(plan.request.settings.format))
        plan.closing_seconds = EXPORT_SHARE_OF_REHEARSAL * (time.monotonic() - began) + SECONDS_TO_REPORT
        plan.winner = winner.genome
        self.save()

    def _teach(self) -> tuple[ImageData, TeacherCheck | None, str | None]:
        """Return the data to train on, the teacher's check, and its digest if it is used."""
        plan = self.plan
        if not self.tutor:
            return self.data, None, None
        assert plan.winner
        lesson = self.tutor.lesson(self.data, plan.settings, self.folder)
        taught = lesson.taught()
        job = self._job(plan.winner, FAST, taught)
        if not plan.check_epochs:
            speed = Speed(job, taught, choose_device(plan.settings.device))
            epochs = speed.epochs_in(sizing.CHECK_SHARE / 2 * self.clock.left, job.recipe)
            plan.check_epochs = max(1, min(round(epochs), self.data.epochs))
            self.save()
        check = lesson.check(job, plan.check_epochs, self._training("fast", 1), self.start)
        return (taught, check, lesson.digest) if check.is_used else (self.data, check, None)

    def _most_epochs(self, data: ImageData) -> int:
        best_heat = max((heat.validation_accuracy for heat in self.plan.heats), default=0)
        return sizing.most_epochs(data, best_heat)

    def _schedule(self, data: ImageData) -> None:
        """Give the winner the epochs that the remaining time holds."""
        plan, device = self.plan, choose_device(self.plan.settings.device)
        assert plan.winner
        job = self._job(plan.winner, FAST, data)
        speed = Speed(job, data, device)
        most = self._most_epochs(data)
        epochs = min(most, speed.epochs_in(self.clock.left, job.recipe))
        name = sizing.recipe_name(epochs, data)
        job = self._job(plan.winner, self._training(name, epochs), data)
        steps = int(
            speed.epochs_in(TIMED_SHARE_OF_TIME * self.clock.left, job.recipe)
            * len(data.train)
            / job.recipe.batch_size
            / TIMED_EPOCHS
        )
        if steps > 1 or name != "fast":
            speed = Speed(job, data, device, min(8, max(1, steps)))
        passes = TEST_PASSES * len(data.test) + CALIBRATION_PASSES * plan.request.options.int8
        closing = plan.closing_seconds + passes * FORWARD_SHARE * speed.per_image
        affordable = speed.epochs_in(self.clock.left - closing, job.recipe)
        plan.training, plan.closing_seconds = self._training(name, min(most, affordable + 0.4)), closing
        plan.epoch_seconds = speed.epoch_seconds(self._job(plan.winner, plan.training, data).recipe)
        self.save()
        sooner = " More would add nothing, so this fit will end early." if affordable > 1.1 * most else ""
        logger.info(
            "Plan: %d epochs of the %s recipe, in about %s.%s",
            plan.training.epochs,
            name,
            short_duration(min(sum(plan.epoch_seconds), max(0, self.clock.left))),
            sooner,
        )
