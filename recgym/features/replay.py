"""Features for a log, each from the events before its own request."""

from typing import NamedTuple

import numpy as np

from recgym.compiled import kernel
from recgym.features.articles import TICK, Counters, new_counters, observe_article, slide_to
from recgym.features.columns import PER_CANDIDATE, Observations, allocate
from recgym.features.events import Events, offsets_of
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


def rows_of(offsets: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """The concatenated ranges `offsets[g]:offsets[g + 1]` of the given groups."""
    sizes = offsets[groups + 1] - offsets[groups]
    return np.repeat(offsets[groups] - offsets_of(sizes)[:-1], sizes) + np.arange(sizes.sum())


def shown_in(events: Events, requests: np.ndarray) -> Queries:
    articles = events.article[rows_of(events.offsets, requests)]
    return Queries(requests, offsets_of(events.sizes[requests]), articles)


def replay(events: Events, queries: Queries) -> tuple[Observations, np.ndarray]:
    """Ragged observations, and every reader's profile at the end of the log.

    The per-candidate groups have one row per queried article, and the others one per query.
    """
    per_row = allocate(1, len(queries.articles))
    out = allocate(len(queries.requests), 0)._replace(
        **{group: getattr(per_row, group) for group in PER_CANDIDATE}
    )
    out.candidates[0], out.topics[0] = queries.articles, events.topic[queries.articles]
    out.mask[0] = 1
    profiles = np.zeros(len(events.user_ids), PROFILE)
    shown = events.offsets, events.article, events.topic[events.article], events.clicked
    _replay_readers(events.time, events.reader, *shown, queries, profiles, out)
    ticks = np.repeat(events.time[queries.requests] // TICK, np.diff(queries.offsets))
    counters = new_counters(len(events.born))
    _replay_articles(counters, events.tally(), events.born, ticks.astype(np.int64), out)
    return out._replace(**{group: getattr(out, group)[0] for group in PER_CANDIDATE}), profiles


@kernel
def _replay_readers(
    times: np.ndarray,
    readers: np.ndarray,
    offsets: np.ndarray,
    articles: np.ndarray,
    topics: np.ndarray,
    clicked: np.ndarray,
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
        record_request(profile, time, articles[shown], topics[shown], clicked[shown])


@kernel
def _replay_articles(
    counters: Counters, tally: np.ndarray, born: np.ndarray, ticks: np.ndarray, out: Observations
) -> None:
    for row, tick in enumerate(ticks):
        slide_to(counters, tally, tick)
        article = out.candidates[0, row]
        observe_article(counters.counts, article, born[article], tick, out.article[0, row])
