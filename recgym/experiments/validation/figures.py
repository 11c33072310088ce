"""A figure of fidelity, and the distances that several of them use."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.stats import ks_2samp

from recgym.simulators.fitting.visits import MIN_CASES

Samples = dict[str, np.ndarray]  # by source
Curves = dict[str, tuple[np.ndarray, np.ndarray]]
"""The x and y of a plot's lines, by source."""
REAL, SIMULATED, BASELINE, EARLIER = "real", "simulated", "baseline", "real, earlier"
NO_SLATES = "a click-only log does not say what was shown"


@dataclass(frozen=True)
class Figure:
    """NaN stands for what could not be measured."""

    value: float = math.nan
    baseline: float = math.nan
    floor: float = math.nan
    details: dict[str, Any] = field(default_factory=dict)
    curves: Curves = field(default_factory=dict)
    lack: str = ""
    chance: float = math.nan
    """What luck alone could make of a true world's figure, where that can be worked out."""

    def to_json(self, name: str, limit: float) -> dict[str, Any]:
        values = {name: self.value, f"{name}_baseline": self.baseline, f"{name}_floor": self.floor}
        values[f"{name}_limit"] = limit
        return {
            key: value if isinstance(value, str) else None if math.isnan(value) else round(value, 6)
            for key, value in (values | self.details).items()
        }


def compare(
    samples: Samples,
    distance: Callable[[np.ndarray, np.ndarray], float],
    curve: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]],
    cases: str,
    details: dict[str, Any] | None = None,
) -> Figure:
    samples = {source: sample for source, sample in samples.items() if len(sample) >= MIN_CASES}
    if not {REAL, SIMULATED} <= samples.keys():
        return Figure(lack=f"there are fewer than {MIN_CASES} {cases} to compare")
    value, baseline, floor = (
        distance(samples[REAL], samples[source]) if source in samples else math.nan
        for source in (SIMULATED, BASELINE, EARLIER)
    )
    curves = {source: curve(samples[source]) for source in samples}
    return Figure(value, baseline, floor, details or {}, curves)


def relative_errors(amounts: dict[str, float], **details: Any) -> Figure:
    value, baseline, floor = (
        abs(amounts.get(source, math.nan) / amounts[REAL] - 1)
        for source in (SIMULATED, BASELINE, EARLIER)
    )
    # A true world would miss these days' news too, as the baseline does.
    return Figure(value, baseline, floor, details, chance=baseline)


def kolmogorov_smirnov(first: np.ndarray, second: np.ndarray) -> float:
    return float(ks_2samp(first, second, method="asymp").statistic)


def cumulative(sample: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    levels = np.linspace(0.005, 0.995, 199)
    return np.maximum(np.quantile(sample, levels), 0.05), 100 * levels


def total_variation(first: np.ndarray, second: np.ndarray) -> float:
    """Between two samples of whole numbers from 0."""
    size = int(max(first.max(), second.max())) + 1
    return float(np.abs(shares(first, size) - shares(second, size)).sum() / 2)


def shares(sample: np.ndarray, size: int) -> np.ndarray:
    return np.bincount(sample.astype(int), minlength=size) / len(sample)
