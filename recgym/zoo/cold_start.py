"""How a model that knows only ids ranks a news feed, where many articles are new to it."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from recgym.features.columns import COLUMNS, NUM_TOPICS
from recgym.features.events import Events
from recgym.zoo.data.interactions import Interactions, first_of_each_pair, scramble
from recgym.zoo.ranking import RankingModel

_CLICKS_1H = COLUMNS["article"].index("clicks_1h")
_ALREADY_READ = COLUMNS["pair"].index("already_read")


def clicks_in(events: Events) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The reader, article, topic and time of each click."""
    rows = np.flatnonzero(events.clicked)
    requests, articles = np.searchsorted(events.offsets, rows, "right") - 1, events.article[rows]
    times = events.time[requests]
    return events.reader[requests], articles, events.topics_at(articles, times), times


def interactions_of(
    readers: np.ndarray, articles: np.ndarray, topics: np.ndarray, times: np.ndarray, names: Any
) -> Interactions:
    """Clicks, with the feed's indices as their ids. `names` are those of topics 1, 2 and so on.

    A click's "review" is two words, which stand for the article's topic and for the article.
    """
    user_ids, user = np.unique(readers, return_inverse=True)
    item_ids, first, item = np.unique(articles, return_index=True, return_inverse=True)
    rows, topic = first_of_each_pair(user, item, times), np.append(0, topics[first])
    has_topic = np.flatnonzero(topic)
    return Interactions(
        user=user[rows] + 1,
        item=item[rows] + 1,
        user_ids=np.append(-1, user_ids),
        item_ids=np.append(0, item_ids),
        topic=topic,
        topic_names=np.array(["", *names, *[""] * NUM_TOPICS][:NUM_TOPICS], object),
        facts=np.stack([has_topic, 0 * has_topic, topic[has_topic]], 1),
        time=times[rows],
        words=np.stack([1 + topics[rows], 1 + NUM_TOPICS + item[rows]], 1),
    )


def find(indices: np.ndarray, known: np.ndarray) -> np.ndarray:
    """The places of `indices` in the ascending `known`, or 0 for those that are not there."""
    places = np.searchsorted(known, indices).clip(max=len(known) - 1)
    return places * (known[places] == indices)


def rank_with_new(
    model: RankingModel | None, articles: np.ndarray, batch: Mapping[str, np.ndarray]
) -> np.ndarray:
    """Scores (B, N) between 0 and 1, for a model that was trained on `articles`.

    The model orders the candidates that it knows, and the last hour's clicks order the others. A
    score is the candidate's quantile in its own group, so each group fills a slate in proportion.
    What the reader has read already scores 0.
    """
    items, is_open = (
        find(batch["candidates"], articles),
        (batch["mask"] > 0) & (batch["pair"][..., _ALREADY_READ] == 0),
    )
    scores = np.zeros(items.shape)
    if model is not None and len(items):
        request = {"candidates": items, "history": find(batch["history"], articles)}
        users = batch.get("user", np.zeros(len(items), int))
        scores = model.infer(request | {"user": users, "topics": batch["topics"]}) * (items > 0)
    group = np.where(is_open, items > 0, 2)  # new, known, last
    keys = scramble(batch["candidates"]), batch["article"][..., _CLICKS_1H], scores, group
    ranks = np.lexsort(keys).argsort(1)
    new, known = ((group == kind).sum(1, keepdims=True) for kind in (0, 1))
    among_new, among_known = (ranks + 0.5) / new.clip(1), (ranks - new + 0.5) / known.clip(1)
    return np.choose(group, [among_new, among_known, 0])
