"""A log as the dense indices and flat arrays that kernels read."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from recgym.features.articles import TALLY, TICK

if TYPE_CHECKING:
    from recgym.logs import Log


@dataclass(frozen=True, eq=False)
class Events:
    """Requests in time order. Request `r` showed the rows `offsets[r]:offsets[r + 1]`."""

    time: np.ndarray  # (requests,) seconds
    reader: np.ndarray  # (requests,)
    offsets: np.ndarray  # (requests + 1,)
    article: np.ndarray  # (impressions,)
    clicked: np.ndarray  # (impressions,)
    position: np.ndarray  # (impressions,) from 1, or 0 where unknown
    born: np.ndarray  # (articles,) seconds: publication, or else first showing
    topic: np.ndarray  # (articles,)
    user_ids: np.ndarray  # (readers,) the log's ids, as text
    item_ids: np.ndarray  # (articles,) likewise; article 0 is padding

    @property
    def sizes(self) -> np.ndarray:
        return np.diff(self.offsets)

    @property
    def clicks(self) -> np.ndarray:
        """(requests,)"""
        return np.diff(offsets_of(self.clicked)[self.offsets])

    @property
    def ticks(self) -> np.ndarray:
        """(impressions,)"""
        return np.repeat(self.time // TICK, self.sizes).astype(np.int32)

    def before(self, time: float) -> Events:
        requests = int(np.searchsorted(self.time, time))
        rows = self.offsets[requests]
        articles = self.article[:rows].max(initial=0) + 1
        return replace(
            self,
            time=self.time[:requests],
            reader=self.reader[:requests],
            offsets=self.offsets[: requests + 1],
            article=self.article[:rows],
            clicked=self.clicked[:rows],
            position=self.position[:rows],
            born=self.born[:articles],
            topic=self.topic[:articles],
            item_ids=self.item_ids[:articles],
        )

    def tally(self) -> np.ndarray:
        tally = np.ones(len(self.article), TALLY)
        tally["tick"], tally["article"] = self.ticks, self.article
        tally["counts"][:, 1] = self.clicked
        tally["counts"][:, 2] = np.repeat(self.clicks / self.sizes, self.sizes)
        return tally


def offsets_of(sizes: np.ndarray) -> np.ndarray:
    return np.concatenate([[0], np.cumsum(sizes, dtype=np.int64)])


def to_seconds(times: np.ndarray) -> np.ndarray:
    """NaN where a time is missing."""
    return (np.asarray(times, "datetime64[us]") - np.datetime64(0, "us")) / np.timedelta64(1, "s")


def to_datetimes(seconds: np.ndarray | float) -> np.ndarray:
    return np.round(np.asarray(seconds) * 1e6).astype("datetime64[us]")


def encode(log: Log, topics: list[str], earlier: Events | None = None) -> Events:
    """Index a log's readers and articles by first appearance, so later rows change no index.

    Args:
        topics: The names of topics 1, 2 and so on. Any other topic is 0.
        earlier: Events to put in front, whose indices are kept.
    """
    import pandas as pd

    rows = log.impressions
    if earlier is None:
        earlier = _NO_EVENTS
    starts = np.flatnonzero(rows["request_id"].ne(rows["request_id"].shift()))
    times = to_seconds(rows["time"].to_numpy())

    def index(ids: pd.Series, known: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        codes, distinct = pd.factorize(ids)
        indices, names = pd.factorize(np.concatenate([known, distinct.astype("str")]))
        return indices[len(known) :][codes].astype(np.int32), np.asarray(names, object)

    reader, user_ids = index(rows["user_id"].iloc[starts], earlier.user_ids)
    article, item_ids = index(rows["item_id"], earlier.item_ids)
    known = len(earlier.item_ids)
    attributes = log.articles.set_index(log.articles["item_id"].astype("str")).reindex(
        index=item_ids[known:], columns=["topic", "published"]
    )
    first_shown = np.full(len(item_ids), np.inf)
    np.minimum.at(first_shown, article, times)
    born = np.fmin(first_shown[known:], to_seconds(pd.to_datetime(attributes["published"])))
    topic = pd.Index(topics, dtype=object).get_indexer(attributes["topic"].astype(object)) + 1
    position = rows["position"] if "position" in rows else np.zeros(len(rows))
    return Events(
        time=np.concatenate([earlier.time, times[starts]]),
        reader=np.concatenate([earlier.reader, reader]),
        offsets=offsets_of(np.concatenate([earlier.sizes, np.diff(starts, append=len(rows))])),
        article=np.concatenate([earlier.article, article]),
        clicked=np.concatenate([earlier.clicked, rows["clicked"]]).astype(np.int8),
        position=np.concatenate([earlier.position, position]).astype(np.int16),
        born=np.concatenate([earlier.born, born]),
        topic=np.concatenate([earlier.topic, topic]).astype(np.int32),
        user_ids=user_ids,
        item_ids=item_ids,
    )


_NO_EVENTS = Events(
    time=np.zeros(0),
    reader=np.zeros(0, np.int32),
    offsets=np.zeros(1, np.int64),
    article=np.zeros(0, np.int32),
    clicked=np.zeros(0, np.int8),
    position=np.zeros(0, np.int16),
    born=np.zeros(1),
    topic=np.zeros(1, np.int32),
    user_ids=np.zeros(0, object),
    item_ids=np.array([""], object),
)
