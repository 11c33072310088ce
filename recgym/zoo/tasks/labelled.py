"""The tasks on data that brings its own negatives: impressions, libFM rows and tagged posts."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from recgym.errors import RecgymError
from recgym.features.events import format_time, rows_of
from recgym.zoo import cold_start, metrics
from recgym.zoo.data.impressions import Impressions
from recgym.zoo.data.interactions import chunks
from recgym.zoo.data.libfm import LibFM, Rows
from recgym.zoo.data.posts import Posts
from recgym.zoo.ranking import Inputs, RankingModel
from recgym.zoo.registry import Entry
from recgym.zoo.tasks.base import RANKING_METRICS, OnProgress, Task
from recgym.zoo.training import Training


class Clicks(Task):
    """The articles of each request after a moment are ranked by a model trained before it."""

    name = "clicks"

    def __init__(self, data: Impressions, split: float | None = None) -> None:
        times = data.events.time
        stop = int(np.searchsorted(times, times[len(times) * 4 // 5] if split is None else split))
        trained = int(np.searchsorted(times, times[stop * 9 // 10 - (stop == len(times))]))
        if not 0 < trained < stop < len(times):
            raise RecgymError(
                f"The log runs from {format_time(times[0])} to {format_time(times[-1])}, and the "
                "split leaves too few requests on one side."
            )
        self.train = self.kept = replace(data, trained=trained)
        self.validation, self.held_out = np.arange(trained, stop), np.arange(stop, len(times))
        if not data.events.clicks[:trained].any():
            raise RecgymError("The log has no click to train on before the split.")
        self.is_pooled = data.events.sizes.max() == 1
        """With one article to a request there is nothing to rank, and AUC is over all rows."""
        self.offers = {"fields", "pairs", "counts", "history", "times", "graph"}
        self.offers |= {"topics", "content"} if len(data.topic_names) else set()

    def metrics(self, entry: Entry) -> tuple[str, ...]:
        if self.is_pooled and not entry.is_backbone:
            raise RecgymError(
                f"'{entry.name}' ranks the articles of a request, and these requests show one each."
            )
        if self.is_pooled:
            return "auc", "logloss"
        return *RANKING_METRICS, "logloss" if entry.is_backbone else "known"

    def material(self, entry: Entry) -> tuple[Inputs, Any]:
        if entry.is_backbone:
            return self.train.inputs(), self.train
        return self.train.clicks.inputs(False), self.train.clicks

    def validate(self, model: RankingModel, training: Training) -> float:
        return self._measure(model, self.validation, ["auc"])["auc"]

    def test(
        self, model: RankingModel, training: Training, names: Sequence[str], on_progress: OnProgress
    ) -> dict[str, float]:
        return self._measure(model, self.held_out, names)

    def _measure(self, model: RankingModel, requests: np.ndarray, names: Sequence[str]) -> dict:
        events, scores = self.train.events, self.train.score(model, requests)
        rows = rows_of(events.offsets, requests)
        sizes = np.array([len(rows)]) if self.is_pooled else events.sizes[requests]
        return metrics.measure(
            metrics.rank_lists(scores, events.clicked[rows], sizes),
            names,
            logloss=lambda: metrics.logloss(scores, events.clicked[rows]),
            known=lambda: float(
                np.mean(cold_start.find(events.article[rows], self.train.clicks.item_ids) > 0)
            ),
        )


class Labels(Task):
    """libFM rows. AUC is over all of them together."""

    name = "libfm"

    def __init__(self, data: LibFM) -> None:
        self.data, self.train, self.kept, self.offers = data, data.train, data.layout, {"fields"}
        self.rated = data.layout.mean_rating is not None

    def metrics(self, entry: Entry) -> tuple[str, ...]:
        return ("rmse",) if self.rated else ("auc", "logloss")

    def material(self, entry: Entry) -> tuple[Inputs, Any]:
        return self.data.layout.inputs(), self.train

    def validate(self, model: RankingModel, training: Training) -> float:
        scores = self._measure(model, self.data.validation)
        return -scores["rmse"] if self.rated else scores["auc"]

    def test(
        self, model: RankingModel, training: Training, names: Sequence[str], on_progress: OnProgress
    ) -> dict[str, float]:
        scores = self._measure(model, self.data.test)
        return {name: scores[name] for name in names}

    def _measure(self, model: RankingModel, rows: Rows) -> dict[str, float]:
        scores, labels = rows.score(model), self.train.labels
        if self.rated:
            return {"rmse": metrics.rmse(scores.clip(labels.min(), labels.max()), rows.labels)}
        return {
            "auc": metrics.auc(scores, rows.labels),
            "logloss": metrics.logloss(scores, rows.labels),
        }


class Tags(Task):
    """All tags are ranked for each of the last tenth of the posts, or a random tenth if untimed."""

    name = "tags"

    def __init__(self, data: Posts) -> None:
        count = len(data.user)
        if count < 10:
            raise RecgymError("There are too few posts to train, validate and test on: give ten.")
        order = np.random.default_rng(0).permutation(count)
        if data.time is not None:
            order = order[np.argsort(data.time[order], kind="stable")]
        parts = np.split(order, [count * 8 // 10, count * 9 // 10])
        self.train, self.validation, self.held_out = map(data.select, parts)
        self.kept = data.select(order[:0])
        kinds = {"tagged texts": data.words, "tagged images": data.image}
        self.offers = {"counts", *(kind for kind in kinds if kinds[kind] is not None)}

    def material(self, entry: Entry) -> tuple[Inputs, Any]:
        return self.train.inputs(), self.train

    def validate(self, model: RankingModel, training: Training) -> float:
        return self._measure(model, self.validation, ["ndcg@50"])["ndcg@50"]

    def test(
        self, model: RankingModel, training: Training, names: Sequence[str], on_progress: OnProgress
    ) -> dict[str, float]:
        return self._measure(model, self.held_out, names)

    def _measure(self, model: RankingModel, posts: Posts, names: Sequence[str]) -> dict[str, float]:
        totals = dict.fromkeys(names, 0.0)
        for batch in map(posts.batch, chunks(np.arange(len(posts.user)), 256)):
            count, tags = batch["labels"].shape
            lists = model.infer(batch).ravel(), batch["labels"].ravel(), np.full(count, tags)
            for name, value in metrics.measure(metrics.rank_lists(*lists), names).items():
                totals[name] += value * count / len(posts.user)
        return totals
