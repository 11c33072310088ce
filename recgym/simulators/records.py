"""Let an article's own clicks overrule the forecast, when the forecast has stopped being right.

The network reads much of an article's appeal from how the old policy treated it, and under another
policy that misleads. A plain rival knows only the article's age and its own clicks. The two are
weighed by how well each foretold the latest hours' clicks.
"""

import math
from itertools import accumulate

import numpy as np
from scipy.signal import lfilter
from scipy.special import expit

from recgym.compiled import kernel
from recgym.config import DAY, HOUR
from recgym.features.articles import TICK
from recgym.features.company import History
from recgym.simulators.parameters import Parameters

_RECORD_MEMORY, _SITE_MEMORY = 4 * DAY, 3 * HOUR
_EVEN = 5.0  # the rival's lead in log-likelihood at which the two weigh the same
_STAGES, _STAGE_PRIOR = 16, 100.0  # of age; and clicks' worth of belief that each is usual


class Records:
    """All that it gives for a tick comes from earlier ticks."""

    def __init__(self, history: History, forecast: np.ndarray, parameters: Parameters) -> None:
        """`forecast` is the network's appeal for each of the history's showings."""
        assert parameters.prior_clicks is not None
        self._prior, self._born = parameters.prior_clicks, history.born
        self._ticks, self._articles, clicks, shown, log_position, repeats = history.showings()
        self._tick, self._clicks = self._ticks - self._ticks[0], clicks
        fatigue = parameters.times_seen * np.log1p(repeats)
        attention = shown * np.exp(fatigue - parameters.position_decay * log_position)
        self._usual = attention * self._rates(attention, _SITE_MEMORY)[self._tick]

        def log_likelihood(appeal: np.ndarray) -> np.ndarray:
            expected = attention * np.exp(appeal)
            expected *= self._rates(expected, _SITE_MEMORY)[self._tick]
            return clicks * np.log(expected) - expected

        forecast, record = forecast.clip(-20, 20), self._records(self._ticks, self._articles)
        gains = np.bincount(self._tick, log_likelihood(record) - log_likelihood(forecast))
        # Page's cumulative sum, so that neither can bank a lead that would hide a later change.
        lead = accumulate(
            gains, lambda lead, gain: min(max(lead + gain, 0), 2 * _EVEN), initial=0.0
        )
        self._trust = expit(np.fromiter(lead, float) - _EVEN)
        own, networks = (attention * np.exp(appeal) for appeal in (record, forecast))
        self._level = np.log(self._rates(own, _SITE_MEMORY) / self._rates(networks, np.inf))
        # A record is of the chance of a click, and appeal of its odds.
        self._slope = 1 / (1 - self._rates(shown, _SITE_MEMORY)).clip(0.3)

    def correct(self, ticks: np.ndarray, articles: np.ndarray, forecast: np.ndarray) -> np.ndarray:
        """For rows in tick order."""
        tick = (ticks - self._ticks[0]).clip(0, len(self._trust) - 1)
        rival = self._level[tick] + self._slope[tick] * self._records(ticks, articles)
        return forecast + self._trust[tick] * (rival - forecast)

    def _records(self, ticks: np.ndarray, articles: np.ndarray) -> np.ndarray:
        out, state = np.empty(len(ticks)), (np.zeros((len(self._born), 3)), np.zeros((_STAGES, 2)))
        past = self._ticks, self._articles, self._clicks, self._usual
        _fill_records(*past, self._born, self._prior, ticks, articles, *state, out)
        return out

    def _rates(self, amounts: np.ndarray, memory: float) -> np.ndarray:
        """Clicks for each unit of the `amounts`."""
        return (self._recent(self._clicks, memory) + 1) / (self._recent(amounts, memory) + 30)

    def _recent(self, values: np.ndarray, memory: float) -> np.ndarray:
        """(ticks + 1,) the discounted sum before each."""
        totals = np.append(np.bincount(self._tick, values), 0)
        return lfilter([0, 1], [1, -np.exp(-TICK / memory)], totals)


@kernel
def _stage(born: float, tick: int) -> int:
    return min(int(2 * math.log1p(max(0.0, tick * TICK - born) / HOUR)), _STAGES - 1)


@kernel
def _fill_records(
    past_ticks: np.ndarray,
    past_articles: np.ndarray,
    clicks: np.ndarray,
    usual: np.ndarray,
    born: np.ndarray,
    prior: float,
    ticks: np.ndarray,
    articles: np.ndarray,
    by_article: np.ndarray,
    by_stage: np.ndarray,
    out: np.ndarray,
) -> None:
    """The log of gamma-Poisson estimates of clicks over the usual: the age's times the article's.

    Both tables hold clicks and expected clicks. An article's fade, and have their tick beside them.
    """
    entry = 0
    for row, tick in enumerate(ticks):
        while entry < len(past_ticks) and past_ticks[entry] < tick:
            article, then = past_articles[entry], past_ticks[entry]
            own, age = by_article[article], by_stage[_stage(born[article], then)]
            kept = math.exp((own[2] - then) * TICK / _RECORD_MEMORY)
            of_age = (age[0] + _STAGE_PRIOR) / (age[1] + _STAGE_PRIOR)
            age[0], age[1] = age[0] + clicks[entry], age[1] + usual[entry]
            own[0], own[1] = kept * own[0] + clicks[entry], kept * own[1] + usual[entry] * of_age
            own[2], entry = then, entry + 1
        own, age = by_article[articles[row]], by_stage[_stage(born[articles[row]], tick)]
        kept = math.exp((own[2] - tick) * TICK / _RECORD_MEMORY)
        of_age = (age[0] + _STAGE_PRIOR) / (age[1] + _STAGE_PRIOR)
        out[row] = math.log(of_age * (kept * own[0] + prior) / (kept * own[1] + prior))
