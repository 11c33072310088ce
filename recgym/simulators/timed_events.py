"""What can be made to happen on a live site: a burst of news, a shift in taste, new readers.

Nothing before an event differs from a run without it.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from pydantic import Field, model_validator

from recgym.config import HOUR, Config, Duration, Period, format_duration
from recgym.errors import RecgymError
from recgym.features.articles import TICK
from recgym.features.events import offsets_of
from recgym.simulators.news import ARTICLE_COLUMNS, ROW_COLUMNS, Timeline
from recgym.simulators.parameters import Probability, Utility
from recgym.simulators.sequels import MEMORY_SLOTS

if TYPE_CHECKING:
    from recgym.simulators.world import Simulator

MAX_EVENTS = 100
_KINDS = ("news_burst", "taste_shift", "new_readers")
_HALF_LIVES = 6  # for which a burst's articles stay live


class NewsBurst(Config):
    topic: str | None = None
    articles: int = Field(10, ge=1, le=100)
    lure: float = Field(1.5, ge=0, le=10)
    """Utility that they start with, over the average candidate's."""
    half_life: Period = 3.0 * HOUR
    """Of that lure, and of their exposure, which starts as the most exposed article's."""


class TasteShift(Config):
    topics: dict[str, Utility] = Field(default_factory=dict)
    """Utility that every reader adds to each of these topics."""
    redrawn: Probability = 0.0
    """The share of readers who take on another reader's tastes."""

    @model_validator(mode="after")
    def _check_given(self) -> Self:
        if not self.topics and not self.redrawn:
            raise ValueError("give topics, redrawn or both")
        return self


class NewReaders(Config):
    count: int | None = Field(None, ge=1)
    share: float | None = Field(None, gt=0, le=100)
    """Per reader at the site's start."""
    over: Period = 1.0 * HOUR

    @model_validator(mode="after")
    def _check_one(self) -> Self:
        if (self.count is None) == (self.share is None):
            raise ValueError("give either a count or a share")
        return self

    def size(self, readers: int) -> int:
        return self.count or math.ceil((self.share or 0) * readers)


class TimedEvent(Config):
    at: Duration
    """After the site's start. The event begins with the first tick from then."""
    news_burst: NewsBurst | None = None
    taste_shift: TasteShift | None = None
    new_readers: NewReaders | None = None

    @model_validator(mode="after")
    def _check_one(self) -> Self:
        if sum(getattr(self, kind) is not None for kind in _KINDS) != 1:
            raise ValueError(f"an event takes one of {', '.join(_KINDS)}, with its settings")
        return self

    @property
    def kind(self) -> str:
        return next(kind for kind in _KINDS if getattr(self, kind))

    def delayed(self, seconds: float) -> Self:
        return self.model_copy(update={"at": self.at + seconds})

    def first_tick(self, start: float) -> int:
        return math.ceil((start + self.at) / TICK)


def check_events(world: Simulator, events: Sequence[TimedEvent], start: float, end: float) -> None:
    for event in events:
        try:
            if event.first_tick(start) * TICK >= end:
                raise RecgymError(
                    f"it would never happen, since the site closes {format_duration(end - start)} "
                    "after it opens."
                )
            if event.news_burst and event.news_burst.topic is not None:
                world.find_topic(event.news_burst.topic)
            for topic in event.taste_shift.topics if event.taste_shift else ():
                world.find_topic(topic)
        except RecgymError as error:
            when = f"{format_duration(event.at)} after the site opens"
            raise RecgymError(f"events: the {event.kind} {when}: {error}") from None


def changes_news(event: TimedEvent) -> bool:
    return bool(event.news_burst or (event.taste_shift and event.taste_shift.topics))


def change_news(
    world: Simulator, timeline: Timeline, events: Sequence[TimedEvent], start: float
) -> Timeline:
    """The timeline with the bursts' articles, and with the shifts that all readers share."""
    ordinary = timeline
    for event in events:
        if burst := event.news_burst:
            topic = 0 if burst.topic is None else world.find_topic(burst.topic)
            timeline = _add_burst(timeline, ordinary, burst, topic, event.first_tick(start))
    appeal, topics = timeline.appeal.copy(), timeline.topic[timeline.article]
    for event in events:
        later = slice(timeline.offsets[event.first_tick(start) - timeline.first_tick], None)
        for name, change in event.taste_shift.topics.items() if event.taste_shift else ():
            appeal[later] += np.float32(change) * (topics[later] == world.find_topic(name))
    return replace(timeline, appeal=appeal)


def redraw_tastes(population: np.ndarray, share: float, tick: int) -> np.ndarray:
    """A share of the members pass their tastes round, so the population's mix stays as it is."""
    members = np.random.default_rng(tick).permutation(len(population))
    members, population = members[: round(share * len(members))], population.copy()
    for column in ("taste", "affinity"):
        population[column][members] = population[column][np.roll(members, 1)]
    return population


def draw_waves(
    events: Sequence[TimedEvent], readers: int, start: float, end: float, seed: int
) -> np.ndarray:
    """When each reader of the waves first comes."""
    rng, waves = np.random.default_rng([seed, 1]), [np.zeros(0)]
    for event in events:
        if wave := event.new_readers:
            waits = np.sort(rng.random(wave.size(readers))) * wave.over
            waves.append(event.first_tick(start) * TICK + waits)
    times = np.concatenate(waves)
    return times[times < end]


def _add_burst(
    timeline: Timeline, ordinary: Timeline, burst: NewsBurst, topic: int, first_tick: int
) -> Timeline:
    """Its articles are measured against the `ordinary` ones, so they suit any world."""
    life = math.ceil(_HALF_LIVES * burst.half_life / TICK)
    period = first_tick, min(first_tick + life, timeline.end_tick)
    others = ordinary.between(*period)
    starts = others.offsets[:-1]
    fading = 0.5 ** (np.arange(len(starts)) * TICK / burst.half_life)

    def average(values: np.ndarray) -> np.ndarray:
        weights = others.exposure.astype(np.float64)
        return np.add.reduceat(weights * values, starts) / np.add.reduceat(weights, starts)

    # Of a block of new indices, those whose slots in a reader's memory are least in use.
    block, crowded = len(timeline.born) + np.arange(MEMORY_SLOTS), timeline.between(*period)
    use = np.bincount(crowded.article % MEMORY_SLOTS, crowded.exposure, MEMORY_SLOTS)
    articles = block[np.argsort(use[block % MEMORY_SLOTS], kind="stable")[: burst.articles]]
    catalogue = {
        "born": first_tick * TICK,
        "topic": topic,
        "topic_from": 0,
        "bounce": average(others.bounce[others.article])[0],
    }
    rows = {
        "article": articles,
        "appeal": (average(others.appeal) + burst.lure * fading)[:, None],
        "appeal_error": 0,
        "late_appeal": average(others.late_appeal)[:, None],
        "opinion": average(others.opinion)[:, None],
        "exposure": (np.maximum.reduceat(others.exposure, starts) * fading)[:, None],
        "version": len(timeline.traits),
    }
    shape, ticks = (len(starts), len(articles)), np.arange(*period) - timeline.first_tick
    sizes = np.diff(timeline.offsets)
    luck = np.random.default_rng(first_tick).random(shape)
    places = (timeline.offsets[ticks, None] + luck * sizes[ticks, None]).astype(np.int64).ravel()
    sizes[ticks] += len(articles)
    columns: dict[str, Any] = {
        name: np.insert(getattr(timeline, name), places, np.broadcast_to(rows[name], shape).ravel())
        for name in ROW_COLUMNS
    } | {
        name: np.pad(getattr(timeline, name), (0, len(block)), constant_values=catalogue[name])
        for name in ARTICLE_COLUMNS
    }
    traits = np.pad(timeline.traits, ((0, 1), (0, 0)))
    return replace(timeline, offsets=offsets_of(sizes), traits=traits, **columns)
