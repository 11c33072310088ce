"""Let an article's own clicks overrule the forecast, when the forecast has stopped being right.

The network reads much of an article's appeal from how the old policy treated it, and under another
policy that misleads. A plain rival knows only the article's age and its own clicks. The two are
weighed by how well each foretold the latest hours' clicks.
"""

import math

import numpy as np
from scipy.signal import lfilter
from scipy.special import expit

from recgym.compiled import kernel
from recgym.config import DAY, HOUR
from recgym.features.articles import CLICKS, SHOWN, TICK, TICKS_PER_DAY
from recgym.features.events import Events, rows_of
from recgym.features.replay import replay, shown_in
from recgym.simulators.parameters import MAX_SLATE_SIZE, Parameters

_RECORD_MEMORY, _SITE_MEMORY = 4 * DAY, 3 * HOUR
_EVEN = 5.0  # the rival's lead in log-likelihood at which the two weigh the same
_TOLL = 0.03  # of log-likelihood for each click, by which it must beat its usual standing
_ROWS_AT_ONCE = 4_000_000
_STAGES, _STAGE_PRIOR = 16, 100.0  # of age; and clicks' worth of belief that each is usual


class Records:
    """All that it gives for a tick comes from earlier ticks."""

    def __init__(self, events: Events, forecast: np.ndarray, parameters: Parameters) -> None:
        """`forecast` is the network's appeal for each entry of the events' tally."""
        assert parameters.prior_clicks
        self._prior, self._born, tally = parameters.prior_clicks, events.born, events.tally
        self._ticks, self._articles = tally["tick"].copy(), tally["article"].copy()
        shown, clicks = (tally["counts"][:, kind].astype(float) for kind in (SHOWN, CLICKS))
        self._tick, self._clicks = self._ticks - self._ticks[0], clicks
        attention = _attention(events, parameters)
        self._usual = attention * self._rates(attention, _SITE_MEMORY)[self._tick]

        def log_likelihood(appeal: np.ndarray) -> np.ndarray:
            expected = attention * np.exp(appeal)
            expected *= self._rates(expected, _SITE_MEMORY)[self._tick]
            return clicks * np.log(expected) - expected

        # A record is of the chance of a click, and appeal of its odds.
        self._slope = 1 / (1 - self._rates(shown, _SITE_MEMORY)).clip(0.3)
        forecast = forecast.clip(-20, 20) / self._slope[self._tick]
        record = self._records(self._ticks, self._articles)
        gains = np.bincount(self._tick, log_likelihood(record) - log_likelihood(forecast))
        self._trust = expit(_leads(gains, np.bincount(self._tick, clicks)) - _EVEN)
        own, networks = (attention * np.exp(appeal) for appeal in (record, forecast))
        self._level = np.log(self._rates(own, _SITE_MEMORY) / self._rates(networks, np.inf))

    def correct(self, ticks: np.ndarray, articles: np.ndarray, forecast: np.ndarray) -> np.ndarray:
        """For rows in tick order."""
        tick = (ticks - self._ticks[0]).clip(0, len(self._trust) - 1)
        rival = self._slope[tick] * (self._level[tick] + self._records(ticks, articles))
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


def _leads(gains: np.ndarray, clicks: np.ndarray) -> np.ndarray:
    """(ticks + 1,) Page's cumulative sum of how far the rival does better than it usually has.

    It is kept within bounds, so that neither can bank a lead that would hide a later change.
    """
    leads, usual_gain, usual_clicks = [0.0], 0.0, 1000.0
    for gain, own in zip(gains.tolist(), clicks.tolist(), strict=True):
        toll = max(usual_gain / usual_clicks + _TOLL, 0) * own
        leads.append(min(max(leads[-1] + gain - toll, 0), 2 * _EVEN))
        if leads[-1] < _EVEN or len(leads) < TICKS_PER_DAY:
            usual_gain, usual_clicks = usual_gain + gain, usual_clicks + own
    return np.array(leads)


def _attention(events: Events, parameters: Parameters) -> np.ndarray:
    """For each entry of the tally, its showings' factors of position and fatigue, added up."""
    laws, factors = parameters.to_laws()[0], np.empty(len(events.article), np.float32)
    parts = 1 + len(factors) // _ROWS_AT_ONCE
    for part in range(parts):
        requests = np.flatnonzero(events.reader % parts == part)
        pair = replay(events, shown_in(events, requests), with_counters=False)[0].pair
        fatigue = (pair * laws["pair_weights"]).sum(axis=1)
        factors[rows_of(events.offsets, requests)] = np.exp(fatigue.clip(-20, 20))
    positions = laws["position_weights"][events.position.clip(max=MAX_SLATE_SIZE)]
    return np.bincount(events.entries, factors * positions)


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
