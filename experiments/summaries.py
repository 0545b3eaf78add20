"""Means, rank correlations, and their uncertainty."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import stats

Values = NDArray[np.float64]
RESAMPLES = 1000


def mean_and_error(runs: ArrayLike) -> dict[str, Any]:
    """Over the first axis."""
    values = np.asarray(runs)
    error = stats.sem(values).tolist() if len(values) > 1 else None  # JSON has no NaN.
    return {"mean": values.mean(0).tolist(), "standard_error": error}


def with_interval(statistic: Callable[..., float], *columns: ArrayLike) -> dict[str, float]:
    """The statistic, with a 95% bootstrap interval over the rows."""
    arrays = [np.asarray(column) for column in columns]
    draws = np.random.default_rng(0).integers(len(arrays[0]), size=(RESAMPLES, len(arrays[0])))
    low, high = np.nanpercentile(
        [statistic(*(array[rows] for array in arrays)) for rows in draws], (2.5, 97.5)
    )
    return {"value": statistic(*arrays), "low": float(low), "high": float(high)}


def tau(first: ArrayLike, second: ArrayLike) -> float:
    return float(stats.kendalltau(first, second).statistic)


def _partial(
    correlation: Callable[[Values, Values], float], first: Values, second: Values, size: Values
) -> float:
    both, one, other = correlation(first, second), correlation(first, size), correlation(second, size)
    left = (1 - one**2) * (1 - other**2)
    return float((both - one * other) / np.sqrt(left)) if left > 1e-9 else 0.0


def partial_tau(first: Values, second: Values, size: Values) -> float:
    return _partial(tau, first, second, size)


def partial_spearman(first: Values, second: Values, size: Values) -> float:
    return _partial(lambda a, b: float(stats.spearmanr(a, b).statistic), first, second, size)
