"""The articles that may have been candidates, whether or not the old policy showed them then."""

import numpy as np
from scipy import sparse

from recgym.config import DAY, HOUR
from recgym.features.articles import SHOWN, TICK
from recgym.features.events import Events, offsets_of, rows_of
from recgym.simulators.fitting.exposure import timeline_ticks
from recgym.simulators.news import MAX_LIVE_ARTICLES, Timeline

_TICKS_PER_HOUR = HOUR // TICK
_NEARBY_HOURS = 3
_YOUTH_QUANTILE, _LONGEST_YOUTH = 0.998, 2 * DAY


def find_possible(events: Events, rng: np.random.Generator) -> Timeline:
    """An article is possible within hours of a showing, and at any age at which others were shown.

    Its `exposure` is its showings around then, which is only a first guess.
    """
    first_tick, end_tick = timeline_ticks(events)
    first_hour, hours = first_tick // _TICKS_PER_HOUR, -(-end_tick // _TICKS_PER_HOUR)
    hours -= first_hour
    tally = events.tally[events.tally["tick"] >= first_tick]
    shown, shape = tally["counts"][:, SHOWN], (hours, len(events.born))
    cells = tally["tick"] // _TICKS_PER_HOUR - first_hour, tally["article"]
    lags = np.arange(-_NEARBY_HOURS, _NEARBY_HOURS + 1)
    lags = lags[np.abs(lags) < hours]
    nearby = sparse.diags_array(0.3 ** np.abs(lags), offsets=lags, shape=(hours, hours))
    counts = nearby @ sparse.csr_array((shown, cells), shape)

    ages = (tally["tick"] + 1.0) * TICK - events.born[tally["article"]]
    youth = np.quantile(ages, _YOUTH_QUANTILE, weights=shown, method="inverted_cdf")
    youth = min(youth, _LONGEST_YOUTH)
    articles = np.unique(tally["article"])
    hour = (events.born[articles, None] // HOUR - first_hour + np.arange(youth // HOUR + 2)).astype(
        int
    )
    own, step = np.nonzero((hour >= 0) & (hour < hours))
    young = sparse.csr_array((np.full(len(own), 1e-3), (hour[own, step], articles[own])), shape)
    by_hour = _keep_most_shown((counts + young).tocoo(), rng)

    last_shown = np.zeros(len(events.born), np.int32)
    np.maximum.at(last_shown, tally["article"], tally["tick"])
    ticks = np.arange(first_tick, end_tick, dtype=np.int32)
    offsets = offsets_of(np.bincount(by_hour.row, minlength=hours))
    # While nothing is logged, the last pool stands.
    standing = np.maximum.accumulate(np.where(np.diff(offsets) > 0, np.arange(hours), 0))
    source = standing[ticks // _TICKS_PER_HOUR - first_hour]
    rows, tick = rows_of(offsets, source), np.repeat(ticks, np.diff(offsets)[source])
    article = by_hour.col[rows].astype(np.int32)
    age = tick * float(TICK) - events.born[article]
    is_live = (age > -TICK) & ((age < youth) | (tick <= last_shown[article] + _TICKS_PER_HOUR))
    is_bare = np.bincount(tick - first_tick, is_live, len(ticks)) == 0
    is_live |= is_bare[tick - first_tick] & (age > -TICK)
    catalogue = {name: getattr(events, name) for name in ("born", "topic", "topic_from")}
    return Timeline.of(
        first_tick,
        offsets_of(np.bincount(tick[is_live] - first_tick, minlength=len(ticks))),
        article=article[is_live],
        exposure=by_hour.data[rows[is_live]].astype(np.float32),
        **catalogue,
    )


def _keep_most_shown(counts: sparse.coo_array, rng: np.random.Generator) -> sparse.coo_array:
    """As many in each hour as can be live, by hour and then in random order."""
    order = np.lexsort((-counts.data, counts.row))
    rank = np.arange(len(order)) - np.searchsorted(counts.row[order], counts.row[order])
    kept = rng.permutation(order[rank < MAX_LIVE_ARTICLES])
    kept = kept[np.argsort(counts.row[kept], kind="stable")]
    return sparse.coo_array((counts.data[kept], (counts.row[kept], counts.col[kept])), counts.shape)
