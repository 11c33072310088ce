"""Fit how far readers' tastes differ and drift, by how well the filter predicts the next slate."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.optimize import minimize_scalar

from recgym.config import DAY
from recgym.simulators.evidence import Terms
from recgym.simulators.parameters import Parameters
from recgym.simulators.taste import Inference

MIN_REPEAT_SLATES = 200  # slates of readers who have had one before
MAX_SEARCH_ROWS = 500_000
_MAX_SPREAD = 2.0
# Quicker drift would be a passing interest, and would erase the lasting taste.
_TURNOVERS = (15.0, 30.0, 60.0)
_MIN_DAYS_FOR_DRIFT = 6
# Of log-likelihood. Forgetting also makes up a little for any other fault of the model.
_CLEAR_GAIN, _CLEAR_SHARE = 4.0, 3e-4


def fit_taste(
    terms: Terms, utilities: np.ndarray, learned: Mapping[str, Any], settled: Mapping[str, Any]
) -> tuple[dict[str, float], Inference]:
    """The spreads and the turnover, where the log can tell them, and the filter under them."""
    walk, given_click = terms.walk, settled.get("click_share") is not None
    sample = terms.of_first_readers(MAX_SEARCH_ROWS)
    found: dict[str, float] = {}

    def infer(part: Terms, **trial: float) -> Inference:
        laws = Parameters.parse({**learned, **found, **trial, **settled}, "assume").to_laws()
        return part.infer_taste(laws, utilities, given_click)

    can_tell = {"taste_spread": np.ptp(terms.topics) > 0, "appetite_spread": not given_click}
    if len(walk.order) - len(terms.readers) >= MIN_REPEAT_SLATES:
        for name in (name for name in can_tell if can_tell[name] and name not in settled):
            found[name] = float(
                minimize_scalar(
                    lambda spread, name=name: -infer(sample, **{name: spread}).log_likelihood,
                    bounds=(0, _MAX_SPREAD),
                    options={"xatol": 0.02},
                ).x
            )
    is_long = np.ptp(walk.time) >= _MIN_DAYS_FOR_DRIFT * DAY
    if "taste_spread" in found and is_long and "taste_turnover" not in settled:
        scores = {days: infer(sample, taste_turnover=days).log_likelihood for days in _TURNOVERS}
        best = max(scores, key=scores.__getitem__)
        steady = infer(sample).log_likelihood
        if scores[best] > steady + max(_CLEAR_GAIN, _CLEAR_SHARE * -steady):
            found["taste_turnover"] = best
    return found, infer(terms)
