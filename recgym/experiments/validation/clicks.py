"""How well the click model predicts the held-out days' rows, each from the events before it."""

import math
from typing import NamedTuple

import numpy as np

from recgym.experiments.validation.figures import (
    BASELINE,
    EARLIER,
    NO_SLATES,
    REAL,
    SIMULATED,
    Figure,
)
from recgym.experiments.validation.held_out import HeldOut, Window
from recgym.features.columns import COLUMNS
from recgym.features.replay import replay
from recgym.ranks import mean_group_auc
from recgym.simulators.fitting.sampling import choices_of, sample_readers
from recgym.simulators.prediction import predict_choices

_BINS = 10
_FIFTHS = (0.2, 0.4, 0.6, 0.8)
_GROUPINGS = {
    "age_calibration": ("article", "age", _FIFTHS),
    "rarity_calibration": ("article", "shown_24h", (0.1, 0.3)),
    "repeat_calibration": ("pair", "times_seen", (0, 0.5, 0.75, 0.9)),
    "taste_calibration": ("pair", "topic_lift", _FIFTHS),
}
"""The feature by which each check groups the rows, and the quantiles at which it cuts them."""
_LEAST_CLICKS = 100  # that a group must be expected to have


class _Scored(NamedTuple):
    request: np.ndarray
    clicked: np.ndarray
    probability: np.ndarray
    article: np.ndarray
    pair: np.ndarray

    def feature(self, group: str, name: str) -> np.ndarray:
        return getattr(self, group)[:, COLUMNS[group].index(name)]


def check_clicks(days: HeldOut, rng: np.random.Generator) -> dict[str, Figure]:
    world, events = days.world, days.events
    given_click = world.parameters.click_share is not None
    choices = choices_of(events, sample_readers(events, rng), days.live, given_click, rng)
    observed = replay(events, choices.queries)[0]
    rows = _Scored(
        choices.queries.spread(np.arange(len(events.time))),
        choices.clicked,
        predict_choices(world, days.evidence, choices, given_click),
        observed.article,
        observed.pair,
    )

    def within(window: Window | None) -> _Scored:
        is_inside = window.holds(events.time[rows.request]) if window else slice(0)
        return _Scored(*(column[is_inside] for column in rows))

    now, before = within(days.window), within(days.window.earlier(events.time))
    figures = {"auc": _auc(now, before), "calibration_error": _calibration(now, before)}
    if world.is_click_only:
        return figures | dict.fromkeys(_GROUPINGS, Figure(lack=NO_SLATES))
    return figures | {name: _calibration_by(now, *own) for name, own in _GROUPINGS.items()}


def _auc(now: _Scored, before: _Scored) -> Figure:
    # Where a request has one article, all rows are compared with each other.
    is_pooled = len(np.unique(now.request)) == len(now.request)

    def auc(rows: _Scored, scores: np.ndarray) -> float:
        return mean_group_auc(rows.request * (not is_pooled), rows.clicked, scores)

    if math.isnan(value := auc(now, now.probability)):
        return Figure(lack="no request has both an article that was clicked and one that was not")
    return Figure(
        value, auc(now, now.feature("article", "clicks_1h")), auc(before, before.probability)
    )


def _calibration(now: _Scored, before: _Scored) -> Figure:
    if not now.clicked.any():
        return Figure(lack="no click could be scored")
    edges = np.unique(np.quantile(now.probability, np.linspace(0, 1, _BINS + 1)[1:-1]))

    def means(rows: _Scored, values: np.ndarray) -> np.ndarray:
        tenth = np.searchsorted(edges, rows.probability)
        with np.errstate(invalid="ignore"):
            return np.bincount(tenth, values, _BINS) / np.bincount(tenth, None, _BINS)

    sizes = np.bincount(np.searchsorted(edges, now.probability), None, _BINS)
    real, predicted = means(now, now.clicked), means(now, now.probability)
    guesses = {SIMULATED: predicted, BASELINE: np.full(_BINS, now.clicked.mean())}
    guesses[EARLIER] = means(before, before.clicked)
    value, baseline, floor = (
        float((np.abs(guess - real) * sizes)[sizes > 0].sum() / now.clicked.sum())
        for guess in guesses.values()
    )
    curves = {
        source: (100 * predicted, 100 * rates) for source, rates in ({REAL: real} | guesses).items()
    }
    # Two Poisson errors in each tenth, since clicks gather on a few articles.
    chance = 2 * np.sqrt(predicted * sizes)[sizes > 0].sum() / now.clicked.sum()
    return Figure(value, baseline, floor, curves=curves, chance=float(chance))


def _calibration_by(rows: _Scored, group: str, name: str, cuts: tuple[float, ...]) -> Figure:
    """The relative error in the clicks of the group that strays furthest beyond chance.

    Predictions are scaled to the real total, since an error in the level favours no policy.
    """
    lack = f"there are no two groups by {name} with {_LEAST_CLICKS} clicks each"
    if not rows.clicked.any():
        return Figure(lack=lack)
    values = rows.feature(group, name)
    groups = np.searchsorted(np.unique(np.quantile(values, cuts)), values)
    real, predicted, even = (
        np.bincount(groups, own) for own in (rows.clicked, rows.probability, None)
    )
    predicted, even = (own * real.sum() / own.sum() for own in (predicted, even))
    is_large = predicted >= _LEAST_CLICKS
    if is_large.sum() < 2:
        return Figure(lack=lack)
    errors, naive = (np.abs(real[is_large] / own[is_large] - 1) for own in (predicted, even))
    chance = 2 / np.sqrt(predicted[is_large])
    worst = (errors - chance).argmax()
    return Figure(float(errors[worst]), float(naive.max()), chance=float(chance[worst]))
