"""Article counters over sliding windows, and the features that they give.

Time is cut into ticks. A feature in one tick reads only the events of earlier ticks.
"""

import math
from typing import NamedTuple

import numpy as np

from recgym.compiled import kernel
from recgym.config import DAY, HOUR, MINUTE

TICK = 5 * MINUTE
TICKS_PER_DAY = DAY // TICK
WINDOW_TICKS = (1, 3, 12, 72, 288)  # 5 min, 15 min, 1 h, 6 h, 24 h
SHOWN, CLICKS, CHANCE, BOUNCES = range(4)
"""`CHANCE` is the clicks an article would have had if each slate's clicks fell evenly on it."""

TALLY = np.dtype([("tick", "i4"), ("article", "i4"), ("counts", "f4", 4)])
"""Counts for one article in one tick. A tally is an array of these in tick order."""


class Counters(NamedTuple):
    counts: (
        np.ndarray
    )  # (articles, windows, kinds); row 0, which is no article, holds the site's total
    cursors: np.ndarray  # (windows + 1,) tally entries that have left each window, then entered


def new_counters(num_articles: int, tally: np.ndarray) -> Counters:
    windows, kinds = len(WINDOW_TICKS), tally["counts"].shape[1]
    return Counters(np.zeros((num_articles, windows, kinds)), np.zeros(windows + 1, np.int64))


@kernel
def _count(counts: np.ndarray, entry: np.record, window: int, sign: float) -> None:
    for kind in range(len(entry.counts)):
        counts[entry.article, window, kind] += sign * entry.counts[kind]
        counts[0, window, kind] += sign * entry.counts[kind]


@kernel
def slide_to(counters: Counters, tally: np.ndarray, tick: int) -> None:
    """Move the windows forward so that they end where `tick` begins."""
    counts, cursors = counters
    entered = cursors[-1]
    while entered < len(tally) and tally[entered].tick < tick:
        if tally[entered].counts[SHOWN] > 0:
            for window in range(len(WINDOW_TICKS)):
                _count(counts, tally[entered], window, 1.0)
        entered += 1
    cursors[-1] = entered
    for window, length in enumerate(WINDOW_TICKS):
        left = cursors[window]
        while left < entered and tally[left].tick < tick - length:
            if tally[left].counts[SHOWN] > 0:
                _count(counts, tally[left], window, -1.0)
            left += 1
        cursors[window] = left


@kernel
def log_share(counts: np.ndarray, article: int, window: int, kind: int) -> float:
    """log(1 + percent of the site's count). Shares mean the same on a site of any size."""
    count = counts[article, window, kind]
    if count == 0:
        return 0.0
    return math.log(np.float32(1 + 100 * count / (counts[0, window, kind] + 10)))


@kernel
def log_lift(counts: np.ndarray, article: int, window: int) -> float:
    """log(clicks / clicks by chance), shrunk towards 0."""
    clicks, chance = counts[article, window, CLICKS], counts[article, window, CHANCE]
    return min(8.0, max(-8.0, math.log(np.float32((clicks + 1) / (chance + 1)))))


@kernel
def log_age(born: float, tick: int) -> float:
    return math.log(np.float32(1 + max(0.0, tick * TICK - born) / HOUR)) / 2


@kernel
def observe_article(
    counts: np.ndarray, article: int, born: float, tick: int, out: np.ndarray
) -> None:
    out[0] = log_age(born, tick)
    for window in range(1, 5):
        out[window] = log_share(counts, article, window, SHOWN)
        out[4 + window] = log_share(counts, article, window, CLICKS)
    for window in range(2, 5):
        out[7 + window] = log_lift(counts, article, window)
    out[12] = counts[article, 4, BOUNCES] / (counts[article, 4, CLICKS] + 1)
