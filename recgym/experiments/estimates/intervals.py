"""Intervals for ratios of sums over requests, where clicks may be few and weights uneven."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import gammaincinv


class Interval(NamedTuple):
    value: float
    low: float
    high: float


UNKNOWN = Interval(math.nan, math.nan, math.nan)


def ratio(
    parts: np.ndarray, wholes: np.ndarray, readers: np.ndarray, step: float, level: float = 0.95
) -> Interval:
    """sum(parts) / sum(wholes), with the gamma interval of a weighted count.

    It is a normal interval when clicks are many. When they are few it leans upwards as their count
    does, and it keeps a width when there are none.

    Args:
        readers: Whose each term is. One reader's terms may be correlated.
        step: What one more click would typically add to the sum of `parts`.
    """
    total = float(wholes.sum())
    if not total:
        return UNKNOWN
    value, step = float(parts.sum()) / total, step / total
    errors = (parts - value * wholes) / total
    variance = max(np.square(errors).sum(), np.square(np.bincount(readers, errors)).sum())
    low = _quantile(value, variance, (1 - level) / 2)
    high = _quantile(max(value, 0) + step, variance + step**2, (1 + level) / 2)
    return Interval(value, min(low, value), max(high, value))


def effective_size(weights: np.ndarray) -> float:
    """How many equally weighted requests would be as informative (Kish)."""
    return float(weights.sum() ** 2 / np.square(weights).sum()) if weights.any() else 0.0


def _quantile(mean: float, variance: float, chance: float) -> float:
    if mean <= 0 or variance <= (1e-9 * mean) ** 2:
        return max(mean, 0.0)
    return float(gammaincinv(mean**2 / variance, chance) * variance / mean)
