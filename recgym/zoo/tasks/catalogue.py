"""The tasks on users' clicks or ratings of a catalogue."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from recgym.errors import RecgymError
from recgym.features.events import rows_of
from recgym.zoo import metrics
from recgym.zoo.data.interactions import Interactions, chunks
from recgym.zoo.ranking import RankingModel
from recgym.zoo.sparse import MAX_DENSE_CELLS
from recgym.zoo.tasks.base import OnProgress, Task
from recgym.zoo.training import Training

_COSTLY_PAIRS = 2**13  # scored at once, so that a network's layers stay in the cache
_VALIDATION_USERS, _VALIDATION_RIVALS = 5000, 200


def _offers(data: Interactions) -> set[str]:
    has = {
        "history": data.time is not None,
        "times": data.time is not None,
        "topics": data.topic.any(),
        "content": len(data.facts) or data.auxiliary,
        "graph": len(data.triples),
        "reviews": data.words is not None,
    }
    return {"fields", "pairs", "counts", *(need for need in has if has[need])}


def _last_events(data: Interactions) -> tuple[np.ndarray, np.ndarray]:
    """The rows for validation and test: each user's last two, where one is left to train on."""
    counts, stops = np.diff(data.offsets), data.offsets[1:]
    if not (counts >= 3).any():
        raise RecgymError(
            "No user has three different items: one each to train, validate and test."
        )
    return stops[counts >= 3] - 2, stops[counts >= 2] - 1


def _without(data: Interactions, *held_out: np.ndarray, in_time: bool = True) -> Interactions:
    """The other events. The second domain stops, for each user, where these begin."""
    rows, other = np.concatenate(held_out), data.auxiliary
    if in_time and other is not None and other.time is not None and data.time is not None:
        until = np.full(len(data.user_ids), np.inf)
        np.minimum.at(until, data.user[rows], data.time[rows])
        data = replace(data, auxiliary=other.select(other.time < until[other.user]))
    rest = data.select(np.delete(np.arange(len(data.user)), rows))
    return rest if rest.words is None else replace(rest, words=_renumbered(rest.words))


def _renumbered(words: np.ndarray) -> np.ndarray:
    """By first appearance, so that held-out reviews have no say even in the vocabulary."""
    numbers = pd.factorize(np.append(0, words))[0]
    return numbers[1:].reshape(words.shape).astype(words.dtype)


def _sample(rows: np.ndarray, count: int | None) -> np.ndarray:
    return np.sort(np.random.default_rng(0).permutation(rows)[:count])


class NextItem(Task):
    """Each user's last item is ranked among all that they have not taken."""

    name = "next"

    def __init__(self, data: Interactions, max_users: int | None = None) -> None:
        validation, test = _last_events(data)
        self.data, self.offers = data, _offers(data)
        self.kept = replace(data, words=None, graph=None, auxiliary=None)
        self.train = _without(data, validation, test)
        self.validation, self.held_out = (
            _sample(validation, _VALIDATION_USERS),
            _sample(test, max_users),
        )
        self._before_test = _without(self.kept, test)

    def validate(self, model: RankingModel, training: Training) -> float:
        """NDCG over a long list, which is less noisy than over ten; or, for a model that is costly
        to run, against a sample of the items."""
        if not model.is_costly:
            return self._rank(model, training, self.train, self.validation).measure("ndcg@50")
        rng, counts = np.random.default_rng(0), []
        for rows in chunks(self.validation, _COSTLY_PAIRS // _VALIDATION_RIVALS):
            rivals = self.data.unseen(self.data.user[rows], _VALIDATION_RIVALS, rng)
            items = np.column_stack([self.data.item[rows], rivals])
            scores = self._score(model, training, self.train, rows, items)
            counts.append(metrics.count_rivals(scores, 0 * rows))
        above, tied = np.hstack(counts)
        return metrics.rank_targets(above, tied, 0 * tied + _VALIDATION_RIVALS).measure("ndcg@10")

    def test(
        self, model: RankingModel, training: Training, names: Sequence[str], on_progress: OnProgress
    ) -> dict[str, float]:
        ranks = self._rank(model, training, self._before_test, self.held_out, on_progress)
        return metrics.measure(ranks, names)

    def _score(
        self, model: RankingModel, training: Training, known: Interactions, rows: Any, items: Any
    ) -> np.ndarray:
        times = None if known.time is None else self.data.time[rows, None]
        request = known.ask(self.data.user[rows], times, model, training)
        return model.infer(request | known.candidates(items))

    def _rank(
        self,
        model: RankingModel,
        training: Training,
        known: Interactions,
        rows: np.ndarray,
        on_progress: OnProgress = lambda share: None,
    ) -> metrics.Ranks:
        items, seen = np.arange(len(known.item_ids))[None], np.diff(known.offsets)
        rows = rows[np.argsort(seen[self.data.user[rows]], kind="stable")]  # for little padding
        budget, counts = _COSTLY_PAIRS if model.is_costly else MAX_DENSE_CELLS, []
        parts = chunks(rows, np.clip(budget // items.size, 1, 256))
        for done, part in enumerate(parts):
            on_progress(done / len(parts))
            users = self.data.user[part]
            scores = np.ascontiguousarray(self._score(model, training, known, part, items))
            taken = known.item[rows_of(known.offsets, users)]
            scores[np.repeat(np.arange(len(users)), seen[users]), taken] = scores[:, 0] = -np.inf
            counts.append(metrics.count_rivals(scores, self.data.item[part]))
        above, tied = np.hstack(counts)
        return metrics.rank_targets(above, tied, items.size - 2 - seen[self.data.user[rows]])


class Ratings(Task):
    """Held-out ratings are predicted: each user's last, or one fold of a random split."""

    name = "ratings"
    rated = True

    def __init__(self, data: Interactions, fold: tuple[int, int] | None = None) -> None:
        if data.rating is None or (data.auxiliary and data.auxiliary.rating is None):
            raise RecgymError("rmse needs a column 'rating' with a number in every row.")
        if fold is None:
            self.validation, self.held_out = _last_events(data)
        else:
            (index, folds), order = fold, np.random.default_rng(0).permutation(len(data.user))
            is_test = np.arange(len(order)) % folds == index
            self.held_out = np.sort(order[is_test])
            self.validation = np.sort(order[~is_test][::20])
        train = _without(data, self.validation, self.held_out, in_time=fold is None)
        if not len(train.user) or not len(self.held_out):
            raise RecgymError("There are too few ratings to train, validate and test on.")
        mean = float(train.rating.mean())
        self.train, self.offers = train.centred(mean), _offers(data)
        self.kept = replace(data, words=None, graph=None, auxiliary=None).centred(mean)

    def validate(self, model: RankingModel, training: Training) -> float:
        return -self._rmse(model, training, self.validation)

    def test(
        self, model: RankingModel, training: Training, names: Sequence[str], on_progress: OnProgress
    ) -> dict[str, float]:
        return {"rmse": self._rmse(model, training, self.held_out)}

    def _rmse(self, model: RankingModel, training: Training, rows: np.ndarray) -> float:
        data, predictions = self.kept, np.zeros(len(rows))
        users, starts, counts = np.unique(data.user[rows], return_index=True, return_counts=True)
        for part in chunks(np.argsort(counts, kind="stable"), 64):
            places = starts[part, None] + np.minimum(
                np.arange(counts[part].max()), counts[part, None] - 1
            )
            times = None if data.time is None else data.time[rows[places]]
            request = self.train.ask(users[part], times, model, training)
            predictions[places] = model.infer(request | data.candidates(data.item[rows[places]]))
        scale = self.train.rating.min(), self.train.rating.max()
        return metrics.rmse(predictions.clip(*scale), data.rating[rows])
