"""`lonas fit` with a given genome in the place of its search. The genome comes before the word `fit`."""

import sys

from lonas.__main__ import main as run_lonas
from lonas.fitting.context import FitContext
from lonas.fitting.donor import donor_settings
from lonas.fitting.strategies import STRATEGIES
from lonas.fitting.strategies.base import Proposal, Strategy
from lonas.runs.plan import Member


class Fixed(Strategy):
    name, in_words = "fixed", "take the given network"

    def __init__(self, genome: str) -> None:
        self._genome = genome

    def propose(self, context: FitContext) -> Proposal:
        """It is scaled to the limits, at the size of --image-size."""
        settings = context.settings(
            size := context.sizes[0], **donor_settings(context) if context.has_donor else {}
        )
        genome, fingerprint = context.space(settings).resized(self._genome), context.data_at(size).fingerprint
        return Proposal(
            (Member(strategy=self.name, settings=settings, data_fingerprint=fingerprint, genome=genome),), 0
        )


if __name__ == "__main__":
    STRATEGIES.clear()
    STRATEGIES[Fixed.name] = Fixed(sys.argv.pop(1))
    run_lonas()
