"""Several niches as one space, so that evolution chooses the image size and the space too."""

from collections.abc import Container
from random import Random

from lonas.costs.kinds import COSTS, Costs
from lonas.fitting.niches import Niche

# The share of the mutations that change the image size.
RESIZING_SHARE = 0.25
FIRST_DRAWS, TRIES = 20, 20


class JointSpace:
    """Its genomes are a niche's number, an @, and a genome of that niche.

    The first population is of `founders`, which climb the prior before any is scored.
    """

    def __init__(self, cost: str) -> None:
        """Every genome has that cost, whether it is limited or not."""
        self.niches: list[Niche] = []
        self.founders: list[str] = []
        self._cost = COSTS[cost]

    def split(self, text: str) -> tuple[Niche, str]:
        number, _, genome = text.partition("@")
        return self.niches[int(number)], genome

    def _joined(self, niche: Niche, genome: str) -> str:
        return f"{self.niches.index(niche)}@{genome}"

    def prior(self, text: str) -> float:
        niche, genome = self.split(text)
        return niche.prior(genome)

    def founder(self, niche: Niche, rng: Random, like: str | None = None) -> str | None:
        """Add the niche, and return the best of a few of its genomes. One is `like`, scaled to its limits."""
        self.niches.append(niche)
        scaled = niche.space.resized(self.split(like)[1] if like else niche.space.reference())
        genomes = [] if niche.space.excess(scaled) else [scaled]
        if not (like and genomes):
            genomes += filter(None, (niche.space.sample(rng, ()) for _ in range(FIRST_DRAWS)))
        return (best := max(genomes, key=niche.prior, default=None)) and self._joined(niche, best)

    def climbed(self, text: str, steps: int, rng: Random) -> str:
        """Hill-climbing on the prior, within its niche."""
        niche, best = self.split(text)
        highest = niche.prior(best)
        for _ in range(steps):
            child = niche.space.random_child(best, rng)
            if child and not niche.space.excess(child) and (odds := niche.prior(child)) > highest:
                best, highest = child, odds
        return self._joined(niche, best)

    def cost(self, genome: str) -> Costs:
        (niche, own), measure = self.split(genome), self._cost.measure
        return {**niche.space.cost(own), **({self._cost.name: measure(niche.space, own)} if measure else {})}

    def sample(self, rng: Random, seen: Container[str]) -> str | None:
        return next((each for each in self.founders if each not in seen), None)

    def mutate(self, genome: str, rng: Random, seen: Container[str]) -> str | None:
        niche, parent = self.split(genome)
        others = [each for each in self.niches if each.kind == niche.kind and each is not niche]
        for _ in range(TRIES):
            moves = bool(others) and rng.random() < RESIZING_SHARE
            home = rng.choice(others) if moves else niche
            child = home.space.resized(parent) if moves else home.space.random_child(parent, rng)
            if child and (text := self._joined(home, child)) not in seen and not home.space.excess(child):
                return text
        return None
