"""A policy's click rate, from the requests that another policy served."""

from typing import NamedTuple

import numpy as np

from recgym.experiments.estimates.intervals import UNKNOWN, Interval, effective_size, ratio

NAMES = ("replay", "ips", "snips", "direct", "doubly_robust")
MIN_EFFECTIVE_SIZE = 30
_SUPPORT_LEVEL, _SUPPORT_TOLERANCE = 0.999, 0.02


class Evidence(NamedTuple):
    """One entry for each request. Clicks are those in the positions that are being judged."""

    readers: np.ndarray
    positions: np.ndarray  # how many those are
    clicks: np.ndarray
    weights: np.ndarray  # the policy's chance of the logged choice, over the logging policy's
    logged_model: np.ndarray  # the clicks that the click model expects of the logged choice
    policy_model: np.ndarray  # and of the policy's


def find_fault(evidence: Evidence) -> str | None:
    """Why the log cannot tell, if so. True weights average 1 if every choice has support."""
    weights, size = evidence.weights, effective_size(evidence.weights)
    if size < MIN_EFFECTIVE_SIZE:
        return (
            f"the log made its choices too rarely. Its effective sample size is {size:.0f}, and "
            f"an estimate needs {MIN_EFFECTIVE_SIZE}"
        )
    step = weights.sum() / size
    mean = ratio(weights, np.ones(len(weights)), evidence.readers, step, _SUPPORT_LEVEL)
    if mean.high < 1 - _SUPPORT_TOLERANCE:
        return (
            f"the log has no support for about {1 - mean.value:.0%} of its choices. The logging "
            "policy could not make them, or too rarely did"
        )
    if mean.low > 1 + _SUPPORT_TOLERANCE:
        return (
            f"its weights average {mean.value:.2f}, where right propensities and candidates "
            "would give 1"
        )
    return None


def estimate_all(evidence: Evidence, rng: np.random.Generator) -> dict[str, tuple[Interval, float]]:
    """Each estimator's click rate, and its effective sample size."""
    readers, positions, clicks, weights, logged_model, policy_model = evidence
    size = effective_size(weights)
    if find_fault(evidence):
        return dict.fromkeys(NAMES, (UNKNOWN, size))
    step = weights.sum() / size
    # Rejection sampling, without which replay is right only for a log of uniform choices.
    is_kept = rng.random(len(weights)) * weights.max() < weights
    robust = ratio(policy_model + weights * (clicks - logged_model), positions, readers, step)
    # The model's own spread would leave out its bias, which the doubly robust estimate measures.
    direct = float(policy_model.sum() / positions.sum())
    intervals = (
        ratio(is_kept * clicks, is_kept * positions, readers, 1),
        ratio(weights * clicks, positions, readers, step),
        ratio(weights * clicks, weights * positions, readers, step),
        Interval(direct, min(direct, robust.low), max(direct, robust.high)),
        robust,
    )
    sizes = float(is_kept.sum()), *[size] * 4
    return dict(zip(NAMES, zip(intervals, sizes, strict=True), strict=True))
