"""Limits on what a network may cost."""

import math
from dataclasses import dataclass

from lonas.costs.kinds import COSTS, Cost, Costs


def limit_settings() -> dict[str, Cost]:
    """The name of each setting that limits a cost."""
    return {
        f"{side}_{cost.name}": cost
        for cost in COSTS.values()
        if not cost.stands_for
        for side in (("min", "max") if cost.has_minimum else ("max",))
    }


@dataclass(frozen=True, slots=True)
class Budget:
    """Pairs of a cost's name and its limit. Both kinds are inclusive."""

    least: tuple[tuple[str, int], ...] = ()
    most: tuple[tuple[str, int], ...] = ()

    @classmethod
    def of(cls, **limits: int | None) -> "Budget":
        """From settings such as `max_params`."""
        least, most = (
            tuple((name, limit) for name in COSTS if (limit := limits.get(f"{side}_{name}")))
            for side in ("min", "max")
        )
        return cls(least, most)

    @property
    def limits(self) -> dict[str, int]:
        sides = (("min", self.least), ("max", self.most))
        return {f"{side}_{name}": limit for side, pairs in sides for name, limit in pairs}

    def excess(self, costs: Costs) -> float:
        """Return how far the costs lie outside the budget, as a sum of log ratios; zero inside."""
        below = [limit / max(1, costs[name]) for name, limit in self.least]
        above = [costs[name] / limit for name, limit in self.most]
        return sum(math.log(ratio) for ratio in below + above if ratio > 1)

    def capped(self, caps: Costs) -> "Budget":
        """Return this budget with no upper limit above the caps."""
        most = dict(self.most)
        return Budget.of(
            **self.limits | {f"max_{name}": min(cap, most.get(name, cap)) for name, cap in caps.items()}
        )

    def loosened(self, costs: Costs, margin: float) -> "Budget":
        """Return this budget with every limit at least `margin` times clear of the costs."""
        return Budget(
            tuple((name, min(limit, _three_digits(costs[name] / margin))) for name, limit in self.least),
            tuple((name, max(limit, _three_digits(costs[name] * margin))) for name, limit in self.most),
        )

    def __str__(self) -> str:
        limits = ((name, COSTS[name.partition("_")[2]], limit) for name, limit in self.limits.items())
        return " ".join(
            f"--{(cost.stands_for or name).replace('_', '-')} {_exactly(limit, cost)}"
            for name, cost, limit in limits
        )


def _three_digits(value: float) -> int:
    return int(float(f"{value:.3g}"))


def _exactly(amount: int, cost: Cost) -> str:
    short = cost.format(amount)
    return short if cost.stands_for or cost.parse(short) == amount else str(amount)
