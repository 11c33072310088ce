"""Editorial rules, and the checks that they can all hold. `editor.py` enforces them."""

from __future__ import annotations

import math
from collections import Counter
from typing import TYPE_CHECKING, Annotated, Self

import numpy as np
from pydantic import Field, NonNegativeInt, model_validator

from recgym.config import Config, Period
from recgym.errors import RecgymError
from recgym.features.articles import TICK
from recgym.features.columns import NUM_TOPICS
from recgym.features.events import format_time
from recgym.simulators.editor import Rulebook
from recgym.simulators.news import Timeline
from recgym.simulators.parameters import MAX_SLATE_SIZE, OneOrMore

if TYPE_CHECKING:
    from recgym.simulators.world import Simulator


class Pin(Config):
    position: int = Field(ge=1)
    article: str | None = None
    """It stands there for as long as the other rules let it be shown."""
    topic: str | None = None
    """The agent's best article on this topic stands there."""

    @model_validator(mode="after")
    def _check_one(self) -> Self:
        if (self.article is None) == (self.topic is None):
            raise ValueError("a pin takes either an article or a topic")
        return self


class Rules(Config):
    max_age: Period | None = None
    unread: bool = False
    """Show nothing that the reader has clicked before."""
    blocked: Annotated[tuple[str, ...], OneOrMore] = ()
    max_per_topic: int | None = Field(None, ge=1)
    topic_caps: dict[str, NonNegativeInt] = Field(default_factory=dict)
    """For these topics, in place of `max_per_topic`."""
    topic_minimums: dict[str, NonNegativeInt] = Field(default_factory=dict)
    pinned: Annotated[tuple[Pin, ...], OneOrMore] = ()

    @model_validator(mode="after")
    def _check_consistent(self) -> Self:
        for key in ("position", "article"):
            values = [getattr(pin, key) for pin in self.pinned if getattr(pin, key)]
            if repeated := [value for value in values if values.count(value) > 1]:
                raise ValueError(f"{key} {repeated[0]} is pinned twice")
        for pin in self.pinned:
            if pin.article in self.blocked:
                raise ValueError(f"article {pin.article} is both pinned and blocked")
        for topic, needed in self._needs.items():
            if needed > self._cap(topic):
                raise ValueError(
                    f"minimums or pins ask for {needed} articles on '{topic}', but its cap is "
                    f"{self._cap(topic)}"
                )
        return self

    @property
    def rearranges(self) -> bool:
        """Whether a slate can differ from the agent's best. The other rules only cut candidates."""
        return bool(self.max_per_topic or self.topic_caps or self._needs or self.pinned)

    def check_slate(self, slate_size: int) -> None:
        for pin in self.pinned:
            if pin.position > slate_size:
                raise ValueError(
                    f"rules: position {pin.position} is pinned, but slate_size is {slate_size}"
                )
        if self._needs.total() > slate_size:
            raise ValueError(f"rules: {_too_many(self._needs.total(), slate_size)}")

    def to_rulebook(
        self,
        world: Simulator,
        timeline: Timeline,
        slate_size: int,
        start: float,
        end: float,
        is_strict: bool = True,
    ) -> Rulebook:
        """For a run from `start` to `end`. Rules that cannot hold throughout it are refused.

        Unless `is_strict`, a minimum or a pin may lapse while the news has no article for it.
        """
        run = timeline.between(int(start // TICK), math.ceil(end / TICK))
        caps = np.full(NUM_TOPICS, self.max_per_topic or slate_size).clip(max=slate_size)
        caps[0] = slate_size  # articles of unknown topic are no group
        book = Rulebook(
            max_age=self.max_age or math.inf,
            unread=self.unread,
            born=run.born,
            retired=np.zeros(len(run.born)),
            blocked=np.zeros(len(run.born), bool),
            caps=caps,
            minimums=np.zeros(NUM_TOPICS, np.int64),
            pinned_articles=np.zeros(slate_size, np.int64),
            pinned_topics=np.zeros(slate_size, np.int64),
            most_live=int(np.diff(timeline.offsets).max()),
        )
        np.maximum.at(book.retired, run.article, (run.ticks + 1.0) * TICK)
        try:
            book.blocked[world.find_articles(self.blocked, len(run.born))] = True
            for counts, given in (caps, self.topic_caps), (book.minimums, self.topic_minimums):
                for topic, count in given.items():
                    counts[world.find_topic(topic)] = min(count, slate_size)
            for pin in self.pinned:
                if pin.article is not None:
                    (article,) = world.find_articles([pin.article], len(run.born))
                    book.pinned_articles[pin.position - 1] = article
                elif pin.topic is not None:
                    book.pinned_topics[pin.position - 1] = world.find_topic(pin.topic)
            _check_room(book, run, world.topics)
            self._check_supply(book, run, world.topics, is_strict)
        except RecgymError as error:
            raise RecgymError(f"rules: {error}") from None
        return book

    @property
    def _needs(self) -> Counter[str]:
        return Counter(self.topic_minimums) | Counter(pin.topic for pin in self.pinned if pin.topic)

    def _cap(self, topic: str) -> int:
        return self.topic_caps.get(topic, self.max_per_topic or MAX_SLATE_SIZE)

    def _check_supply(
        self, book: Rulebook, run: Timeline, topics: list[str], is_strict: bool
    ) -> None:
        """Every tick must have the articles that the rules ask for."""
        time, article = run.ticks * float(TICK), run.article
        topic = run.topic[article] * (time >= run.topic_from[article])
        is_allowed = (time + TICK - run.born[article] <= book.max_age) & ~book.blocked[article]
        is_allowed &= book.caps[topic] > 0

        def require(is_counted: np.ndarray, needed: int, kind: str) -> None:
            supply = np.add.reduceat(is_allowed & is_counted, run.offsets[:-1], dtype=np.int64)
            if supply.min() < needed:
                when = format_time((run.first_tick + int(supply.argmin())) * TICK, "m")
                raise RecgymError(
                    f"a slate needs {needed} {kind}, but at {when} the world has {supply.min()} "
                    "live that may be shown. Ask for fewer, or allow older ones."
                )

        require(is_allowed, 1, "or more articles")
        if not is_strict:
            return
        is_pinned = np.isin(article, book.pinned_articles)
        for index, name in enumerate(topics, start=1):
            if book.minimums[index]:
                require(topic == index, book.minimums[index], f"on '{name}'")
            if pins := int((book.pinned_topics == index).sum()):
                require((topic == index) & ~is_pinned, pins, f"on '{name}'")
        for pin in self.pinned:
            if pin.article and book.pinned_articles[pin.position - 1] not in article[is_allowed]:
                raise RecgymError(
                    f"article {pin.article} is pinned, but is never both live and young enough "
                    "during the run."
                )


def _check_room(book: Rulebook, run: Timeline, topics: list[str]) -> None:
    """What the settings alone cannot tell, since it depends on the articles' topics."""
    slate_size, articles = len(book.pinned_topics), book.pinned_articles[book.pinned_articles > 0]

    def count_pins(article_topics: np.ndarray) -> np.ndarray:
        pinned = np.append(book.pinned_topics[book.pinned_topics > 0], article_topics)
        return np.bincount(pinned, minlength=NUM_TOPICS)

    pins = count_pins(run.topic[articles])
    for topic in np.flatnonzero(pins > book.caps):
        raise RecgymError(
            f"{pins[topic]} pins are on '{topics[topic - 1]}', but its cap is {book.caps[topic]}."
        )
    is_known = run.topic_from[articles] <= run.first_tick * TICK
    needed = np.maximum(count_pins(run.topic[articles] * is_known), book.minimums).sum()
    if needed > slate_size:
        raise RecgymError(f"{_too_many(needed, slate_size)}.")
    if (room := book.caps[np.unique(run.topic[run.article])].sum()) < slate_size:
        raise RecgymError(
            f"the topics' caps add up to {room}, so no slate of {slate_size} could be filled."
        )


def _too_many(needed: int, slate_size: int) -> str:
    return f"the minimums and pins need {needed} positions, but slate_size is {slate_size}"
