"""The articles that are live in each tick, and the draw of candidates from them."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from recgym.compiled import kernel
from recgym.errors import RecgymError
from recgym.features.articles import TICK, TICKS_PER_DAY, Counters, observe_article, slide_to
from recgym.features.columns import ARTICLE_WIDTH, MAX_ARTICLE_INDEX
from recgym.features.events import offsets_of
from recgym.features.replay import rows_of
from recgym.simulators.randomness import below, derive

MAX_LIVE_ARTICLES = 1024
MAX_CANDIDATES = 1000
_CERTAIN_BITS = 20
_CERTAIN = 1 << _CERTAIN_BITS  # an inclusion probability of 1, in fixed point

STORY = np.dtype(
    [
        ("features", "f4", ARTICLE_WIDTH),
        ("article", "i4"),
        ("topic", "i4"),
        ("appeal", "f4"),
        ("exposure", "f4"),
    ]
)
"""One live article in one tick: 64 bytes, so that reading a candidate costs one cache line."""


@dataclass(frozen=True, eq=False)
class Timeline:
    """Tick `first_tick + t` has the rows `offsets[t]:offsets[t + 1]`: at least one, shuffled."""

    first_tick: int
    offsets: np.ndarray  # (ticks + 1,)
    article: np.ndarray  # (rows,)
    appeal: np.ndarray  # (rows,)
    exposure: np.ndarray  # (rows,) positive, and comparable only within a tick
    born: np.ndarray  # (articles,) seconds; article 0 is padding
    topic: np.ndarray  # (articles,)
    content: np.ndarray  # (articles, dimensions) unit vectors, or zeros where nothing is known

    @property
    def end_tick(self) -> int:
        return self.first_tick + len(self.offsets) - 1

    @property
    def ticks(self) -> np.ndarray:
        """(rows,)"""
        return np.repeat(
            np.arange(self.first_tick, self.end_tick, dtype="i4"), np.diff(self.offsets)
        )

    def until(self, end_tick: int) -> "Timeline":
        """Cut short, or continued by repeating the last whole weeks or days with new articles."""
        length = self.end_tick - self.first_tick
        # The first day is left out where possible: its articles' earlier lives were not logged.
        days = max(1, length // TICKS_PER_DAY - 1)
        period = min(length, (days // 7 * 7 or days) * TICKS_PER_DAY)
        ticks = np.arange(end_tick - self.first_tick)
        repeats = np.maximum(0, (ticks - length) // period + 1)
        sources = ticks - repeats * period
        sizes, rows = np.diff(self.offsets)[sources], rows_of(self.offsets, sources)

        is_repeated = np.zeros(len(self.born), bool)
        is_repeated[self.article[self.offsets[length - period] :]] = True
        # An article that stayed live through nearly all those days is no news, and remains itself.
        still_live = self.article[self.offsets[-2] :]
        is_repeated[still_live] = self.born[still_live] > (self.end_tick - 0.9 * period) * TICK
        originals, copies = np.flatnonzero(is_repeated), int(repeats[-1])
        if len(self.born) + copies * len(originals) > MAX_ARTICLE_INDEX:
            raise RecgymError("This world's log is too short for so long a run.")
        article = self.article[rows]
        later = article[self.offsets[-1] :]
        first_copy = len(self.born) + np.cumsum(is_repeated) - 1
        shift = np.repeat((repeats[length:] - 1) * len(originals), sizes[length:])
        later[:] = np.where(is_repeated[later], first_copy[later] + shift, later)
        models = np.concatenate([np.arange(len(self.born)), np.tile(originals, copies)])
        born = self.born[models]
        born[len(self.born) :] += (
            np.repeat(np.arange(1, copies + 1), len(originals)) * period * TICK
        )
        return Timeline(
            self.first_tick,
            offsets_of(sizes),
            article,
            self.appeal[rows],
            self.exposure[rows],
            born,
            self.topic[models],
            self.content[models],
        )

    def to_stories(self) -> np.ndarray:
        """The rows as `STORY` records, their features still blank."""
        size = len(self.article) * STORY.itemsize
        memory = np.zeros(size + STORY.itemsize, np.uint8)
        stories = memory[-memory.ctypes.data % STORY.itemsize :][:size].view(STORY)  # aligned
        stories["article"], stories["topic"] = self.article, self.topic[self.article]
        stories["appeal"], stories["exposure"] = self.appeal, self.exposure
        return stories


def arrange(ticks: np.ndarray, exposure: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Row numbers in a timeline's order. Too crowded a tick is thinned, favouring exposure.

    Thinning is priority sampling (Duffield et al. 2007): `exposure` is raised in place so that the
    rows kept stand for the rest.
    """
    order = np.argsort(ticks - ticks.min() + rng.random(len(ticks)) / 2)
    offsets = offsets_of(np.bincount(ticks - ticks.min()))
    keep = np.ones(len(order), bool)
    for tick in np.flatnonzero(np.diff(offsets) > MAX_LIVE_ARTICLES):
        places = slice(offsets[tick], offsets[tick + 1])
        rows = order[places]
        priority = exposure[rows] / (1 - rng.random(len(rows)))
        threshold = np.sort(priority)[-MAX_LIVE_ARTICLES - 1]
        keep[places] = priority > threshold
        exposure[rows] = np.maximum(exposure[rows], threshold)
    return order[keep]


class News(NamedTuple):
    """A timeline as the engine reads it, for one number of candidates."""

    first_tick: int
    offsets: np.ndarray  # (ticks + 1,)
    stories: np.ndarray  # (rows,) STORY
    lottery: np.ndarray  # (rows,) within a tick, the running sum of inclusion probabilities


def make_lottery(timeline: Timeline, num_candidates: int) -> np.ndarray:
    lottery = np.empty(len(timeline.exposure), np.int32)
    _fill_lottery(timeline.offsets, timeline.exposure, num_candidates, lottery)
    return lottery


@kernel
def _fill_lottery(offsets: np.ndarray, exposure: np.ndarray, places: int, out: np.ndarray) -> None:
    for tick in range(len(offsets) - 1):
        start, stop = offsets[tick], offsets[tick + 1]
        # Probabilities are `scale * exposure`, capped at 1, and sum to the number of places.
        scale, capped = (0.0 if stop - start > places else np.inf), -1
        while scale < np.inf:
            certain, rest = 0, 0.0
            for row in range(start, stop):
                is_certain = scale * exposure[row] >= 1
                certain += is_certain
                rest += 0.0 if is_certain else exposure[row]
            if certain <= capped or certain >= places:
                break
            scale, capped = (places - certain) / rest, certain
        total, previous = 0.0, 0
        for row in range(start, stop):
            total += min(1.0, scale * exposure[row])
            previous = min(int(total * _CERTAIN + 0.5), previous + _CERTAIN, places * _CERTAIN)
            out[row] = previous


@kernel
def draw_candidates(news: News, time: float, key: int, drawn: np.ndarray) -> int:
    """Write distinct story rows to `drawn` in random order, and return how many.

    This is systematic sampling, which meets the inclusion probabilities exactly in one pass with no
    branch. `drawn` needs one place more than there are candidates.
    """
    tick = min(max(int(time // TICK) - news.first_tick, 0), len(news.offsets) - 2)
    shift = below(key, 0, _CERTAIN)
    count = np.uint64(0)
    for row in range(np.uint64(news.offsets[tick]), np.uint64(news.offsets[tick + 1])):
        drawn[count] = row
        count = np.uint64((news.lottery[row] + shift) >> _CERTAIN_BITS)
    key = derive(key, 1)
    for place in range(1, np.int64(count)):
        other = np.uint64(below(key, place, place + 1))
        drawn[place], drawn[other] = drawn[other], drawn[place]
    return np.int64(count)  # type: ignore[return-value]


@kernel
def refresh_stories(
    stories: np.ndarray, counters: Counters, tally: np.ndarray, born: np.ndarray, tick: int
) -> None:
    """Write the article features of one tick's stories, from the tally of earlier ticks."""
    slide_to(counters, tally, tick)
    for story in stories:
        observe_article(counters.counts, story.article, born[story.article], tick, story.features)
