"""Who took which item, and when. Memory follows the number of events, never users x items."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy.sparse import csr_array

from recgym.errors import RecgymError
from recgym.features.events import offsets_of
from recgym.zoo import sparse
from recgym.zoo.ranking import Arrays, Inputs, RankingModel
from recgym.zoo.training import Training


@dataclass(frozen=True, eq=False)
class Interactions:
    """One event per pair, by user and then by time. Users and items count from 1."""

    user: np.ndarray  # (events,)
    item: np.ndarray  # (events,)
    user_ids: np.ndarray  # (users,) the data's own ids
    item_ids: np.ndarray  # (items,)
    topic: np.ndarray  # (items,) 0 where unknown
    topic_names: np.ndarray
    facts: np.ndarray  # (facts, 3) an item, a kind of attribute, and its value from 0
    time: Any = None  # (events,) seconds
    rating: Any = None  # (events,)
    words: Any = None  # (events, words) each review, padded with 0
    graph: Any = None  # (triples, 3) head, relation and tail; the items are the first entities
    auxiliary: "Interactions | None" = None
    """Another domain's events, for the same users."""
    mean_rating: float | None = None
    """Set when the job is to predict ratings. It has then been subtracted from them."""

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.user_ids), len(self.item_ids)

    @cached_property
    def offsets(self) -> np.ndarray:
        """User `u` has the events `offsets[u]:offsets[u + 1]`."""
        return offsets_of(np.bincount(self.user, minlength=len(self.user_ids)))

    @cached_property
    def places(self) -> np.ndarray:
        """Each event's place among its user's, from 0."""
        return np.arange(len(self.user)) - self.offsets[self.user]

    @cached_property
    def attributes(self) -> csr_array:
        item, _, value = self.facts.T
        shape = len(self.item_ids), value.max(initial=0) + 1
        return csr_array((np.ones(len(item), np.float32), (item, value)), shape)

    @cached_property
    def audiences(self) -> csr_array:
        """(items, users): multiplied into a table of users, it averages each item's."""
        return sparse.row_means(self.matrix(False).T.tocsr())

    @property
    def triples(self) -> np.ndarray:
        return (
            self.facts + np.array([0, 0, len(self.item_ids)]) if self.graph is None else self.graph
        )

    def select(self, rows: np.ndarray) -> Self:
        columns = {
            name: getattr(self, name) for name in ("user", "item", "time", "rating", "words")
        }
        return replace(self, **{key: own[rows] for key, own in columns.items() if own is not None})

    def centred(self, mean: float) -> Self:
        other = self.auxiliary
        if other is not None:
            other = other.centred(float(other.rating.mean()))
        rating = (self.rating - mean).astype(np.float32)
        return replace(self, rating=rating, mean_rating=mean, auxiliary=other)

    def matrix(self, rated: bool) -> csr_array:
        """(users, items), of ratings or else of ones."""
        cells = self.rating.copy() if rated else np.ones(len(self.item), np.float32)
        return csr_array((cells, self.item.copy(), self.offsets), self.shape)

    def inputs(self, with_history: bool) -> Inputs:
        items = {"candidates": len(self.item_ids), "topics": len(self.topic_names)}
        history = {"history": "candidates", "history_topics": "topics"}
        if with_history and len(self.topic_names) == 1:
            del items["topics"], history["history_topics"]
        sizes = {"attributes": self.attributes.shape[1]}
        if len(self.triples):
            sizes["relations"] = self.triples[:, 1].max() + 1
        if self.words is not None:
            sizes["words"] = self.words.max(initial=0) + 1
        if self.auxiliary is not None:
            sizes["auxiliary_items"] = len(self.auxiliary.item_ids)
            sizes["auxiliary_attributes"] = self.auxiliary.attributes.shape[1]
        is_rated = self.mean_rating is not None
        return Inputs(
            reader_ids={"user": len(self.user_ids)},
            item_ids=items,
            history=history if with_history and not is_rated else {},
            sizes={name: int(size) for name, size in sizes.items()},
            rated=is_rated,
        )

    def candidates(self, items: np.ndarray) -> Arrays:
        return {"candidates": items, "topics": self.topic[items]}

    def history(self, rows: np.ndarray, is_real: np.ndarray, extras: tuple[str, ...]) -> Arrays:
        """The events at `rows` (B, H), as the history keys of a batch."""
        rows = rows * is_real
        items = self.item[rows] * is_real
        batch = {"history": items, "history_topics": self.topic[items]}
        if "ratings" in extras and self.rating is not None:
            batch["history_ratings"] = self.rating[rows]
        if "baskets" in extras:
            batch["history_baskets"] = self._baskets[rows]
        if "times" in extras:
            batch["history_times"] = self.time[rows]
            batch["history_gaps"] = self.gaps(rows, self.user[rows], self.time[rows])
        return batch

    def before(self, stops: np.ndarray, users: np.ndarray, limit: int, extras: Any) -> Arrays:
        """Each user's last `limit` events before row `stops`, with the padding first."""
        starts = self.offsets[users]
        rows = stops[:, None] + np.arange(-np.clip((stops - starts).max(), 1, limit), 0)
        return self.history(rows, rows >= starts[:, None], extras)

    def gaps(self, stops: np.ndarray, users: np.ndarray, times: np.ndarray) -> np.ndarray:
        """Seconds until `times` from each user's event before row `stops`; vast if none."""
        return np.where(stops > self.offsets[users], times - self.time[stops - 1], 1e12)

    def ask(self, users: np.ndarray, times: Any, model: RankingModel, training: Training) -> Arrays:
        """Requests by `users` after all their events here, at `times` (B, 1 or N) if timed."""
        stops = self.offsets[users + 1]
        limit = training.history if model.inputs.history else len(self.item_ids)
        batch = {"user": users, **self.before(stops, users, limit, model.extras)}
        if times is not None:
            batch |= {"times": times, "gaps": self.gaps(stops[:, None], users[:, None], times)}
        return batch

    def unseen(self, users: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
        """(users, count) items drawn evenly from those that each has not taken."""
        items, starts = len(self.item_ids), self.offsets[users][:, None]
        left = (items - 1 - np.diff(self.offsets))[users][:, None]
        draws = (rng.random((len(users), count)) * left).astype(np.int64) + 1
        # The n-th unseen item is n plus the number of seen ones below it.
        skipped = (
            np.searchsorted(self._unseen_keys, users[:, None] * items + draws, "right") - starts
        )
        return np.minimum(draws + skipped, items - 1)

    def some_of(
        self, values: np.ndarray, count: int, rng: np.random.Generator, by_item: bool
    ) -> np.ndarray:
        """(users or items, count): the `values` of up to `count` events of each, then zeros."""
        owner = self.item if by_item else self.user
        order = np.lexsort((rng.random(len(owner)), owner))
        place = np.arange(len(owner)) - offsets_of(np.bincount(owner))[owner[order]]
        kept, chosen = order[place < count], np.zeros((self.shape[by_item], count), int)
        chosen[owner[kept], place[place < count]] = values[kept]
        return chosen

    def favourite_topics(self) -> np.ndarray:
        cells = (self.topic[self.item] > 0).astype(int), (self.user, self.topic[self.item])
        return csr_array(cells, (len(self.user_ids), len(self.topic_names))).argmax(axis=1)

    def batches(
        self, model: RankingModel, training: Training, rng: np.random.Generator
    ) -> Iterator[Arrays]:
        """Events in random order: each with its rating, or else with fresh negatives."""
        items = self.item[:, None]
        if not model.inputs.rated:
            items = np.hstack([items, self.unseen(self.user, training.negatives, rng)])
        for rows in chunks(rng.permutation(len(items)), training.batch_size):
            batch = {"rows": rows, "user": self.user[rows], **self.candidates(items[rows])}
            if model.inputs.history:
                batch |= self.before(rows, batch["user"], training.history, model.extras)
            yield batch | {"labels": self.rating[rows, None]} if model.inputs.rated else batch

    def recommend(self, model: RankingModel, training: Training, user: str) -> tuple[Any, Any]:
        """The ids and scores of all the items that a user has not taken."""
        users = np.array([index_of(user, self.user_ids)])
        now = None if self.time is None else np.array([[self.time.max()]])
        items = np.setdiff1d(np.arange(1, len(self.item_ids)), self.item[self.user == users[0]])
        scores = model.infer(self.ask(users, now, model, training) | self.candidates(items[None]))
        return self.item_ids[items], scores[0] + (self.mean_rating or 0)

    @cached_property
    def row_numbers(self) -> csr_array:
        """(users, items): each event's row, from 1."""
        numbers = np.arange(1, len(self.item) + 1, dtype=np.int32)
        return csr_array((numbers, self.item.copy(), self.offsets), self.shape)

    @cached_property
    def _unseen_keys(self) -> np.ndarray:
        return np.sort(self.user * len(self.item_ids) + self.item) - self.places

    @cached_property
    def _baskets(self) -> np.ndarray:
        return np.cumsum((self.places == 0) | (self.time != np.roll(self.time, 1)))


def chunks(values: np.ndarray, size: int) -> list[np.ndarray]:
    return [values[start : start + size] for start in range(0, len(values), size)]


def index_of(user: object, ids: np.ndarray) -> int:
    found = np.flatnonzero(ids == str(user).strip())
    if not len(found) or not str(user).strip():
        raise RecgymError(f"The data has no user '{user}'. One that it has is '{ids[-1]}'.")
    return int(found[0])


def first_of_each_pair(user: np.ndarray, item: np.ndarray, *order: np.ndarray) -> np.ndarray:
    """The rows to keep, by user and then by each of `order`.

    What is still tied is shuffled by a hash, since an order by id would help a model to guess.
    """
    pair = user.astype(np.int64) * (item.max(initial=0) + 1) + item
    rows = np.lexsort((scramble(pair), *order[::-1], user))
    return rows[np.sort(np.unique(pair[rows], return_index=True)[1])]


def scramble(numbers: np.ndarray) -> np.ndarray:
    mixed = numbers.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    return (mixed ^ (mixed >> np.uint64(29))) * np.uint64(0xBF58476D1CE4E5B9)
