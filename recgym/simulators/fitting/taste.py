"""Fit how fast readers' tastes drift, by how well the filter predicts the next slate."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from recgym.config import DAY
from recgym.simulators.evidence import Terms
from recgym.simulators.parameters import Parameters
from recgym.simulators.taste import Inference

MAX_SEARCH_ROWS = 500_000
# Quicker drift would be a passing interest, and would erase the lasting taste.
_TURNOVERS = (15.0, 30.0, 60.0)
_MIN_DAYS_FOR_DRIFT = 6
# Of log-likelihood. Forgetting also makes up a little for any other fault of the model.
_CLEAR_GAIN, _CLEAR_SHARE = 4.0, 3e-4


def fit_drift(
    terms: Terms, utilities: np.ndarray, settled: Mapping[str, Any]
) -> tuple[dict[str, float], Inference]:
    """The turnover, where the log can tell it, and the filter under it."""
    given = Parameters.parse(settled, "assume")

    def infer(part: Terms, **trial: float) -> Inference:
        laws = given.model_copy(update=trial).to_laws()
        return part.infer_taste(laws, utilities, given.click_share is not None)

    found: dict[str, float] = {}
    is_long = np.ptp(terms.walk.time) >= _MIN_DAYS_FOR_DRIFT * DAY
    if given.taste_spread and is_long and "taste_turnover" not in settled:
        sample = terms.of_first_readers(MAX_SEARCH_ROWS)
        scores = {days: infer(sample, taste_turnover=days).log_likelihood for days in _TURNOVERS}
        best = max(scores, key=scores.__getitem__)
        steady = infer(sample).log_likelihood
        if scores[best] > steady + max(_CLEAR_GAIN, _CLEAR_SHARE * -steady):
            found["taste_turnover"] = best
    return found, infer(terms, **found)
