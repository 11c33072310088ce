"""An agent that ranks a real site's requests, by the site's own ids."""

from __future__ import annotations

import math
import threading
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import replace
from datetime import datetime, timedelta
from numbers import Real
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from recgym.agents.catalogue import Catalogue
from recgym.agents.co_reading import CoReading
from recgym.agents.tracker import NOBODY, Tracker, grown
from recgym.errors import RecgymError
from recgym.features.columns import MAX_ARTICLE_INDEX
from recgym.features.events import MAX_READ_TIME, Events, encode, to_seconds
from recgym.logs import LogLike
from recgym.logs.log import ANONYMOUS
from recgym.simulators import SimulatorLike, load_simulator
from recgym.simulators.world import read_local_log

if TYPE_CHECKING:
    from recgym.agents.base import Agent

Id = TypeVar("Id", bound=Hashable)
Time: TypeAlias = datetime | np.datetime64 | str | float | None
"""A time with no zone is in the world's. A number is seconds since 1970 in UTC, and None is now."""
_EPOCH, _NO_IDS = datetime(1970, 1, 1), np.zeros(0, object)
_MAX_ALL_CLICKED = 50  # rows; a longer log with nothing unclicked has left it out


class Server:
    """Holds what the site has seen, and gives its agent the features that it was trained on.

    The agent does not learn here. Any thread may call any method.
    """

    def __init__(self, agent: Agent, catalogue: Catalogue, simulator: SimulatorLike = None) -> None:
        self.agent, self._catalogue = agent, catalogue
        self._zone, self._lock = ZoneInfo(catalogue.timezone), threading.RLock()
        self._topics = {name: index for index, name in enumerate(catalogue.topics, 1)}
        self._readers: dict[str, int] = {}
        self._articles = {
            str(name): index for index, name in enumerate(catalogue.item_ids) if index
        }
        self._next_article = max(len(catalogue.born), catalogue.first_unseen - agent.article_shift)
        self._born = catalogue.born.astype(np.float64)
        self._topic = catalogue.topic.astype(np.int32)
        self._topic_from = catalogue.topic_from.astype(np.float64)
        self._tracker, self._co_reading = Tracker(), _co_reading_for(catalogue, simulator)

    def rank(self, user_id: Hashable, item_ids: Iterable[Id], time: Time = None) -> list[Id]:
        """The candidates, best first. `user_id` is None for an anonymous reader."""
        candidates = _as_list(item_ids)
        scores = self.score(user_id, candidates, time)
        return [candidates[place] for place in np.argsort(-scores, kind="stable").tolist()]

    def score(self, user_id: Hashable, item_ids: Iterable[Id], time: Time = None) -> np.ndarray:
        with self._lock:
            observation = self.observe(user_id, item_ids, time)
            return self.agent.score(observation) if len(observation["mask"]) else np.zeros(0)

    def observe(
        self, user_id: Hashable, item_ids: Iterable[Id], time: Time = None
    ) -> dict[str, np.ndarray]:
        """The request as an observation of `RecNews-v0`."""
        seconds, names = self._seconds(time), _distinct_names(item_ids)
        with self._lock:
            articles = self._index_articles(names)
            reader = NOBODY if user_id is None else self._readers.get(_name(user_id), NOBODY)
            self._decide_topics(seconds)
            topics = self._topic[articles] * (seconds >= self._topic_from[articles])
            batch = self._tracker.observe(reader, seconds, articles, topics, self._born)
        return {key: values[0] for key, values in batch._asdict().items()}

    def publish(self, item_id: Hashable, topic: Hashable = None, time: Time = None) -> None:
        """Tell of a new article. Without this its topic is unknown, and it is as old as its first
        showing."""
        seconds = self._seconds(time)
        with self._lock:
            self._describe([_name(item_id)], np.array([seconds]), [topic])

    def record(
        self,
        user_id: Hashable,
        shown: Iterable[Id],
        clicked: Iterable[Id] | Mapping[Id, float] = (),
        time: Time = None,
    ) -> None:
        """Add one request, once its clicks are known.

        Args:
            shown: The ids of the articles shown.
            clicked: Those of them that were clicked, or a mapping of each to the seconds read.
            time: When the request was made.
        """
        seconds, names = self._seconds(time), _distinct_names(shown)
        reads = clicked if isinstance(clicked, Mapping) else dict.fromkeys(_as_list(clicked))
        read_times = {_name(item_id): _read_time(read) for item_id, read in reads.items()}
        for name in read_times.keys() - set(names):
            raise RecgymError(f"Article '{name:.60}' is among those clicked, but not those shown.")
        if not names:
            return
        user = ANONYMOUS if user_id is None else _name(user_id)
        with self._lock:
            articles = self._index_articles(names)
            self._born[articles] = np.minimum(self._born[articles], seconds)
            events = Events(
                np.array([seconds]),
                self._index_readers([user]),
                np.array([0, len(names)]),
                articles,
                np.array([name in read_times for name in names], np.int8),
                np.zeros(len(names), np.int16),
                np.array([read_times.get(name, 0) for name in names], np.uint16),
                *(self._born, self._topic, self._topic_from, _NO_IDS, _NO_IDS),
            )
            self._record(events, [user])

    def update(self, log: LogLike) -> None:
        """Add a log's requests and articles. Logs may overlap: a request is skipped unless it is
        later than all that its reader has had recorded."""
        log = read_local_log(log, self._catalogue.timezone)
        local = encode(log, [])
        if len(local.clicked) > _MAX_ALL_CLICKED and local.clicked.all():
            raise RecgymError(
                f"{log.name} holds only clicks, but the agent's features also count what was "
                "shown. Give a row for each article shown, with a `clicked` column."
            )
        about = log.articles.reindex(columns=["item_id", "topic", "published"])
        published = to_seconds(pd.to_datetime(about["published"]))
        with self._lock:
            articles = np.append(0, self._describe(list(local.item_ids[1:]), local.born[1:], ()))
            self._describe(about["item_id"].astype("str").tolist(), published, about["topic"])
            events = replace(
                local,
                reader=self._index_readers(local.user_ids)[local.reader],
                article=articles.astype(np.int32)[local.article],
                **{name: getattr(self, f"_{name}") for name in ("born", "topic", "topic_from")},
            )
            new = np.flatnonzero(events.time > self._tracker.last_times(events.reader))
            if len(new):
                self._record(events.select(new), local.user_ids[local.reader[new]].tolist())
                self._tracker.recount()

    def _record(self, events: Events, user_ids: list[str]) -> None:
        if self._co_reading:
            self._co_reading.add(events, user_ids)
        self._decide_topics(events.time[-1])
        self._tracker.record(events)

    def _decide_topics(self, seconds: float) -> None:
        if self._co_reading:
            self._co_reading.decide(seconds, self._topic, self._topic_from)

    def _describe(self, names: list[str], born: np.ndarray, topics: Iterable[Any]) -> np.ndarray:
        """`born` may hold NaN. A topic that the world does not have stays unknown."""
        articles = self._index_articles(names)
        self._born[articles] = np.fmin(self._born[articles], born)
        for article, topic in zip(articles, topics, strict=False):
            if not pd.isna(topic) and _name(topic) in self._topics:
                self._topic[article] = self._topics[_name(topic)]
        return articles

    def _index_articles(self, names: list[str]) -> np.ndarray:
        """A new article gets an index that no embedding was trained on, as in the simulator."""
        known, first = self._articles, self._next_article
        if new := [name for name in names if name not in known]:
            if first + len(new) > MAX_ARTICLE_INDEX:
                raise RecgymError(f"A server holds {MAX_ARTICLE_INDEX:,} articles: start another.")
            self._next_article = stop = first + len(new)
            known.update(zip(new, range(first, stop), strict=True))
            self._born, self._topic, self._topic_from = (
                grown(values, stop) for values in (self._born, self._topic, self._topic_from)
            )
            self._born[first:stop] = math.inf
        return np.array([known[name] for name in names], np.int32)

    def _index_readers(self, names: Iterable[str]) -> np.ndarray:
        known = self._readers
        indices = [
            NOBODY if name.startswith(ANONYMOUS) else known.setdefault(name, len(known) + 1)
            for name in names
        ]
        return np.array(indices, np.int32)

    def _seconds(self, time: Any) -> float:
        """Local to the site, as all features count them."""
        try:
            if time is None:
                moment = datetime.now(self._zone)
            elif isinstance(time, Real):
                moment = datetime.fromtimestamp(float(time), self._zone)
            else:
                moment = time if isinstance(time, datetime) else datetime.fromisoformat(str(time))
            local = moment.astimezone(self._zone) if moment.tzinfo else moment
            seconds = (local.replace(tzinfo=None) - _EPOCH) / timedelta(seconds=1)
        except (ValueError, OverflowError, OSError):
            seconds = math.nan
        if not seconds >= 0:
            raise RecgymError(
                f"{time!r:.60} is not a time. Give a datetime, text like 2026-04-03 18:30:00, or "
                "seconds since 1970."
            )
        return seconds


def _co_reading_for(catalogue: Catalogue, simulator: SimulatorLike) -> CoReading | None:
    world = None if simulator is None else load_simulator(simulator)
    if world and not catalogue.has_the_articles_of(Catalogue.of(world)):
        raise RecgymError(f"The agent was trained in '{catalogue.world}', not in this world.")
    if not catalogue.has_learned_topics:
        return None
    if world is None or world.events is None:
        raise RecgymError(
            f"The topics of '{catalogue.world}' were learned from who reads what, so new articles "
            "get theirs from the world's readers. Pass it, with its log: serve(simulator=FOLDER)."
        )
    return CoReading(world)


def _name(value: Any) -> str:
    """An id as a log's reader spells it: 7, 7.0 and "7" are one."""
    if isinstance(value, str | int | np.integer):
        return str(value).strip()
    if pd.isna(value) is not False:
        raise RecgymError(f"An id is text or a whole number, not {value!r:.60}.")
    return str(int(value) if isinstance(value, Real) and float(value).is_integer() else value)  # type: ignore[call-overload]


def _as_list(item_ids: Iterable[Id]) -> list[Id]:
    if isinstance(item_ids, str | bytes) or not isinstance(item_ids, Iterable):
        raise RecgymError(f"Give a list of article ids, not {item_ids!r:.60}.")
    return list(item_ids)


def _distinct_names(item_ids: Iterable[Id]) -> list[str]:
    names = [_name(item_id) for item_id in _as_list(item_ids)]
    if len(set(names)) < len(names):
        raise RecgymError(f"Article '{max(names, key=names.count):.60}' is listed twice.")
    return names


def _read_time(seconds: Any) -> int:
    if pd.isna(seconds):
        return 0
    if not isinstance(seconds, Real) or seconds < 0:
        raise RecgymError(f"A read time is a number of seconds from 0, not {seconds!r:.60}.")
    return math.ceil(min(max(float(seconds), 1), MAX_READ_TIME))
