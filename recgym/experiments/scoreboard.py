"""Running totals of a live site, whose size does not grow with the length of a run."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from recgym.compiled import kernel
from recgym.config import DAY, HOUR
from recgym.experiments.metrics import FRESH_AGE, METRICS, SEGMENTED, SEGMENTS, TOP
from recgym.experiments.showings import mark_rare
from recgym.features.articles import TICK
from recgym.features.readers import VISIT_GAP
from recgym.simulators.choice import click_probabilities, weight
from recgym.simulators.news import Timeline

_SUMS = (
    *("requests", "positions", "clicks", "clicked_requests", "top_clicks", "dcg", "ndcg"),
    *("shown", "fresh", "rare", "returns", "away", "judged_requests", "regret", "known_clicks"),
)
_READER = np.dtype([(name, "f8") for name in (*_SUMS, "first_time", "last_time")])
_ARTICLE = np.dtype([("born", "f8"), ("is_rare", "i8"), ("shown", "f8", len(SEGMENTS))])


class Scoreboard:
    def __init__(
        self, timeline: Timeline, segments: np.ndarray, start: float, end: float, interval: float
    ) -> None:
        """`segments` has each reader's place in `SEGMENTS`, or -1 if another agent serves them."""
        self.timeline, self._content = timeline, timeline.content
        self._segments, self._start, self._end, self._interval = segments, start, end, interval
        self._readers = np.zeros(len(segments), _READER)
        self._articles = np.zeros(len(timeline.born), _ARTICLE)
        self._articles["born"] = timeline.born
        self._content_sums = np.zeros((len(segments), self._content.shape[1]))
        self._curve = np.zeros((math.ceil((end - start) / interval), 2))  # clicks, positions
        self._first_day = np.zeros(2)
        self._came_back = np.zeros(int((end - start) // DAY) if end - start >= 2 * DAY else 4)
        self._period, self._tick = (end - start) / len(self._came_back), -1

    def record(self, info: Mapping[str, Any], mask: np.ndarray) -> None:
        """Add a step of `RecNewsLive-v0`, with the mask of the observation that was acted on."""
        if not (served := info["requests"]):
            return
        time = info["request_time"][0]
        if time // TICK != self._tick:
            self._tick = int(time // TICK)
            self._mark_rare_articles()
        _record(
            info["readers"][:served],
            info["request_time"],
            mask,
            info["slate_articles"],
            info["slate_clicks"],
            self._segments,
            self._readers,
            self._articles,
            self._content,
            self._content_sums,
        )
        _record_times(
            info["readers"][:served],
            info["request_time"],
            self._start,
            self._period,
            self._readers,
            self._came_back,
        )
        # Otherwise a slate of one article, alone at the top, would have the best CTR of all.
        totals = info["clicks"], info["positions"]
        self._curve[int((time - self._start) // self._interval)] += totals
        if time < self._start + DAY:
            self._first_day += totals

    def record_regret(
        self, info: Mapping[str, Any], utilities: np.ndarray, laws: np.ndarray
    ) -> None:
        """Add a step's slates, against the best that its hidden `utilities` allowed."""
        served, size = info["requests"], info["slate"].shape[1]
        utilities = utilities[:served]
        best = np.sort(utilities)[:, : -size - 1 : -1].copy()
        places = info["slate"][:served]
        shown = np.where(places >= 0, np.take_along_axis(utilities, places, 1), -np.inf)
        _record_regret(laws, info["readers"][:served], best, shown, np.empty(size), self._readers)

    def metrics(self, activeness: np.ndarray) -> tuple[dict[str, float], dict[str, float]]:
        """Each metric; and its standard deviation between readers, as a share of its value.

        A mean over nothing is NaN, or is left out if it is a segment's.
        """
        ratios = self._ratios(list(range(len(SEGMENTS))), activeness)
        ratios = {name: ratios[name] for name in METRICS}
        for index, segment in enumerate(SEGMENTS):
            own = self._ratios([index], activeness)
            ratios |= {f"{name}_{segment}": own[name] for name in SEGMENTED if np.any(own[name][1])}
        values, spreads = dict.fromkeys(ratios, math.nan), {}
        for name, (parts, wholes) in ratios.items():
            if np.any(wholes):
                values[name] = float(np.sum(parts) / np.sum(wholes))
            if np.ndim(parts) and np.any(parts):  # by the delta method
                spreads[name] = float(np.std(parts - values[name] * wholes) / np.mean(parts))
        return values, spreads

    def curves(self) -> dict[str, list[float]]:
        """CTR in each interval, and retention in each day (or quarter) but the first."""
        first_times = self._readers["first_time"][self._readers["requests"] > 0]
        starts = self._start + self._period * np.arange(1, len(self._came_back))
        with np.errstate(invalid="ignore"):
            return {
                "ctr": np.divide(*self._curve.T).tolist(),
                "retention": (
                    self._came_back[1:] / np.searchsorted(np.sort(first_times), starts)
                ).tolist(),
            }

    def _ratios(self, segments: list[int], activeness: np.ndarray) -> dict[str, tuple[Any, Any]]:
        """Each metric's numerator and denominator: by reader, or else for the whole site."""
        is_theirs = np.isin(self._segments, segments)
        own, everyone = self._readers[is_theirs], np.ones(is_theirs.sum())
        came, last_day = own["requests"] > 0, self._end - self._period
        came_earlier = came & (own["first_time"] < last_day)
        # For unit vectors, |sum|^2 is their number plus the cosines of all ordered pairs.
        count = own["known_clicks"]
        cosines = np.square(self._content_sums[is_theirs]).sum(axis=1) - count
        live = np.unique(self.timeline.article[self._rows(self._start, self._end)])
        shown = np.sort(self._articles["shown"][live][:, segments].sum(axis=1))
        return {
            "ctr": (own["clicks"], own["positions"]),
            "precision@5": (own["top_clicks"], TOP * own["requests"]),
            "dcg": (own["dcg"], own["requests"]),
            "ndcg": (own["ndcg"], own["clicked_requests"]),
            "ils": (cosines / np.maximum(count * (count - 1), 1), count > 1),
            "first_day_ctr": tuple(self._first_day),
            "clicks_per_reader": (own["clicks"], everyone),
            "requests_per_reader": (own["requests"], everyone),
            "activeness": (activeness[is_theirs], everyone),
            "retention": (came_earlier & (own["last_time"] >= last_day), came_earlier),
            "return_time": (
                (own["away"] + came * (self._end - own["last_time"])) / HOUR,
                own["returns"],
            ),
            "regret": (max(own["regret"].sum(), 0), own["judged_requests"].sum()),
            "coverage": (np.count_nonzero(shown), len(live) * came.any()),
            "exposure_gini": (
                ((2 * np.arange(len(live)) - len(live) + 1) * shown).sum(),
                len(live) * shown.sum(),
            ),
            "freshness": (own["fresh"], own["shown"]),
            "rare_share": (own["rare"], own["shown"]),
        }

    def _rows(self, start: float, end: float) -> slice:
        offsets, first = self.timeline.offsets, self.timeline.first_tick
        return slice(offsets[int(start // TICK) - first], offsets[math.ceil(end / TICK) - first])

    def _mark_rare_articles(self) -> None:
        rows = self._rows(self._tick * TICK, (self._tick + 1) * TICK)
        is_rare = mark_rare(self.timeline.exposure[rows])
        self._articles["is_rare"][self.timeline.article[rows]] = is_rare


@kernel
def _record(
    readers: np.ndarray,
    times: np.ndarray,
    mask: np.ndarray,
    slates: np.ndarray,
    clicked: np.ndarray,
    segments: np.ndarray,
    totals: np.ndarray,
    articles: np.ndarray,
    content: np.ndarray,
    content_sums: np.ndarray,
) -> None:
    for row, reader in enumerate(readers):
        own, clicks, gain, best_gain = totals[reader], 0, 0.0, 0.0
        for position, index in enumerate(slates[row]):
            if index:
                article = articles[index]
                article.shown[segments[reader]] += 1
                own.shown += 1
                own.fresh += times[row] - article.born < FRESH_AGE
                own.rare += article.is_rare
            if clicked[row, position]:
                gain += 1 / math.log2(2 + position)
                best_gain += 1 / math.log2(2 + clicks)
                clicks += 1
                own.top_clicks += position < TOP
                is_known = False
                for dimension, value in enumerate(content[index]):
                    content_sums[reader, dimension] += value
                    is_known |= value != 0
                own.known_clicks += is_known
        own.requests += 1
        for position in range(slates.shape[1]):
            own.positions += mask[row, position]  # real candidates come first
        if clicks:
            own.clicks += clicks
            own.clicked_requests += 1
            own.dcg += gain
            own.ndcg += gain / best_gain


@kernel
def _record_times(
    readers: np.ndarray,
    times: np.ndarray,
    start: float,
    period: float,
    totals: np.ndarray,
    came_back: np.ndarray,
) -> None:
    for row, reader in enumerate(readers):
        own, time = totals[reader], times[row]
        if own.requests == 1:
            own.first_time = own.last_time = time
        if time - own.last_time >= VISIT_GAP:
            own.returns += 1
            own.away += time - own.last_time
        day = min(int((time - start) / period), len(came_back) - 1)
        came_back[day] += day > int((own.last_time - start) / period)
        own.last_time = time


@kernel
def _expected_clicks(laws: np.record, utilities: np.ndarray, scratch: np.ndarray) -> float:
    for position, utility in enumerate(utilities):
        scratch[position] = weight(laws, utility, position + 1) if utility > -math.inf else 0
    click_probabilities(laws, scratch, False, scratch)
    clicks = 0.0
    for probability in scratch:
        clicks += probability
    return clicks


@kernel
def _record_regret(
    laws: np.ndarray,
    readers: np.ndarray,
    best: np.ndarray,
    shown: np.ndarray,
    scratch: np.ndarray,
    totals: np.ndarray,
) -> None:
    for row, reader in enumerate(readers):
        own, most = totals[reader], _expected_clicks(laws[0], best[row], scratch)
        own.judged_requests += 1
        own.regret += most - _expected_clicks(laws[0], shown[row], scratch)
