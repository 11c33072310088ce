"""A log as the dense indices and flat arrays that kernels read."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Literal

import numpy as np

from recgym.compiled import kernel
from recgym.features.articles import BOUNCES, CHANCE, CLICKS, SHOWN, TALLY, TICK
from recgym.features.columns import NUM_TOPICS
from recgym.features.readers import is_bounce

if TYPE_CHECKING:
    import pandas as pd

    from recgym.logs import Log

ROW_COLUMNS = ("article", "clicked", "position", "read_time")
MAX_READ_TIME = np.iinfo(np.uint16).max


@dataclass(frozen=True, eq=False)
class Events:
    """Requests in time order. Request `r` showed the rows `offsets[r]:offsets[r + 1]`."""

    time: np.ndarray  # (requests,) seconds
    reader: np.ndarray  # (requests,)
    offsets: np.ndarray  # (requests + 1,)
    article: np.ndarray  # (impressions,)
    clicked: np.ndarray  # (impressions,)
    position: np.ndarray  # (impressions,) from 1, or 0 where unknown
    read_time: np.ndarray  # (impressions,) seconds, rounded up, or 0 where unknown or not clicked
    born: np.ndarray  # (articles,) seconds: publication, or else first showing
    topic: np.ndarray  # (articles,)
    topic_from: np.ndarray  # (articles,) seconds; a learned topic is unknown until then
    user_ids: np.ndarray  # (readers,) the log's ids, as text
    item_ids: np.ndarray  # (articles,) likewise; article 0 is padding

    @cached_property
    def sizes(self) -> np.ndarray:
        return np.diff(self.offsets)

    @cached_property
    def clicks(self) -> np.ndarray:
        """(requests,)"""
        return np.diff(np.searchsorted(np.flatnonzero(self.clicked), self.offsets))

    @property
    def ticks(self) -> np.ndarray:
        """(impressions,)"""
        return np.repeat((self.time // TICK).astype(np.int32), self.sizes)

    def topics_at(self, articles: np.ndarray, times: np.ndarray) -> np.ndarray:
        return self.topic[articles] * (times >= self.topic_from[articles])

    def select(self, requests: np.ndarray) -> Events:
        rows = rows_of(self.offsets, requests)
        return replace(
            self,
            time=self.time[requests],
            reader=self.reader[requests],
            offsets=offsets_of(self.sizes[requests]),
            **{name: getattr(self, name)[rows] for name in ROW_COLUMNS},
        )

    def before(self, time: float) -> Events:
        requests = int(np.searchsorted(self.time, time))
        return replace(
            self,
            time=self.time[:requests],
            reader=self.reader[:requests],
            offsets=self.offsets[: requests + 1],
            **{name: getattr(self, name)[: self.offsets[requests]] for name in ROW_COLUMNS},
        )

    def each_click(self) -> dict[str, np.ndarray]:
        """The `reader`, `article` and `time` of every click, in time order."""
        return {
            "reader": np.repeat(self.reader, self.clicks),
            "article": self.article[self.clicked > 0],
            "time": np.repeat(self.time, self.clicks),
        }

    def only_clicks(self) -> Events:
        """What a click-only log of the same traffic would hold."""
        requests, rows = np.flatnonzero(self.clicks), np.flatnonzero(self.clicked)
        return replace(
            self,
            time=self.time[requests],
            reader=self.reader[requests],
            offsets=offsets_of(self.clicks[requests]),
            **{name: getattr(self, name)[rows] for name in ROW_COLUMNS},
        )

    @cached_property
    def entries(self) -> np.ndarray:
        """(impressions,) each one's entry in `tally`."""
        entries, latest = np.empty_like(self.article), np.full((len(self.born), 2), -1)
        _number_entries(self.ticks, self.article, latest, entries)
        return entries

    @cached_property
    def tally(self) -> np.ndarray:
        """An entry for each article in each tick in which it was shown."""
        tally = np.zeros(self.entries.max(initial=-1) + 1, TALLY)
        tally["tick"][self.entries], tally["article"][self.entries] = self.ticks, self.article
        _fill_tally(self.offsets, self.clicks, self.entries, self.clicked, self.read_time, tally)
        return tally

    def __getstate__(self) -> dict[str, np.ndarray]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}


@kernel
def _number_entries(
    ticks: np.ndarray, articles: np.ndarray, latest: np.ndarray, out: np.ndarray
) -> None:
    """`latest` (articles, 2) holds the tick and the number of each article's latest entry."""
    count = 0
    for row, article in enumerate(articles):
        if latest[article, 1] < 0 or latest[article, 0] != ticks[row]:
            latest[article, 0], latest[article, 1] = ticks[row], count
            count += 1
        out[row] = latest[article, 1]


@kernel
def count_showing(counts: np.ndarray, clicked: int, read_time: int, slate_rate: float) -> None:
    counts[SHOWN] += 1
    counts[CLICKS] += clicked
    counts[CHANCE] += slate_rate
    counts[BOUNCES] += is_bounce(read_time)


@kernel
def _fill_tally(
    offsets: np.ndarray,
    clicks: np.ndarray,
    entries: np.ndarray,
    clicked: np.ndarray,
    read_time: np.ndarray,
    tally: np.ndarray,
) -> None:
    for request in range(len(clicks)):
        slate_rate = clicks[request] / (offsets[request + 1] - offsets[request])
        for row in range(offsets[request], offsets[request + 1]):
            count_showing(tally[entries[row]].counts, clicked[row], read_time[row], slate_rate)


def offsets_of(sizes: np.ndarray) -> np.ndarray:
    return np.concatenate([[0], np.cumsum(sizes, dtype=np.int64)])


def rows_of(offsets: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """The concatenated ranges `offsets[g]:offsets[g + 1]` of the given groups."""
    sizes = offsets[groups + 1] - offsets[groups]
    return np.repeat(offsets[groups] - offsets_of(sizes)[:-1], sizes) + np.arange(sizes.sum())


def to_seconds(times: np.ndarray) -> np.ndarray:
    """NaN where a time is missing."""
    return (np.asarray(times, "datetime64[us]") - np.datetime64(0, "us")) / np.timedelta64(1, "s")


def to_datetimes(seconds: np.ndarray | float) -> np.ndarray:
    return np.round(np.asarray(seconds) * 1e6).astype("datetime64[us]")


def format_time(seconds: float, unit: Literal["m", "s"] = "s") -> str:
    """To the minute or second, such as 2026-04-03 18:30:00."""
    return str(to_datetimes(seconds).astype(f"datetime64[{unit}]")).replace("T", " ")


def index_ids(ids: pd.Series, known: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Indices into `known` (ids as text), and `known` extended with the others as they appear."""
    import pandas as pd

    codes, distinct = pd.factorize(ids)
    spellings = np.array(distinct.astype("str"), object)
    indices = pd.Index(known, dtype=object).get_indexer(spellings).astype(np.int32)
    is_new = indices < 0
    indices[is_new] = len(known) + np.arange(is_new.sum())
    return indices[codes], np.concatenate([known, spellings[is_new]])


def commonest_topics(log: Log) -> list[str]:
    if "topic" not in log.articles:
        return []
    counts = log.articles["topic"].value_counts().sort_index()
    return list(counts.sort_values(ascending=False, kind="stable").index[: NUM_TOPICS - 1])


def encode(log: Log, topics: list[str], known: Events | None = None) -> Events:
    """Index a log's readers and articles by first appearance, so later rows change no index.

    `topics` names topics 1, 2 and so on. Any other topic is 0. The readers and articles of `known`
    keep their indices and attributes.
    """
    import pandas as pd

    rows = log.impressions
    request_ids = rows["request_id"].array
    starts = np.flatnonzero(np.append(True, np.asarray(request_ids[1:] != request_ids[:-1])))
    time, offsets = to_seconds(rows["time"].to_numpy()[starts]), np.append(starts, len(rows))
    no_ids = np.array([""], object)
    reader, user_ids = index_ids(
        rows["user_id"].iloc[starts], known.user_ids if known else no_ids[:0]
    )
    article, item_ids = index_ids(rows["item_id"], known.item_ids if known else no_ids)
    attributes = log.articles.astype({"item_id": "str"}).set_index("item_id")
    attributes = attributes.reindex(item_ids, columns=["topic", "published"])
    born = np.fmin(np.inf, to_seconds(pd.to_datetime(attributes["published"])))
    np.minimum.at(born, article, np.repeat(time, np.diff(offsets)))
    topic = pd.Index(topics, dtype=object).get_indexer(attributes["topic"].astype(object)) + 1
    born[0] = topic[0] = 0
    if known:
        born[: len(known.born)] = np.minimum(known.born, born[: len(known.born)])
        topic[: len(known.topic)] = known.topic
    clicked = np.array(rows["clicked"], np.int8)
    read_time = np.zeros(len(rows), np.uint16)
    if "read_time" in rows:
        seconds = np.ceil(rows["read_time"].to_numpy(np.float32)[clicked > 0])
        read_time[clicked > 0] = np.nan_to_num(seconds.clip(1, MAX_READ_TIME))
    return Events(
        time=time,
        reader=reader,
        offsets=offsets,
        article=article,
        clicked=clicked,
        position=np.array(rows.get("position", np.zeros(len(rows), np.int16)), np.int16),
        read_time=read_time,
        born=born,
        topic=topic.astype(np.int32),
        topic_from=np.zeros(len(born)),
        user_ids=user_ids,
        item_ids=item_ids,
    )


def merge(events: Events, known: Events) -> tuple[Events, np.ndarray]:
    """Add the requests of `known` that `events`, encoded after it, lacks.

    Returns:
        All the requests, and where those of `events` are among them.
    """
    # A complex number is the simplest pair that numpy can sort.
    is_shared = np.isin(known.time + 1j * known.reader, events.time + 1j * events.reader)
    lacking = known.select(np.flatnonzero(~is_shared))
    if not len(lacking.time):
        return events, np.arange(len(events.time))
    both = {
        name: np.concatenate([getattr(lacking, name), getattr(events, name)])
        for name in ("time", "reader", "sizes", *ROW_COLUMNS)
    }
    order = np.argsort(both["time"], kind="stable")
    whole = replace(events, offsets=offsets_of(both.pop("sizes")), **both).select(order)
    return whole, np.flatnonzero(order >= len(lacking.time))
