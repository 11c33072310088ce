"""A log of what was shown and what was clicked, with features from before each request."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from recgym.config import HOUR
from recgym.features.columns import NUM_TOPICS, PER_CANDIDATE
from recgym.features.company import article_history
from recgym.features.events import ROW_COLUMNS, Events, rows_of
from recgym.features.replay import replay, shown_in
from recgym.zoo import cold_start
from recgym.zoo.data.interactions import Interactions, chunks, index_of
from recgym.zoo.ranking import Arrays, Inputs, RankingModel
from recgym.zoo.training import Training

_SCORED_AT_ONCE = 256  # requests
_RECOMMENDED_FROM = 6 * HOUR


@dataclass(frozen=True, eq=False)
class Impressions:
    events: Events
    topic_names: np.ndarray  # of topics 1, 2 and so on
    timezone: str = "UTC"
    trained: int = 0
    """Models train on this many requests, the earliest."""

    @cached_property
    def features(self) -> tuple[Arrays, Arrays]:
        """The groups with a row per request, and those with a row per article shown."""
        events, sizes = self.events, self.events.sizes
        groups = replay(events, shown_in(events, np.arange(len(sizes))))[0]._asdict()
        # What else is on offer is known when a request is served, and says much about each part.
        means = np.add.reduceat(groups["article"], events.offsets[:-1]) / sizes[:, None]
        groups["slate"] = np.column_stack([means, np.log(sizes) / 2]).astype(np.float32)
        per_row = {key: groups.pop(key) for key in PER_CANDIDATE}
        per_row["showings"] = article_history(events, events.ticks, events.article)
        return groups, per_row | {"labels": events.clicked}

    @cached_property
    def clicks(self) -> Interactions:
        """What a model that knows only ids trains on."""
        earlier = self.events.before(self.events.time[self.trained])
        return cold_start.interactions_of(*cold_start.clicks_in(earlier), self.topic_names)

    def inputs(self) -> Inputs:
        per_request, per_row = (
            {key: values.shape[-1] for key, values in groups.items() if values.dtype.kind == "f"}
            for groups in self.features
        )
        return Inputs(
            reader_dense=per_request,
            item_dense=per_row,
            item_ids={"candidates": len(self.events.born), "topics": NUM_TOPICS},
            history={"history": "candidates", "history_topics": "topics"},
        )

    def batch(self, requests: np.ndarray) -> Arrays:
        (per_request, per_row), offsets = self.features, self.events.offsets
        sizes = offsets[requests + 1] - offsets[requests]
        places = np.arange(sizes.max())
        rows = offsets[requests, None] + np.minimum(places, sizes[:, None] - 1)
        batch = {key: values.take(requests, axis=0) for key, values in per_request.items()}
        batch |= {key: values.take(rows, axis=0) for key, values in per_row.items()}
        return batch | {"mask": places < sizes[:, None]}

    def batches(
        self, model: RankingModel, training: Training, rng: np.random.Generator
    ) -> Iterator[Arrays]:
        """Requests of about one size go together, which keeps the padding small."""
        sizes = self.events.sizes[: self.trained]
        groups = chunks(np.argsort(sizes * rng.uniform(1, 1.3, len(sizes))), training.batch_size)
        return (self.batch(groups[index]) for index in rng.permutation(len(groups)))

    def score(self, model: RankingModel, requests: np.ndarray) -> np.ndarray:
        """One score for each article shown in `requests`."""
        events, scores = self.events, np.zeros(len(self.events.article))
        by_size = requests[np.argsort(events.sizes[requests], kind="stable")]
        for part in chunks(by_size, _SCORED_AT_ONCE):
            batch = self.batch(part)
            if model.inputs.item_dense:
                own = model.infer(batch)
            else:
                batch["user"] = cold_start.find(events.reader[part], self.clicks.user_ids)
                own = cold_start.rank_with_new(model, self.clicks.item_ids, batch)
            scores[rows_of(events.offsets, part)] = own[batch["mask"]]
        return scores[rows_of(events.offsets, requests)]

    def recommend(self, model: RankingModel, training: Training, user: str) -> tuple[Any, Any]:
        """For a request just after the log ends: the unread articles of its last six hours."""
        events, reader = self.events, index_of(user, self.events.user_ids)
        first = events.offsets[np.searchsorted(events.time, events.time[-1] - _RECOMMENDED_FROM)]
        own = rows_of(events.offsets, np.flatnonzero(events.reader == reader))
        articles = np.setdiff1d(
            events.article[first:], events.article[own[events.clicked[own] > 0]]
        )
        if not len(articles):
            return articles, articles
        longer = replace(
            events,
            time=np.append(events.time, events.time[-1] + 1),
            reader=np.append(events.reader, np.int32(reader)),
            offsets=np.append(events.offsets, len(events.article) + len(articles)),
            **{name: np.pad(getattr(events, name), (0, len(articles))) for name in ROW_COLUMNS},
        )
        longer.article[len(events.article) :] = articles
        scores = replace(self, events=longer).score(model, np.array([len(events.time)]))
        return events.item_ids[articles], scores
