"""A full account of an article's past showings: its counts, and the company that it kept.

Logs rarely say where on a page an article stood. The slates in which it appeared are a trace of
that: how fresh, how exposed and how clicked their articles were, and how many.
"""

import math
from collections.abc import Iterator

import numpy as np

from recgym.compiled import kernel
from recgym.features.articles import (
    CHANCE,
    CLICKS,
    SHOWN,
    WINDOW_TICKS,
    Counters,
    log_age,
    log_lift,
    log_share,
    new_counters,
    slide_to,
)
from recgym.features.events import Events

# After the three plain counts come sums over showings: of four facts about the slate, and of two
# about the showing itself.
_AGE, _SHARE, _LIFT, _SIZE, _POSITION, _REPEAT, _KINDS = range(3, 10)
_COMPANY = np.dtype([("tick", "i4"), ("article", "i4"), ("counts", "f4", _KINDS)])
_HOUR_WINDOW = 2
_PER_WINDOW = 7 + _KINDS - _AGE
_LIFELONG = 4
NUM_INPUTS = _LIFELONG + _PER_WINDOW * len(WINDOW_TICKS)
_CHUNK_ROWS = 1 << 16


def article_history(events: Events, ticks: np.ndarray, articles: np.ndarray) -> np.ndarray:
    """(rows, NUM_INPUTS) for (tick, article) pairs in tick order, from earlier ticks alone."""
    return np.concatenate(list(History(events).describe(ticks, articles)))


class History:
    def __init__(self, events: Events) -> None:
        plain = events.tally
        self._born, self._tally = events.born, np.zeros(len(plain), _COMPANY)
        self._tally["tick"], self._tally["article"] = plain["tick"], plain["article"]
        self._tally["counts"][:, :_AGE] = plain["counts"][:, :_AGE]
        facts = np.empty((len(plain), 3), np.float32)
        _fill_facts(new_counters(len(events.born), plain), plain, events.born, facts)
        _add_company(
            np.argsort(events.reader, kind="stable"),
            *(events.reader, events.offsets, events.entries, events.position, facts),
            np.full(len(events.born), -1, np.int32),
            self._tally,
        )

    def describe(self, ticks: np.ndarray, articles: np.ndarray) -> Iterator[np.ndarray]:
        """As `article_history`, a chunk of rows at a time."""
        counters = new_counters(len(self._born), self._tally)
        totals = np.zeros((len(self._born), _AGE))
        for start in range(0, len(ticks), _CHUNK_ROWS):
            pairs = ticks[start : start + _CHUNK_ROWS], articles[start : start + _CHUNK_ROWS]
            inputs = np.empty((len(pairs[0]), NUM_INPUTS), np.float32)
            _fill_inputs(counters, totals, self._tally, self._born, *pairs, inputs)
            yield inputs


@kernel
def _fill_facts(counters: Counters, tally: np.ndarray, born: np.ndarray, out: np.ndarray) -> None:
    for row, entry in enumerate(tally):
        slide_to(counters, tally, entry.tick)
        out[row, 0] = log_age(born[entry.article], entry.tick)
        out[row, 1] = log_share(counters.counts, entry.article, _HOUR_WINDOW, SHOWN)
        out[row, 2] = log_lift(counters.counts, entry.article, _HOUR_WINDOW)


@kernel
def _add_company(
    by_reader: np.ndarray,
    readers: np.ndarray,
    offsets: np.ndarray,
    entries: np.ndarray,
    positions: np.ndarray,
    facts: np.ndarray,
    last_seen_by: np.ndarray,
    tally: np.ndarray,
) -> None:
    for request in by_reader:
        start, stop = offsets[request], offsets[request + 1]
        age = share = lift = 0.0
        for entry in entries[start:stop]:
            age, share, lift = (
                age + facts[entry, 0],
                share + facts[entry, 1],
                lift + facts[entry, 2],
            )
        size = stop - start
        for row in range(start, stop):
            entry = tally[entries[row]]
            entry.counts[_AGE] += age / size
            entry.counts[_SHARE] += share / size
            entry.counts[_LIFT] += lift / size
            entry.counts[_SIZE] += math.log(np.float32(size))
            entry.counts[_POSITION] += math.log(np.float32(max(1, positions[row])))
            entry.counts[_REPEAT] += last_seen_by[entry.article] == readers[request]
            last_seen_by[entry.article] = readers[request]


@kernel
def _fill_inputs(
    counters: Counters,
    totals: np.ndarray,
    tally: np.ndarray,
    born: np.ndarray,
    ticks: np.ndarray,
    articles: np.ndarray,
    out: np.ndarray,
) -> None:
    counts = counters.counts
    for row, tick in enumerate(ticks):
        counted = counters.cursors[-1]
        slide_to(counters, tally, tick)
        for entry in tally[counted : counters.cursors[-1]]:
            for kind in range(_AGE):
                totals[entry.article, kind] += entry.counts[kind]
        article = articles[row]
        out[row, 0] = math.log1p(12 * math.expm1(2 * log_age(born[article], tick)))  # in ticks
        for kind in range(_AGE):
            out[row, 1 + kind] = math.log(np.float32(1 + totals[article, kind]))
        for window in range(len(WINDOW_TICKS)):
            own, site = counts[article, window], counts[0, window]
            inputs = out[row, _LIFELONG + window * _PER_WINDOW :]
            inputs[0] = log_share(counts, article, window, SHOWN)
            inputs[1] = log_share(counts, article, window, CLICKS)
            inputs[2] = log_lift(counts, article, window)
            inputs[3] = math.log(np.float32(1 + own[SHOWN]))
            inputs[4] = math.log(np.float32(1 + own[CLICKS]))
            # How good its slates' odds were, against the site's.
            site_rate = (site[CLICKS] + 1) / (site[SHOWN] + 10)
            inputs[5] = math.log(np.float32((own[CHANCE] / site_rate + 1) / (own[SHOWN] + 1)))
            inputs[6] = math.log(np.float32(1 + site[SHOWN])) if window < 3 else own[SHOWN] > 0
            for kind in range(_AGE, _KINDS):
                usual = counts[0, -1, kind] / (counts[0, -1, SHOWN] + 1)
                inputs[7 + kind - _AGE] = (own[kind] - usual * own[SHOWN]) / (own[SHOWN] + 1)
