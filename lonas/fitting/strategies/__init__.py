"""The ways to fit. A new one is a file here, and its place in `STRATEGIES`."""

from lonas.fitting.strategies.base import Strategy
from lonas.fitting.strategies.fine_tuning import FineTuning
from lonas.fitting.strategies.search import Search
from lonas.fitting.strategies.whole import WholeDonor

# The first that makes a proposal is taken.
STRATEGIES: dict[str, Strategy] = {each.name: each for each in (FineTuning(), WholeDonor(), Search())}
