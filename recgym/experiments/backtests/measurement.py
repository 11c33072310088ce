"""What a past test really showed."""

import math

import numpy as np

from recgym.experiments.backtests.arms import PastTest
from recgym.experiments.statistics import Estimate, sampling_margin


def measure_lift(test: PastTest, clicks: np.ndarray, metric: str) -> Estimate:
    """The arm's relative lift. Its interval is by the delta method, and clustered by reader.

    Args:
        clicks: (the log's requests,)
    """
    requests = test.requests if metric == "ctr" else test.requests[test.requests["is_named"]]
    reader = np.unique(requests["reader"], return_inverse=True)[1]
    levels, errors = [], []
    for side in (True, False):
        weight = (requests["weight"] * (requests["is_arm"] == side)).to_numpy()
        parts = np.bincount(reader, weight * clicks[requests.index])
        wholes = np.bincount(reader, weight * requests["shown"])
        wholes = wholes if metric == "ctr" else (wholes > 0).astype(float)
        if not wholes.any():
            return Estimate(math.nan, math.nan)
        levels.append(parts.sum() / wholes.sum())
        errors.append((parts - levels[-1] * wholes) / wholes.sum())
    if not all(levels):  # no click says nothing of how far chance could reach
        return Estimate(-1.0 if levels[1] else math.nan, math.nan)
    ratio = float(levels[0] / levels[1])
    return Estimate(ratio - 1, sampling_margin((errors[0] - ratio * errors[1]) / levels[1]))
