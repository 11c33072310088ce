"""Features for a log, each from the events before its own request."""

from typing import NamedTuple

import numpy as np

from recgym.compiled import kernel
from recgym.features.articles import TICK, Counters, new_counters, observe_article, slide_to
from recgym.features.columns import PER_CANDIDATE, Observations, allocate
from recgym.features.events import Events, offsets_of, rows_of
from recgym.features.readers import (
    PROFILE,
    observe_pair,
    observe_reader,
    record_request,
    visit_number,
)


class Queries(NamedTuple):
    """Articles to describe as they stood at some of a log's requests."""

    requests: np.ndarray  # (queries,) ascending
    offsets: np.ndarray  # (queries + 1,) into `articles`
    articles: np.ndarray  # (rows,)

    def spread(self, values: np.ndarray) -> np.ndarray:
        """(rows,) from `values` (the log's requests,)."""
        return np.repeat(values[self.requests], np.diff(self.offsets))


def shown_in(events: Events, requests: np.ndarray) -> Queries:
    articles = events.article[rows_of(events.offsets, requests)]
    return Queries(requests, offsets_of(events.sizes[requests]), articles)


def replay(
    events: Events, queries: Queries, with_counters: bool = True
) -> tuple[Observations, np.ndarray]:
    """Ragged observations, and the queried readers' profiles at the end of the log.

    The per-candidate groups have one row per queried article, and the others one per query.
    Without the counters, the group `article` is left at zero.
    """
    per_row = allocate(1, len(queries.articles))
    out = allocate(len(queries.requests), 0)._replace(
        **{group: getattr(per_row, group) for group in PER_CANDIDATE}
    )
    times = queries.spread(events.time)
    out.candidates[0], out.topics[0] = queries.articles, events.topics_at(queries.articles, times)
    out.mask[0] = 1
    # Other readers are skipped, so the pages of their profiles are never touched.
    profiles = np.zeros(len(events.user_ids), PROFILE)
    relevant = np.flatnonzero(np.isin(events.reader, events.reader[queries.requests]))
    own = events.select(relevant)
    topics = own.topics_at(own.article, np.repeat(own.time, own.sizes))
    shown = own.offsets, own.article, topics, own.clicked, own.read_time
    asked = queries._replace(requests=np.searchsorted(relevant, queries.requests))
    _replay_readers(own.time, own.reader, *shown, asked, profiles, out)
    if with_counters:
        counters = new_counters(len(events.born), events.tally)
        _replay_articles(counters, events.tally, events.born, (times // TICK).astype(np.int64), out)
    return out._replace(**{group: getattr(out, group)[0] for group in PER_CANDIDATE}), profiles


@kernel
def _replay_readers(
    times: np.ndarray,
    readers: np.ndarray,
    offsets: np.ndarray,
    articles: np.ndarray,
    topics: np.ndarray,
    clicked: np.ndarray,
    read_time: np.ndarray,
    queries: Queries,
    profiles: np.ndarray,
    out: Observations,
) -> None:
    query = 0
    for request in range(len(times)):
        time = times[request]
        # All the queries of one moment are answered before any of its feedback is recorded.
        while query < len(queries.requests) and times[queries.requests[query]] == time:
            profile = profiles[readers[queries.requests[query]]]
            observe_reader(profile, time, out, query)
            visit = visit_number(profile, time)
            for row in range(queries.offsets[query], queries.offsets[query + 1]):
                article, topic = out.candidates[0, row], out.topics[0, row]
                observe_pair(profile, visit, article, topic, out.pair[0, row])
            query += 1
        shown = slice(offsets[request], offsets[request + 1])
        profile = profiles[readers[request]]
        record_request(
            profile, time, articles[shown], topics[shown], clicked[shown], read_time[shown]
        )


@kernel
def _replay_articles(
    counters: Counters, tally: np.ndarray, born: np.ndarray, ticks: np.ndarray, out: Observations
) -> None:
    for row, tick in enumerate(ticks):
        slide_to(counters, tally, tick)
        article = out.candidates[0, row]
        observe_article(counters.counts, article, born[article], tick, out.article[0, row])
