"""Let an article's own clicks overrule the forecast, when the forecast has stopped being right.

The network reads much of an article's appeal from how the old policy treated it. Under another
policy that misleads. So the latest hours' clicks are regressed on the network's forecast and on the
article's own record, and where the record clearly adds to it, the forecast is corrected.
"""

import numpy as np
from scipy.signal import lfilter

from recgym.compiled import kernel
from recgym.config import HOUR
from recgym.features.articles import TICK
from recgym.features.company import History
from recgym.simulators.parameters import Parameters

_RECORD_MEMORY, _SITE_MEMORY = 12 * HOUR, 8 * HOUR
_TAKEOVER = (1.5, 3.0)  # standard errors of the record's weight: correcting starts, and is whole
_LEAST_ERROR = 0.07  # however many the clicks, since this regression is rougher than the network
_RIDGE = 1.0  # clicks' worth of belief that the forecast needs no correction


class Records:
    """All that it gives for a tick comes from earlier ticks."""

    def __init__(self, history: History, forecast: np.ndarray, parameters: Parameters) -> None:
        """`forecast` is the network's appeal for each of the history's showings."""
        assert parameters.prior_clicks
        self._prior, self._born = parameters.prior_clicks, history.born
        self._ticks, self._articles, clicks, shown, log_position, repeats = history.showings()
        self._first_tick, self._clicks = int(self._ticks[0]), clicks
        fatigue = parameters.times_seen * np.log1p(repeats)
        attention = shown * np.exp(fatigue - parameters.position_decay * log_position)
        rates = (self._recent(clicks) + 1) / (self._recent(attention) + 30)
        self._usual = attention * rates[self._ticks - self._first_tick]

        expected = attention * np.exp(forecast.clip(-20, 20))
        before = [self._recent(own, np.inf) for own in (clicks, expected)]
        expected *= ((before[0] + 1) / (before[1] + 30))[self._ticks - self._first_tick]
        terms = self._terms(self._ticks, self._articles, forecast)
        score = np.stack([self._recent(term * (clicks - expected)) for term in terms], axis=1)
        information = [[self._recent(row * term * expected) for term in terms] for row in terms]
        information = np.transpose(information, (2, 0, 1)) + _RIDGE * np.eye(len(terms))
        covariance = np.linalg.inv(information)
        weights = (covariance * score[:, None]).sum(axis=2)
        clarity = weights[:, -1] / np.hypot(covariance[:, -1, -1] ** 0.5, _LEAST_ERROR)
        self._weights = weights * np.interp(clarity, _TAKEOVER, (0, 1))[:, None]

    def correct(self, ticks: np.ndarray, articles: np.ndarray, forecast: np.ndarray) -> np.ndarray:
        """For rows in tick order."""
        weights = self._weights[(ticks - self._first_tick).clip(0, len(self._weights) - 1)]
        terms = self._terms(ticks, articles, forecast)
        return forecast + sum(weights[:, index] * term for index, term in enumerate(terms))

    def _terms(self, ticks: np.ndarray, articles: np.ndarray, forecast: np.ndarray) -> list:
        """The last is the record: a gamma-Poisson estimate of the log of clicks over the usual."""
        counts, state = np.empty((2, len(ticks))), np.zeros((len(self._born), 3))
        past = self._ticks, self._articles, self._clicks, self._usual
        _fill_records(*past, ticks, articles, state, counts)
        age = np.log1p(np.maximum(0, ticks * float(TICK) - self._born[articles]) / HOUR)
        record = np.log((counts[0] + self._prior) / (counts[1] + self._prior))
        return [np.ones(len(ticks)), age, forecast, record]

    def _recent(self, values: np.ndarray, memory: float = _SITE_MEMORY) -> np.ndarray:
        """(ticks + 1,) the discounted sum before each."""
        totals = np.append(np.bincount(self._ticks - self._first_tick, values), 0)
        return lfilter([0, 1], [1, -np.exp(-TICK / memory)], totals)


@kernel
def _fill_records(
    past_ticks: np.ndarray,
    past_articles: np.ndarray,
    clicks: np.ndarray,
    usual: np.ndarray,
    ticks: np.ndarray,
    articles: np.ndarray,
    state: np.ndarray,
    out: np.ndarray,
) -> None:
    """`state` has each article's discounted clicks and usual clicks, and the tick of those."""
    entry = 0
    for row, tick in enumerate(ticks):
        while entry < len(past_ticks) and past_ticks[entry] < tick:
            own = state[past_articles[entry]]
            kept = np.exp((own[2] - past_ticks[entry]) * TICK / _RECORD_MEMORY)
            own[0], own[1] = kept * own[0] + clicks[entry], kept * own[1] + usual[entry]
            own[2], entry = past_ticks[entry], entry + 1
        own = state[articles[row]]
        kept = np.exp((own[2] - tick) * TICK / _RECORD_MEMORY)
        out[0, row], out[1, row] = kept * own[0], kept * own[1]
