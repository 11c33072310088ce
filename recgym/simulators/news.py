"""The articles that are live in each tick, and the draw of candidates from them."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from recgym.compiled import kernel
from recgym.features.articles import TICK, Counters, observe_article, slide_to
from recgym.features.columns import ARTICLE_WIDTH
from recgym.features.events import offsets_of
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
    ]
)
"""One live article in one tick: 64 bytes, so that reading a candidate costs one cache line."""
BACKSTORY = np.dtype(
    [("late_appeal", "f4"), ("bounce", "f4"), ("version", "i4"), ("opinion", "f4")]
)
"""The rest of a story, which matters only once it is shown, or to the logged policy."""

ROW_COLUMNS = ("article", "appeal", "appeal_error", "late_appeal", "exposure", "opinion", "version")
ARTICLE_COLUMNS = ("born", "topic", "topic_from", "bounce")


@dataclass(frozen=True, eq=False)
class Timeline:
    """Tick `first_tick + t` has the rows `offsets[t]:offsets[t + 1]`: at least one, shuffled."""

    first_tick: int
    offsets: np.ndarray  # (ticks + 1,)
    article: np.ndarray  # (rows,)
    appeal: np.ndarray  # (rows,)
    appeal_error: np.ndarray  # (rows,) its posterior standard deviation; 0 once it is drawn
    late_appeal: np.ndarray  # (rows,) further appeal per unit of the feature `visit_clicks`
    exposure: np.ndarray  # (rows,) positive, and comparable only within a tick
    opinion: np.ndarray  # (rows,) the logged policy's private score
    version: np.ndarray  # (rows,) of the article's traits
    born: np.ndarray  # (articles,) seconds; article 0 is padding
    topic: np.ndarray  # (articles,)
    topic_from: np.ndarray  # (articles,) seconds; the topic is unknown until then
    bounce: np.ndarray  # (articles,) the chance that a click is a bounce
    traits: np.ndarray  # (versions, dimensions), which meet the readers' affinities

    @classmethod
    def of(cls, first_tick: int, offsets: np.ndarray, **columns: np.ndarray) -> Self:
        """From `article`, `exposure`, `born` and `topic`; any other column defaults to zeros."""
        rows, articles = len(columns["article"]), len(columns["born"])
        blanks: dict[str, np.ndarray] = {
            "appeal": np.zeros(rows, np.float32),
            "appeal_error": np.zeros(rows, np.float32),
            "late_appeal": np.zeros(rows, np.float32),
            "opinion": np.zeros(rows, np.float32),
            "version": np.zeros(rows, np.int32),
            "topic_from": np.zeros(articles),
            "bounce": np.zeros(articles, np.float32),
            "traits": np.zeros((1, 0), np.float32),
        }
        return cls(first_tick, offsets, **blanks | columns)

    @property
    def end_tick(self) -> int:
        return self.first_tick + len(self.offsets) - 1

    @property
    def ticks(self) -> np.ndarray:
        """(rows,)"""
        return np.repeat(
            np.arange(self.first_tick, self.end_tick, dtype="i4"), np.diff(self.offsets)
        )

    @property
    def content(self) -> np.ndarray:
        """(articles, topics) one-hot, or zeros where the topic is unknown."""
        return np.eye(self.topic.max() + 1, dtype=np.uint8)[self.topic, 1:]

    def find(self, ticks: np.ndarray, articles: np.ndarray) -> np.ndarray:
        """The row of each (tick, article), or -1 where it was not live."""
        keys, asked = story_keys(self.ticks, self.article), story_keys(ticks, articles)
        order = np.argsort(keys)
        rows = order[np.searchsorted(keys, asked, sorter=order).clip(max=len(order) - 1)]
        return np.where(keys[rows] == asked, rows, -1)

    def between(self, first_tick: int, end_tick: int) -> Self:
        offsets = self.offsets[first_tick - self.first_tick : end_tick - self.first_tick + 1]
        columns = {name: getattr(self, name)[offsets[0] : offsets[-1]] for name in ROW_COLUMNS}
        return replace(self, first_tick=first_tick, offsets=offsets - offsets[0], **columns)

    def to_news(self, num_candidates: int) -> "News":
        """The stories' features are still blank."""
        size = len(self.article) * STORY.itemsize
        memory = np.zeros(size + STORY.itemsize, np.uint8)
        stories = memory[-memory.ctypes.data % STORY.itemsize :][:size].view(STORY)  # aligned
        has_topic = self.ticks * float(TICK) >= self.topic_from[self.article]
        stories["article"], stories["topic"] = self.article, self.topic[self.article] * has_topic
        stories["appeal"] = self.appeal
        backstories = np.empty(len(stories), BACKSTORY)
        backstories["late_appeal"], backstories["version"] = self.late_appeal, self.version
        backstories["bounce"], backstories["opinion"] = self.bounce[self.article], self.opinion
        lottery = make_lottery(self, num_candidates)
        return News(self.first_tick, self.offsets, stories, lottery, backstories, self.traits)


def story_keys(ticks: np.ndarray, articles: np.ndarray) -> np.ndarray:
    """One number for each (tick, article), in the order of the ticks."""
    return ticks.astype(np.int64) << 32 | articles


def arrange(ticks: np.ndarray, exposure: np.ndarray, luck: np.ndarray) -> np.ndarray:
    """Row numbers in a timeline's order. Too crowded a tick is thinned, favouring exposure.

    `luck` is uniform in [0, 1). Thinning is priority sampling (Duffield et al. 2007): `exposure` is
    raised in place so that the rows kept stand for the rest.
    """
    order = np.argsort(ticks - ticks.min() + luck / 2)
    offsets = offsets_of(np.bincount(ticks - ticks.min()))
    keep = np.ones(len(order), bool)
    for tick in np.flatnonzero(np.diff(offsets) > MAX_LIVE_ARTICLES):
        places = slice(offsets[tick], offsets[tick + 1])
        rows = order[places]
        priority = exposure[rows] / (1 - luck[rows])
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
    backstories: np.ndarray  # (rows,) BACKSTORY
    traits: np.ndarray  # (versions, dimensions)


def make_lottery(timeline: Timeline, num_candidates: int) -> np.ndarray:
    lottery = np.empty(len(timeline.exposure), np.int32)
    _fill_lottery(timeline.offsets, timeline.exposure, num_candidates, lottery)
    return lottery


def offer_chances(news: News) -> np.ndarray:
    """(rows,) each story's chance of being among a request's candidates."""
    tickets = np.diff(news.lottery, prepend=0)
    tickets[news.offsets[:-1]] = news.lottery[news.offsets[:-1]]
    return (tickets.clip(min=1) / _CERTAIN).astype(np.float32)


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
def live_rows(news: News, time: float) -> tuple[int, int]:
    tick = min(max(int(time // TICK) - news.first_tick, 0), len(news.offsets) - 2)
    return news.offsets[tick], news.offsets[tick + 1]


@kernel
def shuffle(drawn: np.ndarray, count: int, key: int) -> None:
    for place in range(1, count):
        other = np.uint64(below(key, place, place + 1))
        drawn[place], drawn[other] = drawn[other], drawn[place]


@kernel
def draw_candidates(news: News, time: float, key: int, drawn: np.ndarray) -> int:
    """Write distinct story rows to `drawn` in random order, and return how many.

    This is systematic sampling, which meets the inclusion probabilities exactly in one pass with no
    branch. `drawn` needs one place more than there are candidates.
    """
    start, stop = live_rows(news, time)
    shift = below(key, 0, _CERTAIN)
    count = np.uint64(0)
    for row in range(np.uint64(start), np.uint64(stop)):
        drawn[count] = row
        count = np.uint64((news.lottery[row] + shift) >> _CERTAIN_BITS)
    shuffle(drawn, np.int64(count), derive(key, 1))  # type: ignore[arg-type]
    return np.int64(count)  # type: ignore[return-value]


@kernel
def refresh_stories(
    stories: np.ndarray, counters: Counters, tally: np.ndarray, born: np.ndarray, tick: int
) -> None:
    """Write the article features of one tick's stories, from the tally of earlier ticks."""
    slide_to(counters, tally, tick)
    for story in stories:
        observe_article(counters.counts, story.article, born[story.article], tick, story.features)
