"""What is measured on a live site."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from recgym.compiled import kernel

METRICS = {
    "ctr": "Clicks divided by articles shown. A position that the agent left empty counts as one.",
    "clicks_per_reader": "Clicks divided by all the site's readers, even those who never came.",
    "requests_per_reader": "Requests divided by the site's readers.",
    "dcg": "The mean over requests of the sum of 1 / log2(1 + position) over their clicks.",
    "ndcg": "DCG divided by its best for as many clicks, averaged over requests with a click.",
    "ils": "The mean cosine between two articles that a reader clicked. Lower is more varied.",
    "activeness": "DRN's activeness score at the end, averaged over the site's readers.",
}
_REQUESTS, _SHOWN, _CLICKS, _CLICKED_REQUESTS, _DCG, _NDCG = range(6)


class Scoreboard:
    """Running totals, whose size does not grow with the length of a run."""

    def __init__(
        self, readers: int, content: np.ndarray, start: float, interval: float, intervals: int
    ) -> None:
        """`content` is a unit vector per article; curve points are `interval` apart."""
        self._content, self._start, self._interval = content, start, interval
        self._totals = np.zeros((intervals, 6))
        self._content_sums = np.zeros((readers, content.shape[1]))
        self._content_counts = np.zeros(readers)

    def record(self, info: Mapping[str, Any]) -> None:
        """Add a step of `RecNewsLive-v0`."""
        if served := info["requests"]:
            index = int((info["request_time"][0] - self._start) // self._interval)
            totals = self._totals[min(max(index, 0), len(self._totals) - 1)]
            # Otherwise a slate of one article, alone at the top, would have the best CTR of all.
            totals[_SHOWN] += info["positions"]
            _record(
                info["readers"][:served],
                info["slate_articles"],
                info["slate_clicks"],
                self._content,
                totals,
                self._content_sums,
                self._content_counts,
            )

    def metrics(self, activeness: np.ndarray) -> dict[str, float]:
        """A mean over nothing is NaN."""
        totals, readers = self._totals.sum(axis=0), len(self._content_counts)
        has_pair = self._content_counts > 1
        count, sums = self._content_counts[has_pair], self._content_sums[has_pair]
        # For unit vectors, |sum|^2 is their number plus the cosines of all ordered pairs.
        similarity = (np.square(sums).sum(axis=1) - count) / (count * (count - 1))
        with np.errstate(invalid="ignore"):
            values = {
                "ctr": totals[_CLICKS] / totals[_SHOWN],
                "clicks_per_reader": totals[_CLICKS] / readers,
                "requests_per_reader": totals[_REQUESTS] / readers,
                "dcg": totals[_DCG] / totals[_REQUESTS],
                "ndcg": totals[_NDCG] / totals[_CLICKED_REQUESTS],
                "ils": similarity.sum() / len(similarity),
                "activeness": activeness.mean(),
            }
        return {name: float(values[name]) for name in METRICS}

    def ctr_curve(self) -> np.ndarray:
        with np.errstate(invalid="ignore"):
            return self._totals[:, _CLICKS] / self._totals[:, _SHOWN]


@kernel
def _record(
    readers: np.ndarray,
    articles: np.ndarray,
    clicked: np.ndarray,
    content: np.ndarray,
    totals: np.ndarray,
    content_sums: np.ndarray,
    content_counts: np.ndarray,
) -> None:
    for row, reader in enumerate(readers):
        clicks, gain, best_gain = 0, 0.0, 0.0
        for position, article in enumerate(articles[row]):
            if clicked[row, position]:
                gain += 1 / math.log2(2 + position)
                best_gain += 1 / math.log2(2 + clicks)
                clicks += 1
                is_known = False
                for dimension, value in enumerate(content[article]):
                    content_sums[reader, dimension] += value
                    is_known |= value != 0
                content_counts[reader] += is_known
        totals[_REQUESTS] += 1
        if clicks:
            totals[_CLICKS] += clicks
            totals[_CLICKED_REQUESTS] += 1
            totals[_DCG] += gain
            totals[_NDCG] += gain / best_gain
