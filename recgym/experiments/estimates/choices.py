"""What each logged request could have shown, and what the logging policy chose."""

import unicodedata
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from recgym.errors import RecgymError
from recgym.features.events import Events, index_ids, offsets_of, rows_of, to_seconds
from recgym.features.replay import Queries
from recgym.logs import Log
from recgym.simulators.news import MAX_CANDIDATES

MAX_CANDIDATE_ROWS = 200_000_000
_LEAST_OFFERED = 0.5  # of its articles, for a log to count as having one fixed catalogue


def find_obstacle(log: Log, events: Events) -> str | None:
    """Why the log's propensities cannot be used, if so."""
    if "propensity" not in log.impressions:
        return "The log has no propensities."
    if "position" not in log.impressions and events.sizes.max() > 1:
        return "The log's propensities are not used, since it does not give positions."
    if log.candidates is None:
        # On average, 1 / propensity is the number of articles that the policy might have chosen.
        offered = np.mean(1 / log.impressions["propensity"].to_numpy()[events.offsets[:-1]])
        if offered < _LEAST_OFFERED * len(log.articles) or len(log.articles) > MAX_CANDIDATES:
            return (
                f"The log's propensities are not used: they imply a choice among about "
                f"{offered:,.0f} of its {len(log.articles):,} articles, and no table of candidates "
                "says which."
            )
    return None


def fold(topic: str) -> str:
    """The same for every spelling of a topic that differs only in case or Unicode form."""
    return unicodedata.normalize("NFKC", topic).casefold()


@dataclass(frozen=True)
class Choices:
    events: Events  # with every candidate among its articles
    candidates: Queries  # of the requests that are judged
    table_rows: np.ndarray | None  # each candidate's row in the log's table, if it has one
    chosen: np.ndarray  # (the log's requests, top) article indices; 0 for none
    ranks: np.ndarray  # (the log's requests, top) their positions, from 0
    clicks: np.ndarray  # (the log's requests, top)
    propensity: np.ndarray  # (the log's requests,) of all the `chosen` together

    @classmethod
    def of(cls, log: Log, events: Events, topics: list[str], first: int, top: int) -> Self:
        """The `top` highest rows of each request. Those from `first` on are to be judged."""
        requests = np.arange(first, len(events.time))
        if log.candidates is None:
            articles, table_rows = np.unique(events.article), None
            if len(articles) * len(requests) > MAX_CANDIDATE_ROWS:
                raise RecgymError(
                    f"The log's requests x articles is over the limit of {MAX_CANDIDATE_ROWS:,}. "
                    "Judge fewer of them with --held-out."
                )
            offsets = np.arange(len(requests) + 1) * len(articles)
            candidates = Queries(requests, offsets, np.tile(articles, len(requests)))
        else:
            events, offers, table_rows = _read_offers(log, log.candidates, events, topics)
            rows = rows_of(offers.offsets, requests)
            offsets = offers.offsets[first:] - offers.offsets[first]
            candidates = Queries(requests, offsets, offers.articles[rows])
            table_rows = table_rows[rows]
        is_real = np.arange(top) < events.sizes[:, None]
        rows = (events.offsets[:-1, None] + np.arange(top)) * is_real
        chances = np.where(is_real, log.impressions["propensity"].to_numpy()[rows], 1)
        return cls(
            events,
            candidates,
            table_rows,
            events.article[rows] * is_real,
            (events.position[rows] - 1).clip(min=0) * is_real,
            events.clicked[rows] * is_real,
            chances.prod(axis=1),
        )


def _read_offers(
    log: Log, table: pd.DataFrame, events: Events, topics: list[str]
) -> tuple[Events, Queries, np.ndarray]:
    """The events with the candidates' attributes, every request's candidates, and their rows."""
    ids = pd.Index(np.asarray(log.impressions["request_id"].iloc[events.offsets[:-1]]))
    offers = table["request_id"].cat
    request = ids.get_indexer(offers.categories)[offers.codes]
    article, item_ids = index_ids(table["item_id"], events.item_ids)
    shown_in = np.repeat(np.arange(len(ids)), events.sizes)
    is_listed = np.isin(shown_in << 32 | events.article, request << 32 | article)
    if not is_listed.all():
        row = is_listed.argmin()
        raise RecgymError(
            f"Request '{ids[shown_in[row]]}' showed article '{item_ids[events.article[row]]}', "
            f"which is not among its candidates; {(~is_listed).sum():,} rows are like that."
        )
    sizes = np.bincount(request, minlength=len(ids))
    if sizes.max() > MAX_CANDIDATES:
        raise RecgymError(
            f"Request '{ids[sizes.argmax()]}' is over the limit of {MAX_CANDIDATES:,} candidates."
        )

    # The log describes only articles that it showed at some time, which must not give that away.
    born, first_shown = np.full((2, len(item_ids)), np.inf)
    np.minimum.at(born, article, events.time[request])
    np.minimum.at(first_shown, events.article, events.time[shown_in])
    topic = np.pad(events.topic, (0, len(item_ids) - len(events.topic)))
    topic_from = np.nextafter(first_shown, np.inf)
    articles, rows = np.unique(article, return_index=True)
    if "published" in table:
        born[articles] = np.fmin(born[articles], to_seconds(table["published"].to_numpy()[rows]))
    if "topic" in table:
        names = table["topic"].iloc[rows].astype(object)
        exact = {name: number for number, name in enumerate(topics, start=1)}
        folded = {fold(name): exact[name] for name in reversed(topics)}
        topic[articles] = [
            exact.get(name) or folded.get(fold(name), 0) for name in names.fillna("")
        ]
        topic_from[:] = 0
    born[0] = 0
    events = replace(events, born=born, topic=topic, topic_from=topic_from, item_ids=item_ids)
    order = np.argsort(request, kind="stable")
    return events, Queries(np.arange(len(ids)), offsets_of(sizes), article[order]), order
