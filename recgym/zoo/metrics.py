"""Offline metrics."""

import re
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from recgym.errors import RecgymError, suggest
from recgym.features.events import offsets_of
from recgym.ranks import mean_group_auc


class Ranks(NamedTuple):
    """Where the relevant items stand in their lists. Ties were broken at random."""

    group: np.ndarray  # (relevant,) which list, ascending from 0
    rank: np.ndarray  # (relevant,) from 1, ascending within a list
    auc: float  # the mean over the lists that have both kinds of item; a tie counts half

    def measure(self, metric: str) -> float:
        name, _, cut = metric.partition("@")
        if name == "auc":
            return _defined(self.auc)
        relevant, is_in = np.bincount(self.group), self.rank <= (int(cut) if cut else np.inf)
        first = offsets_of(relevant)[:-1]
        if name == "ndcg":
            ideal_rank = np.arange(len(self.rank)) - first[self.group] + 1
            ideal = np.bincount(self.group, (ideal_rank <= int(cut)) / np.log2(1 + ideal_rank))
            return _mean(np.bincount(self.group, is_in / np.log2(1 + self.rank)) / ideal)
        if name == "recall":
            return _mean(np.bincount(self.group, is_in) / relevant)
        return _mean(is_in[first] / (self.rank[first] if name == "mrr" else 1))


def rank_lists(scores: np.ndarray, is_relevant: np.ndarray, sizes: np.ndarray) -> Ranks:
    """For lists laid end to end. Those with nothing relevant are left out."""
    group, luck = np.repeat(np.arange(len(sizes)), sizes), np.random.default_rng(0)
    order = np.lexsort((luck.random(len(scores)), -_checked(scores), group))
    scores, is_relevant = scores[order], is_relevant[order] > 0
    rank = np.arange(len(group)) - offsets_of(sizes)[group] + 1
    lists = np.unique(group[is_relevant], return_inverse=True)[1]
    return Ranks(lists, rank[is_relevant], mean_group_auc(group, is_relevant, scores))


def auc(scores: np.ndarray, labels: np.ndarray) -> float:
    """Over all the rows together."""
    return _defined(mean_group_auc(np.zeros(len(scores), int), labels > 0, _checked(scores)))


def count_rivals(scores: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """(2, B): how many of each row's scores exceed the one at `targets`, and how many equal it."""
    own = _checked(scores[np.arange(len(scores)), targets])[:, None]
    above, not_below = (
        flags.view(np.uint8).sum(1, np.int32) for flags in (scores > own, scores >= own)
    )
    return np.stack([above, not_below - above - 1])


def rank_targets(above: np.ndarray, tied: np.ndarray, rivals: np.ndarray) -> Ranks:
    """For lists with one relevant item, among `rivals` others."""
    rank = 1 + above + np.random.default_rng(0).integers(tied + 1)
    losses = (above + tied / 2) / rivals.clip(1)
    return Ranks(np.arange(len(rank)), rank, 1 - float(losses.mean()))


def logloss(logits: np.ndarray, labels: np.ndarray) -> float:
    return _mean(np.logaddexp(0, np.where(labels > 0, -logits, logits), dtype=float))


def rmse(predictions: np.ndarray, ratings: np.ndarray) -> float:
    return _mean(np.square(_checked(predictions) - ratings, dtype=float)) ** 0.5


def measure(ranks: Ranks, names: Iterable[str], **others: Callable[[], float]) -> dict[str, float]:
    return {name: others[name]() if name in others else ranks.measure(name) for name in names}


def parse(metrics: Iterable[str] | str) -> list[str]:
    text = metrics if isinstance(metrics, str) else ",".join(metrics)
    names = list(dict.fromkeys(text.lower().replace(",", " ").split()))
    for name in names:
        if not re.fullmatch(r"auc|logloss|rmse|known|mrr|(hit|recall|ndcg|mrr)@[1-9]\d{0,8}", name):
            choices = ("auc", "logloss", "rmse", "hit@10", "recall@10", "ndcg@10", "mrr")
            raise RecgymError(f"Unknown metric '{name}'. {suggest(name, choices)}")
    return names


def _mean(values: np.ndarray) -> float:
    return _defined(float(values.mean()) if len(values) else np.nan)


def _defined(value: float) -> float:
    if np.isnan(value):
        raise RecgymError(
            "There is nothing to measure: the held-out data needs both positives and negatives."
        )
    return value


def _checked(scores: np.ndarray) -> np.ndarray:
    if not np.isfinite(scores).all():
        raise RecgymError("The model's scores diverged: lower the learning_rate.")
    return scores
