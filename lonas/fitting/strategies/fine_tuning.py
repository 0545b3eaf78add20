"""Fine-tuning an earlier model (--init), whose network stays as it is."""

from lonas.deploy.untrained import untrained_file
from lonas.fitting.context import FitContext
from lonas.fitting.limits import Limits
from lonas.fitting.strategies.base import Proposal, Strategy
from lonas.loading import network_spec
from lonas.runs.plan import Member
from lonas.spaces.registry import space_type_of


class FineTuning(Strategy):
    name, in_words = "init", "take the earlier model"

    def propose(self, context: FitContext) -> Proposal | None:
        if not context.start:
            return None
        genome, data = context.start.card.genome, context.data
        settings = context.settings(data.image_size)
        spec, limits = context.start.adapted(network_spec(data, settings)), Limits(context.request, data)
        if settings.format == "tflite":  # It refuses another package's layers before they train.
            untrained_file(genome, spec, limits.about(genome), "tflite")
        costs = limits.held(genome, space_type_of(genome)(spec, settings.budget), may_narrow=False)[1]
        member = Member(
            strategy=self.name,
            settings=settings,
            data_fingerprint=data.fingerprint,
            genome=genome,
            latency=costs.get("latency"),
        )
        return Proposal((member,), context.speed(genome, settings).per_image)
