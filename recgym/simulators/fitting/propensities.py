"""Weights that undo the old policy's choices, for a log that says how likely each one was."""

import numpy as np

from recgym.features.events import Events, rows_of
from recgym.logs import Log
from recgym.simulators.evidence import Choices

MAX_IMPORTANCE = 30  # times the mean
_LEAST_REACH = 2.5  # candidates for each article shown


def availability(log: Log, events: Events) -> np.ndarray | None:
    """(impressions,) weights whose sum for an article follows how often it was a candidate.

    At each position, 1 / propensity counts the requests in which the article could still be
    picked, and a showing higher up counts those in which it was already taken. A policy that
    hardly explores says nothing of the candidates that it never picks, and gives None.
    """
    if "propensity" not in log.impressions or log.impressions["propensity"].isna().any():
        return None
    inverse = 1 / log.impressions["propensity"].to_numpy(np.float32).clip(min=1e-9)
    below = (np.repeat(events.sizes.astype("f4"), events.sizes) - events.position).clip(min=0)
    # Truncated importance sampling (Ionides 2008), for an hour's worth of rows.
    rows_per_hour = len(inverse) * 3600 / np.ptp(events.time)
    cap = np.median(inverse) * max(MAX_IMPORTANCE, 3 * rows_per_hour**0.5)
    weights = np.minimum(inverse, np.float32(cap)) + below * (events.position > 0)
    # The weights' mean is the number of candidates that the policy ever picks.
    is_whole = weights.mean() >= 0.8 * np.minimum(inverse, 1e4).mean()
    return weights if is_whole and weights.mean() >= _LEAST_REACH * events.sizes.mean() else None


def importance(available: np.ndarray, events: Events, choices: Choices) -> np.ndarray:
    """(rows,) weights, averaging 1, that make the rows look like random picks of candidates."""
    weights = available[rows_of(events.offsets, choices.queries.requests)]
    weights = np.minimum(weights, MAX_IMPORTANCE * weights.mean())
    return (weights / weights.mean()).astype(np.float32)
