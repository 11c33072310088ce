"""A log's requests as an agent meets them, and how well it ranks the articles that they showed."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd

from recgym.agents.base import Agent
from recgym.experiments.metrics import TOP
from recgym.features.columns import ACTIVENESS_COLUMN, PER_CANDIDATE
from recgym.features.events import Events
from recgym.features.replay import Queries, replay, shown_in
from recgym.ranks import group_aucs

HELD_OUT_SHARE = 0.2
_LEARN_EVERY = 100  # requests, as in DRN's offline experiment
_REPLAYED_ROWS = 2_000_000  # at a time: 170 MB of features


class Batch(NamedTuple):
    requests: np.ndarray  # (requests,) in the log
    rows: np.ndarray  # (requests, candidates) in the queries; -1 for padding
    observation: dict[str, np.ndarray]


def held_out_start(log: Events, share: float, most: int | None = None) -> int:
    """The first of the log's last requests. No request before it is as late as it."""
    count = min(int(np.ceil(share * len(log.time))), most or len(log.time))
    return int(np.searchsorted(log.time, log.time[-count])) if count else 0


def observe(log: Events, queries: Queries, size: int, rng: np.random.Generator) -> Iterator[Batch]:
    """Batches of about `size` requests, never split within a moment.

    Candidates come in random order, so that a tie in scores cannot give their positions away.
    """
    times = log.time[queries.requests]
    cuts = np.unique(np.append(np.searchsorted(times, times[::size]), len(times)))
    chunks = np.unique(queries.offsets[cuts[:-1]] // _REPLAYED_ROWS, return_index=True)[1]
    for first, last in pairwise([*chunks, len(cuts) - 1]):
        requests = queries.requests[cuts[first] : cuts[last]]
        offsets = queries.offsets[cuts[first] : cuts[last] + 1]
        articles, skipped = queries.articles[offsets[0] : offsets[-1]], offsets[0]
        observed, _ = replay(log, Queries(requests, offsets - skipped, articles))
        for start, stop in pairwise(cuts[first : last + 1] - cuts[first]):
            sizes = np.diff(offsets[start : stop + 1])
            is_real = np.arange(sizes.max()) < sizes[:, None]
            places = np.argsort(rng.random(is_real.shape) + ~is_real)
            rows = np.where(is_real, offsets[start:stop, None] + places, -1)
            observation = {key: group[start:stop] for key, group in observed._asdict().items()}
            for key in PER_CANDIDATE:
                observation[key] = getattr(observed, key).take(rows - skipped, 0, mode="clip")
                observation[key][~is_real] = 0
            yield Batch(requests[start:stop], rows, observation)


def one_thread(agent: Agent) -> AbstractContextManager[None]:
    if not agent.learns:
        return nullcontext()
    from recgym.threads import one_torch_thread  # baselines run without torch

    return one_torch_thread()


def score_in_order(agent: Agent, log: Events, first: int, rng: np.random.Generator) -> np.ndarray:
    """Scores for the rows of the requests from `first` on, each given before it is learned from."""
    queries = shown_in(log, np.arange(first, len(log.time)))
    scores = np.empty(len(queries.articles))
    for batch in observe(log, queries, _LEARN_EVERY, rng):
        own = agent.score(batch.observation, {"waiting": log.reader[batch.requests]})
        scores[batch.rows[batch.rows >= 0]] = own[batch.rows >= 0]
        if agent.learns:
            _teach(agent, log, batch, log.offsets[first] + batch.rows)
    return scores


def _teach(agent: Agent, log: Events, batch: Batch, rows: np.ndarray) -> None:
    """Hand a batch over as the live site would: in steps with one request for each reader.

    A request longer than the agent's slate is cut to its top, or at random if it has no positions.
    """
    requests, size = batch.requests, agent.feed.slate_size
    is_real = batch.rows >= 0
    slate = np.full((len(requests), size), -1, np.int32)
    order = np.argsort(np.where(is_real, log.position[rows], np.inf), kind="stable")[:, :size]
    slate[:, : order.shape[1]] = np.where(np.take_along_axis(is_real, order, 1), order, -1)
    shown = np.take_along_axis(rows, slate, 1)
    readers, times = log.reader[requests].astype(np.int64), log.time[requests]
    served = {
        "readers": readers,
        "request_time": times,
        "activeness": batch.observation["reader"][:, ACTIVENESS_COLUMN].astype(float),
        "slate": slate,
        "slate_articles": log.article[shown] * (slate >= 0),
        "slate_clicks": log.clicked[shown] * (slate >= 0),
        "slate_read_time": log.read_time[shown] * (slate >= 0),
    }
    turns = pd.Series(readers).groupby(readers).cumcount().to_numpy()
    for turn in range(turns.max() + 1):
        own = np.flatnonzero(turns == turn)
        time = times[-1] if turn == turns.max() else times[0]
        info = {key: values[own] for key, values in served.items()}
        observation = {key: values[own] for key, values in batch.observation.items()}
        agent.learn(observation, info | {"requests": len(own), "time": float(time)})


class Ranking:
    """Each request's articles in the order of their scores, with ties broken at random."""

    def __init__(self, log: Events, scores: np.ndarray, rng: np.random.Generator) -> None:
        self.log, self._scores = log, scores
        self._request = np.repeat(np.arange(len(log.time)), log.sizes)
        order = np.lexsort((rng.random(len(scores)), -scores, self._request))
        self._rank = np.empty(len(scores), np.int64)
        self._rank[order] = np.arange(len(scores)) - np.repeat(log.offsets[:-1], log.sizes)

    def measures(self) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        """The terms of the two sums whose ratio each is: by request, or by reader for `ils`."""
        log, discounts = self.log, 1 / np.log2(2 + np.arange(TOP))
        hits = self._hits
        clicks = np.bincount(self._request[hits], minlength=len(log.time))
        dcg = np.bincount(self._request[hits], discounts[self._rank[hits]], len(log.time))
        best = np.cumsum(discounts)[log.clicks.clip(1, TOP) - 1]
        auc = group_aucs(self._request, log.clicked > 0, self._scores)
        return {
            "auc": (np.nan_to_num(auc), ~np.isnan(auc)),
            "ctr": (clicks, log.sizes.clip(max=TOP)),
            f"precision@{TOP}": (clicks, np.full(len(clicks), TOP)),
            "dcg": (dcg, np.ones(len(dcg))),
            "ndcg": (dcg / best, log.clicks > 0),
            "ils": self._similarity(),
        }

    @property
    def _hits(self) -> np.ndarray:
        return np.flatnonzero((self._rank < TOP) & (self.log.clicked > 0))

    def _similarity(self) -> tuple[np.ndarray, np.ndarray]:
        """By reader: the share of their pairs of clicks, among the top ones, that share a topic."""
        readers = self.log.reader[self._request[self._hits]]
        topics = self.log.topic[self.log.article[self._hits]]
        counts = pd.crosstab(readers[topics > 0], topics[topics > 0]).to_numpy()
        totals = counts.sum(axis=1)
        pairs = totals * (totals - 1)
        return (counts * (counts - 1)).sum(axis=1) / pairs.clip(min=1), pairs > 0
