"""A fit's search: DEAP evolves networks of every niche together, for as long as that pays."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from random import Random

from torch.nn import functional

from lonas.boards.targets import TIMED
from lonas.costs.kinds import BOARD_TIME
from lonas.data.batches import Batch, labelled_sample, predicting_batch
from lonas.data.dataset import Split
from lonas.errors import LonasError
from lonas.evolution.engine import Evolution
from lonas.evolution.plan import Plan
from lonas.evolution.state import Candidate, Outcome, SearchState
from lonas.fitting.context import FitContext
from lonas.fitting.joint_space import JointSpace
from lonas.fitting.niches import Niche
from lonas.loading import examples_for_scoring
from lonas.network.weights import Examples
from lonas.runtime.hardware import choose_device
from lonas.runtime.progress import report_progress
from lonas.runtime.seeds import derive_seed
from lonas.searching.scorer import Scorer, Scoring, ScoringJob

# A space's first founder climbs the prior for so many steps for each second of its training, within these
# bounds. The others start from it, and take a share of as many.
STEPS_PER_SECOND, FEWEST_STEPS, MOST_STEPS, LATER_SHARE = 2, 30, 1_500, 0.15
MOST_SCORINGS, SCREEN = 200, 12
# It is not saved as it goes, so it is never long.
SCORING_SHARE, LONGEST_SECONDS = 0.05, 120
# It ends once so many scorings have raised the log odds by less than this, which is about half a point.
PATIENCE, LEAST_GAIN = 6, 0.025


class JointSearch:
    def __init__(self, context: FitContext) -> None:
        self._context, self._until, asked = context, math.inf, context.request.settings
        self._rng = Random(derive_seed("founders", asked.seed))
        self.cost = BOARD_TIME if asked.target == TIMED else "macs"
        self.space, self.state = JointSpace(self.cost), SearchState()

    def found(self, niches: list[Niche], seconds: float) -> list[str]:
        """Add a genome of each to the first population, and return those, best first."""
        space, rng, leaders, founders = self.space, self._rng, dict[str, str](), []
        steps = min(MOST_STEPS, max(FEWEST_STEPS, STEPS_PER_SECOND * seconds))
        for niche in niches:
            if text := space.founder(niche, rng, leader := leaders.get(niche.space.name)):
                founders.append(space.climbed(text, round(steps * (LATER_SHARE if leader else 1)), rng))
                leaders.setdefault(niche.space.name, founders[-1])
        founders.sort(key=space.prior, reverse=True)
        space.founders += founders
        return founders

    @cached_property
    def _examples(self) -> Examples:
        """One survey of the donor serves every image size."""
        return examples_for_scoring(self._context.data, self._context.request.settings.seed, True)

    @cached_property
    def _batch(self) -> Batch | None:
        """At the founders' largest size. None without two images of a class, and then the prior decides."""
        data, niches = self._context.data, (self.space.split(each)[0] for each in self.space.founders)
        largest = max(niches, key=lambda each: each.space.spec.image_size)
        drawing = largest.settings.batch_size, largest.settings.seed, 0, largest.fitness.fewest_per_class
        if data.read_again:
            some = data.train.subset(labelled_sample(data.train, *drawing))
            data = replace(
                data,
                train=Split.whole(data.pixels_at(largest.space.spec.image_size, rows=some.rows), some.labels),
            )
        with suppress(LonasError):
            return predicting_batch(data, *drawing)
        return None

    def _outcome(self, niche: Niche, genome: str) -> Outcome:
        if not self._batch:
            return dict.fromkeys(niche.fitness.scores, 0.0) | {
                niche.fitness.ranking.parts[0]: niche.prior(genome)
            }
        images = functional.interpolate(self._batch.images, niche.space.spec.image_size, mode="area")
        labels = self._batch.labels.numpy()[None]
        job = ScoringJob(
            niche.settings, niche.space.spec, self._examples, niche.fitness, images.numpy()[None], labels
        )
        return job.averaged(Scorer(job, choose_device(niche.settings.device))(Scoring(genome, range(1))))

    def _evaluate(self, genomes: list[str]) -> Iterator[tuple[str, Outcome]]:
        for text in genomes:
            yield text, self._outcome(*self.space.split(text))

    def merit(self, candidate: Candidate) -> float:
        part = self.space.niches[0].fitness.ranking.parts[0]
        return candidate.scores[part] if candidate.scores else -math.inf

    def best(self, scored: list[Candidate]) -> dict[int, Candidate]:
        """Of each tier."""
        viable = sorted((each for each in scored if each.scores), key=self.merit)
        return {self.space.split(each.genome)[0].tier: each for each in viable}

    def _kind(self, text: str) -> tuple[int, str]:
        return self.space.split(text)[0].kind

    def _should_end(self) -> bool:
        """Whatever the time, each space of each tier gets one scoring."""
        scored, now = self.state.scored, self.best(self.state.scored)
        waiting = {*map(self._kind, self.space.founders)} - {self._kind(each.genome) for each in scored}
        if waiting or len(now) < len({self._kind(each)[0] for each in self.space.founders}):
            return False
        if self._context.budget.is_past(self._until):
            return True
        if len(scored) < len(self.space.founders) + PATIENCE:
            return False
        before = self.best(scored[:-PATIENCE])
        return sum(map(self.merit, now.values())) - sum(map(self.merit, before.values())) < LEAST_GAIN

    def _report(self, state: SearchState) -> None:
        done = len(state.scored)
        report_progress(
            "Search", done, done if state.finished else max(done + 1, len(self.space.founders) + PATIENCE)
        )

    def run(self) -> None:
        budget = self._context.budget
        self._until = budget.spent + min(LONGEST_SECONDS, SCORING_SHARE * budget.left)
        space, count = self.space, len(self.space.founders)
        kinds = list(map(self._kind, space.founders))
        # They take turns, in case the time runs out.
        turns = {text: kinds[:place].count(kinds[place]) for place, text in enumerate(space.founders)}
        space.founders.sort(key=turns.__getitem__)
        rounds = max(0, MOST_SCORINGS - count)
        plan = Plan(
            count,
            rounds,
            (rounds, rounds),
            min(3, count),
            (1, 1, 1),
            pareto=self.cost if self._context.request.options.pareto_front else None,
        )
        Evolution(
            space,
            self._evaluate,
            space.niches[0].fitness.ranking,
            plan,
            self._context.request.settings.seed,
            on_change=self._report,
            screen=lambda history, seed: lambda genomes: list(map(space.prior, genomes)),
            screened=SCREEN,
            out_of_time=self._should_end,
        ).run(self.state)
