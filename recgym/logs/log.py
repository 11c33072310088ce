"""The schema that every reader produces."""

from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any

import numpy as np
import pandas as pd

from recgym.errors import RecgymError
from recgym.logs.values import parse_moment

IDS = ("request_id", "user_id", "item_id")
REQUIRED = ("user_id", "item_id", "time")
MEASURES = ("read_time", "rating")  # of a click
IMPRESSION_COLUMNS = (*IDS, "time", "clicked", "position", "propensity", "agent", *MEASURES)
ATTRIBUTES = ("topic", "published", "title")
SCHEMA = (*IMPRESSION_COLUMNS, *ATTRIBUTES, "event")
ANONYMOUS = "anonymous-"
"""Starts the reader id of an anonymous request. No other request has that reader."""


@dataclass(frozen=True, eq=False, repr=False)
class Log:
    """A site's click log, with its own ids. Times carry no zone, and are local to `timezone`."""

    impressions: pd.DataFrame
    """One row per article shown, in time order: `request_id`, `user_id`, `item_id`, `time`,
    `clicked`, and where the log has them `position` (from 1), `propensity` (the chance that the
    logging policy showed this article at this position, given those above it), `agent` (the
    name of the policy that served the request), `read_time`
    (seconds; NaN where not clicked or not known), `rating` and any scores that were asked for.
    Ids are integers or categorical text."""
    articles: pd.DataFrame
    """`item_id` and whatever is known of each article, such as `topic`, `published` and `title`."""
    reads: pd.DataFrame | None = None
    """A fuller record of reading than the clicks, where the site keeps one: `user_id`, `item_id`,
    `time`, and `until`, the moment at which that reader's record stops."""
    name: str = "log"
    timezone: str = "UTC"
    dropped: dict[str, int] = field(default_factory=dict)
    """How many rows the reader left out, by reason."""
    assumed: tuple[str, ...] = ()
    """What the reader had to assume or change."""
    candidates: pd.DataFrame | None = None
    """What each request could have shown, where the site records it: `request_id`, `item_id` (as
    categorical text), and any `topic`, `published` and scores."""
    record_ends: pd.Series | None = None
    """By `user_id` as text, when the log stopped following a reader, where that is before its own
    end. Their later silence says nothing about them."""

    def before(self, time: str | datetime) -> "Log":
        """The log as it stood at `time`: only what happened strictly earlier."""
        moment = parse_moment(time, self.timezone)
        is_earlier = self.impressions["time"] < moment
        if not is_earlier.any():
            start = self.impressions["time"].min()
            raise RecgymError(f"{self.name} is empty before {moment}: it starts at {start}.")
        reads = self.reads
        if reads is not None:
            reads = reads[reads["time"] < moment].reset_index(drop=True)
            reads["until"] = reads["until"].clip(upper=moment)
        return replace(self.select(is_earlier), reads=reads)

    def select(self, rows: pd.Series | np.ndarray) -> "Log":
        """With only the impressions that this mask keeps, and their articles and candidates."""
        impressions = self.impressions[rows].reset_index(drop=True)
        for name in impressions.select_dtypes("category"):
            impressions[name] = impressions[name].cat.remove_unused_categories()
        articles = self.articles[self.articles["item_id"].isin(impressions["item_id"].unique())]
        candidates = self.candidates
        if candidates is not None:
            is_kept = candidates["request_id"].isin(impressions["request_id"].unique())
            candidates = candidates[is_kept].reset_index(drop=True)
        return replace(
            self,
            impressions=impressions,
            articles=articles.reset_index(drop=True),
            candidates=candidates,
        )

    def summary(self) -> dict[str, Any]:
        """What `recgym inspect` prints."""
        rows = self.impressions
        return {
            "users": rows["user_id"].nunique(),
            "items": rows["item_id"].nunique(),
            "requests": rows["request_id"].nunique(),
            "impressions": len(rows),
            "clicks": int(rows["clicked"].sum()),
            "start": rows["time"].min().isoformat(),
            "end": rows["time"].max().isoformat(),
            "history_reads": 0 if self.reads is None else len(self.reads),
            "article_attributes": list(self.articles.columns.drop("item_id")),
            "dropped": self.dropped,
            "assumed": list(self.assumed),
        }

    def __repr__(self) -> str:
        return f"<Log {self.name!r}: {len(self.impressions):,} impressions>"
