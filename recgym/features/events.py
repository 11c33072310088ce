"""A log as the dense indices and flat arrays that kernels read."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal

import numpy as np

from recgym.features.articles import CHANCE, CLICKS, TALLY, TICK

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
        return replace(
            self,
            time=self.time[:requests],
            reader=self.reader[:requests],
            offsets=self.offsets[: requests + 1],
            article=self.article[:rows],
            clicked=self.clicked[:rows],
            position=self.position[:rows],
        )

    def tally(self) -> np.ndarray:
        tally = np.ones(len(self.article), TALLY)
        tally["tick"], tally["article"] = self.ticks, self.article
        tally["counts"][:, CLICKS] = self.clicked
        tally["counts"][:, CHANCE] = np.repeat(self.clicks / self.sizes, self.sizes)
        return tally


def offsets_of(sizes: np.ndarray) -> np.ndarray:
    return np.concatenate([[0], np.cumsum(sizes, dtype=np.int64)])


def to_seconds(times: np.ndarray) -> np.ndarray:
    """NaN where a time is missing."""
    return (np.asarray(times, "datetime64[us]") - np.datetime64(0, "us")) / np.timedelta64(1, "s")


def to_datetimes(seconds: np.ndarray | float) -> np.ndarray:
    return np.round(np.asarray(seconds) * 1e6).astype("datetime64[us]")


def format_time(seconds: float, unit: Literal["m", "s"] = "s") -> str:
    """To the minute or second, such as 2026-04-03 18:30:00."""
    return str(to_datetimes(seconds).astype(f"datetime64[{unit}]")).replace("T", " ")


def encode(log: Log, topics: list[str]) -> Events:
    """Index a log's readers and articles by first appearance, so later rows change no index.

    `topics` names topics 1, 2 and so on. Any other topic is 0.
    """
    import pandas as pd

    rows = log.impressions
    starts = np.flatnonzero(rows["request_id"].ne(rows["request_id"].shift()))
    times = to_seconds(rows["time"].to_numpy())
    reader, user_ids = pd.factorize(rows["user_id"].iloc[starts])
    article, item_ids = pd.factorize(rows["item_id"])
    attributes = log.articles.set_index("item_id").reindex(item_ids, columns=["topic", "published"])
    first_shown = np.full(len(item_ids), np.inf)
    np.minimum.at(first_shown, article, times)
    born = np.fmin(first_shown, to_seconds(pd.to_datetime(attributes["published"])))
    topic = pd.Index(topics, dtype=object).get_indexer(attributes["topic"].astype(object))
    return Events(
        time=times[starts],
        reader=reader.astype(np.int32),
        offsets=np.append(starts, len(rows)),
        article=article.astype(np.int32) + 1,
        clicked=np.array(rows["clicked"], np.int8),
        position=np.array(rows.get("position", np.zeros(len(rows))), np.int16),
        born=np.append(0.0, born),
        topic=np.append(0, topic + 1).astype(np.int32),
        user_ids=np.array(user_ids.astype("str"), object),
        item_ids=np.array(["", *item_ids.astype("str")], object),
    )
