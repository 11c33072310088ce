"""The likelihood of a slate's order, given which articles are in it.

The candidates run a race, in which each takes an exponential time at the rate exp(score), and the
first to finish are shown in that order. That is a Plackett-Luce draw. The log lacks the candidates
that lost, so they are stood for by one rival, whose rate is a given multiple of the harmonic mean
of the winners'. Conditioning on the winners takes out how often each article was a candidate. It
needs an integral over the race's length, which is taken at its mode.
"""

import math

import numpy as np

from recgym.compiled import kernel
from recgym.simulators.fitting.regression import RowFit

_LARGEST_GAP = 100.0  # between two scores, before their rates would overflow
NOISE_SPREAD = math.pi / 6**0.5  # Gumbel's standard deviation


class OrderLikelihood:
    def __init__(self, offsets: np.ndarray) -> None:
        """A slate's rows run from its top."""
        self._offsets, self._lengths = offsets, np.ones(len(offsets) - 1)
        self.log_rivals = 0.0
        """The log of that multiple."""
        self._scratch = np.empty((3, np.diff(offsets).max()))
        self._spent, self._allowed = np.empty((2, offsets[-1]), np.float32)

    def __call__(self, scores: np.ndarray, _: np.ndarray) -> RowFit:
        slope, curvature = np.empty((2, len(scores)), np.float32)
        state = self._lengths, self._scratch, self._spent, self._allowed
        fit = _race_all(self._offsets, scores, self.log_rivals, *state, slope, curvature)
        return RowFit(fit, slope, curvature)

    def luck(self) -> np.ndarray:
        """(rows,) the noise with which each was shown, in standard deviations."""
        return (-np.log(self._spent.clip(1e-30)) - np.euler_gamma) / NOISE_SPREAD

    def lateness(self) -> np.ndarray:
        """(rows,) that noise as a quantile, among the showings of an article with its score."""
        return np.expm1(-self._spent) / np.expm1(-self._allowed)


@kernel
def _race_all(
    offsets: np.ndarray,
    scores: np.ndarray,
    log_rivals: float,
    lengths: np.ndarray,
    scratch: np.ndarray,
    spent: np.ndarray,
    allowed: np.ndarray,
    slope: np.ndarray,
    curvature: np.ndarray,
) -> float:
    """`lengths` are kept between calls, as first guesses, in units of the rival's mean time."""
    rates, running, cuts = scratch[0], scratch[1], scratch[2]
    fit, multiple = 0.0, math.exp(log_rivals)
    for slate in range(len(lengths)):
        start, size = offsets[slate], offsets[slate + 1] - offsets[slate]
        slowness = 0.0
        for place in range(size):
            gap = np.float64(scores[start + place] - scores[start + size - 1])
            rates[place] = math.exp(min(_LARGEST_GAP, max(-_LARGEST_GAP, gap)))
            slowness += 1 / rates[place]
        total = 1.0  # the rival's rate, which is the unit from here on
        for place in range(size - 1, -1, -1):
            rates[place] *= slowness / (size * multiple)
            total += rates[place]
            running[place] = total

        length = lengths[slate]
        for _ in range(20):  # Newton's method
            excess, steepness, all_finish = 1 - length, length, 1.0
            for place in range(size):
                own = rates[place] * length
                cuts[place] = 0.0
                if own < 20:
                    grown = math.exp(own) - 1 + 1e-15
                    cuts[place] = own / grown
                    all_finish *= grown / (1 + grown)
                    excess += cuts[place]
                    steepness += cuts[place] * (cuts[place] + own - 1)
            if abs(excess) < 1e-3 * steepness:
                break
            length = max(1.0, length * (1 + excess / steepness))
        lengths[slate] = length
        fit -= math.log(all_finish * length + 1e-300) - length

        time, squares, order_chance = 0.0, 0.0, 1.0
        for place in range(size):
            row, rate = start + place, rates[place]
            time += 1 / running[place]
            squares += 1 / running[place] ** 2
            order_chance *= rate / running[place]
            if order_chance < 1e-150:
                fit, order_chance = fit + math.log(order_chance), 1.0
            spent[row], allowed[row] = rate * time, min(rate * length, 1e6)
            slope[row] = 1 - rate * time - cuts[place]
            # What a truncated exponential tells of its rate, less where the order is certain.
            told = max(0.0, 1 - cuts[place] * (cuts[place] + rate * length))
            curvature[row] = told * max(0.0, 1 - rate * squares / time)
        fit += math.log(order_chance)
        by_rival = length - 1 - time
        for place in range(size):
            slope[start + place] += by_rival / (rates[place] * size * multiple)
    return fit
