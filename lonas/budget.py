"""What a network costs, the limits on that cost, and counts as people type them."""

import math
import re
from dataclasses import dataclass
from decimal import Decimal
from typing import NamedTuple

from lonas.errors import LonasError

_SUFFIXES = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "b": 10**9}
_COUNT = re.compile(r"(\d[\d_]*\.?\d*|\.\d+)(e\+?\d{1,2})?\s*([kmgb]?)", re.ASCII)
_THOUSANDS = re.compile(r"[1-9]\d{0,2}(,\d{3})+")


class Cost(NamedTuple):
    params: int
    macs: int


@dataclass(frozen=True, slots=True)
class Budget:
    min_params: int | None = None
    max_params: int | None = None
    max_macs: int | None = None

    def excess(self, cost: Cost) -> float:
        """Return how far a cost lies outside the budget, as a sum of log ratios; zero inside."""
        ratios = (
            (self.min_params or 0) / cost.params,
            cost.params / (self.max_params or math.inf),
            cost.macs / (self.max_macs or math.inf),
        )
        return sum(math.log(ratio) for ratio in ratios if ratio > 1)

    def allows(self, cost: Cost) -> bool:
        return self.excess(cost) == 0

    def loosened(self, cost: Cost, margin: float) -> "Budget":
        """Return this budget with every limit at least `margin` times clear of the cost."""

        def raised(limit: int | None, needed: int) -> int | None:
            return limit and max(limit, _three_digits(needed * margin))

        lowered = self.min_params and min(self.min_params, _three_digits(cost.params / margin))
        return Budget(lowered, raised(self.max_params, cost.params), raised(self.max_macs, cost.macs))

    def __str__(self) -> str:
        limits = {"min-params": self.min_params, "max-params": self.max_params, "max-macs": self.max_macs}
        return " ".join(f"--{flag} {_exact_count(limit)}" for flag, limit in limits.items() if limit)


def _three_digits(value: float) -> int:
    return int(float(f"{value:.3g}"))


def _exact_count(count: int) -> str:
    short = format_count(count)
    return short if parse_count(short) == count else str(count)


def parse_count(text: str) -> int:
    """Read 2M, 2m, 500k, 1.5e6, 2_000_000 or 2,000,000."""
    cleaned = text.strip().lower()
    if _THOUSANDS.fullmatch(cleaned):
        cleaned = cleaned.replace(",", "")
    if len(cleaned) < 30 and (match := _COUNT.fullmatch(cleaned)):
        value = Decimal(match[1].replace("_", "") + (match[2] or "")) * _SUFFIXES[match[3]]
        if value == int(value):
            return int(value)
    raise LonasError(f"'{text[:40]}' is not a whole count. Write it like 2M, 500k, 1.5e6 or 2_000_000.")


def format_count(count: int) -> str:
    rounded = float(f"{count:.3g}")
    for suffix, size in (("G", 10**9), ("M", 10**6), ("k", 10**3)):
        if rounded >= size:
            return f"{rounded / size:g}{suffix}"
    return str(count)
