"""When each of a log's articles was live, and how much exposure it had."""

import math
from itertools import pairwise

import numpy as np
from scipy.signal import lfilter

from recgym.config import HOUR, MINUTE
from recgym.features.articles import TICK, TICKS_PER_DAY
from recgym.features.events import Events, offsets_of
from recgym.simulators.news import Timeline, arrange

MAX_TIMELINE_DAYS = 15
_MEMORY, _WEIGHTED_MEMORY = 15 * MINUTE, HOUR  # weighted showings are noisier
# A long faint tail keeps quiet hours supplied.
_TAIL_DECAY, _TAIL_WEIGHT = math.exp(-TICK / (3 * HOUR)), 0.05
_RETIRE_BELOW = 0.02  # of the mean exposure of the live articles; a tenth of that for clicks
_MIN_LIVE = 64


def timeline_ticks(events: Events) -> tuple[int, int]:
    """The first tick of the log's last days, and the one after their last."""
    ticks = events.tally["tick"] + bool(events.clicked.all())
    end_tick = int(events.time[-1] // TICK) + 1
    return int(
        ticks[np.searchsorted(ticks, end_tick - MAX_TIMELINE_DAYS * TICKS_PER_DAY)]
    ), end_tick


def find_live(
    events: Events, weights: np.ndarray | None, rng: np.random.Generator, span: Events | None = None
) -> Timeline:
    """The live articles of each tick and their exposure; the rest is left blank.

    Exposure is an article's share of the showings around that tick, between its first and last.
    In a click-only log it is a stand-in until `appraise`: the square root of its share of earlier
    ticks' clicks, so that being live does not give a click away.

    Args:
        weights: (impressions,) how much each counts.
        span: Events whose end the timeline reaches, if they go on longer.
    """
    is_click_only, tally = bool(events.clicked.all()), events.tally
    ticks, (first_tick, end_tick) = tally["tick"] + is_click_only, timeline_ticks(events)
    end_tick = max(end_tick, timeline_ticks(span)[1]) if span else end_tick
    spans = list(pairwise(np.searchsorted(ticks, np.arange(first_tick, end_tick + 1))))
    shown = np.bincount(events.entries, weights)
    showings = [(tally["article"][start:stop], shown[start:stop]) for start, stop in spans]
    decay = math.exp(-TICK / (_MEMORY if weights is None else _WEIGHTED_MEMORY))
    future = None if is_click_only else _Future(showings, len(events.born), decay)

    # `site` is all the showings since the article came, so that a new one starts at its full share.
    own, site, tail = np.zeros((3, len(events.born)))
    live, pools, all_tails = np.zeros(0, np.int32), [], 0.0
    for tick, (articles, counts) in enumerate(showings):
        # While nothing is logged, the last pool stands.
        if len(articles):
            live = np.concatenate([live, articles[tail[articles] == 0]])
            own[articles] += counts
            tail[articles] += counts
            site[live] += counts.sum()
            all_tails += counts.sum()
            share = future.share(tick, live, own, site) if future else own[live] / site[live]
            exposure = share + _TAIL_WEIGHT * tail[live] / all_tails + 1e-12
            faint = _RETIRE_BELOW * exposure.mean() / (10 if is_click_only else 1)
            stays = exposure >= min(np.sort(exposure)[-_MIN_LIVE:][0], faint)
            own[live[~stays]] = site[live[~stays]] = tail[live[~stays]] = 0
            live = live[stays]
            exposure = (exposure[stays] ** (0.5 if is_click_only else 1)).astype("f4")
            rows = arrange(np.zeros(len(live), int), exposure, rng.random(len(live)))
        pools.append((live[rows], exposure[rows]))
        own[live] *= decay
        site[live] *= decay
        tail[live] = np.maximum(tail[live] * _TAIL_DECAY, 1e-30)
        all_tails *= _TAIL_DECAY

    offsets = offsets_of(np.array([len(articles) for articles, _ in pools]))
    article, exposure = (np.concatenate(column) for column in zip(*pools, strict=True))
    catalogue = {name: getattr(events, name) for name in ("born", "topic", "topic_from")}
    return Timeline.of(first_tick, offsets, article=article, exposure=exposure, **catalogue)


class _Future:
    """The showings to come, discounted as the past ones are. Without them exposure would lag."""

    def __init__(
        self, showings: list[tuple[np.ndarray, np.ndarray]], articles: int, decay: float
    ) -> None:
        self._showings, self._decay = showings, decay
        end = len(showings) - 1
        # Each article's next tick with a showing, and its discounted showings from that tick on.
        self._next, self._sum = np.full(articles, end), np.zeros(articles)
        self._last, self._steps = np.full(articles, -1), []
        for tick in range(end, -1, -1):
            shown, counts = showings[tick]
            self._steps.append((self._next[shown], self._sum[shown]))
            self._sum[shown] = counts + self._sum[shown] * decay ** (self._next[shown] - tick)
            self._next[shown], self._last[shown] = tick, np.maximum(self._last[shown], tick)
        self._last[self._last > end - HOUR // TICK] = end  # the log stopped, not the article
        totals = [counts.sum() for _, counts in reversed(showings)]
        self._site = lfilter([0, decay], [1, -decay], totals)[::-1]  # after each tick

    def share(self, tick: int, live: np.ndarray, own: np.ndarray, site: np.ndarray) -> np.ndarray:
        """Call it for each tick with showings, in order. `own` and `site` are the past's sums."""
        shown, last = self._showings[tick][0], self._last[live]
        self._next[shown], self._sum[shown] = self._steps[-1 - tick]
        own_later = self._sum[live] * self._decay ** (self._next[live] - tick)
        site_later = self._site[tick] - self._site[last] * self._decay ** (last - tick).clip(min=0)
        return (own[live] + own_later) / (site[live] + site_later.clip(min=0)) * (last >= tick)
