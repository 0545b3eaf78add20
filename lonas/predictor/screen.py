"""A predictor as the main search's screen: fitted on the run so far, it picks among unscored children."""

import math
from collections.abc import Callable

from lonas.evolution.ranking import Ranking
from lonas.evolution.state import Candidate
from lonas.predictor.fit import fit
from lonas.spaces.encoding import Family

# The newest genomes only, so that a round's cost stops growing in a long search.
FITTED_ON = 512


def fitted_screen(
    family: Family, ranking: Ranking, history: list[Candidate], seed: int
) -> Callable[[list[str]], list[float]]:
    merits = ranking.merits(history)
    labelled = {each.genome: merits.get(each.genome, -math.inf) for each in history[-FITTED_ON:]}
    if len(labelled) < 2:
        return lambda genomes: [0.0] * len(genomes)
    return fit(family, labelled, seed).predict
