"""Fit the chance that a request ends its visit."""

import numpy as np
import pandas as pd
from scipy.optimize import minimize_scalar
from scipy.special import gammaln

from recgym.features.readers import VISIT_GAP
from recgym.simulators.parameters import VISIT_DEPTHS, VISIT_REQUESTS

_HAZARD_PRIOR = 20  # cases' worth of pull towards the overall hazard
_ALIKE = 200  # a gamma shape beyond which readers differ by too little to matter


def leaving_hazards(steps: pd.DataFrame) -> np.ndarray:
    """The chance that a click ends its visit, by the visit's clicks so far, over all readers."""
    return Leaving(steps, 0).hazards()[1]


class Leaving:
    """Three factors that are fitted in turns.

    One is for the step's click and the visit's clicks, one for its length, and one for the reader.
    """

    def __init__(self, steps: pd.DataFrame, readers: int) -> None:
        length = steps.groupby(steps["starts"].cumsum()).cumcount().clip(upper=VISIT_REQUESTS - 1)
        state = VISIT_DEPTHS * (steps["clicks"] > 0) + steps["depth"].clip(upper=VISIT_DEPTHS - 1)
        # Whether a visit ended is not known in the record's last half hour.
        is_known = steps["time"] + VISIT_GAP <= steps["until"]
        self._ends, self._state, self._length, self._reader = (
            column[is_known].to_numpy()
            for column in (steps["ends"], state, length, steps["reader"])
        )
        self._overall = (self._ends.sum() + 1) / (len(self._ends) + 2)
        self.restlessness, self._readers = np.ones(VISIT_REQUESTS), readers
        self._haste = np.ones(len(self._ends))  # (steps,) their readers' posterior means

    def hazards(self) -> np.ndarray:
        """(2, VISIT_DEPTHS): after a step with no click, and after one with."""
        others = self.restlessness[self._length] * self._haste
        hazards = self._shrunk(self._state, 2 * VISIT_DEPTHS, others, self._overall).reshape(2, -1)
        hazards[1, 0] = hazards[1, 1]
        return hazards.clip(max=0.999)

    def fit(self, by_length: bool, rng: np.random.Generator) -> np.ndarray | None:
        """Each reader's haste, drawn from its gamma posterior; None if they do not differ."""
        for _ in range(10):
            hazards = self.hazards().ravel()[self._state]
            if by_length:
                self.restlessness = self._shrunk(
                    self._length, VISIT_REQUESTS, hazards * self._haste, 1
                )
            chances = hazards * self.restlessness[self._length]
            ended = np.bincount(self._reader, self._ends, self._readers)
            expected = np.bincount(self._reader, chances, self._readers)
            strength = _gamma_strength(ended, expected, 1 - self._overall)
            shape, rate = strength + ended, strength + expected
            self._haste = (shape / rate)[self._reader]
        return rng.gamma(shape, 1 / rate) if strength < _ALIKE else None

    def _shrunk(
        self, groups: np.ndarray, size: int, others: np.ndarray, prior: float
    ) -> np.ndarray:
        pull = _HAZARD_PRIOR * self._overall
        ended = np.bincount(groups, self._ends, size)
        return (ended + pull) / (np.bincount(groups, others, size) + pull / prior)


def _gamma_strength(ended: np.ndarray, expected: np.ndarray, dispersion: float) -> float:
    """The shape of the readers' gamma distribution, for counts less variable than Poisson's."""
    counts, means = ended / dispersion, expected / dispersion

    def misfit(log_shape: float) -> float:
        shape = np.exp(log_shape)
        fit = gammaln(shape + counts) - gammaln(shape) + shape * log_shape
        return -(fit - (shape + counts) * np.log(shape + means)).sum()

    return dispersion * np.exp(minimize_scalar(misfit, bounds=(0, 9), options={"xatol": 0.05}).x)
