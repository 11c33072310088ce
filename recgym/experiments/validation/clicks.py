"""How well the click model and the logged policy's clone match the held-out days."""

import math
from typing import NamedTuple

import numpy as np

from recgym.experiments.validation.figures import (
    BASELINE,
    EARLIER,
    REAL,
    SIMULATED,
    Figure,
    relative_errors,
)
from recgym.experiments.validation.held_out import HeldOut, Window
from recgym.features.columns import COLUMNS
from recgym.features.events import Events
from recgym.features.replay import replay
from recgym.ranks import mean_group_auc
from recgym.simulators.fitting.policy import contrast
from recgym.simulators.fitting.sampling import choices_of, sample_readers
from recgym.simulators.prediction import predict_choices

_BINS = 10
_NO_SLATES = "a click-only log does not say what was shown"


class _Scored(NamedTuple):
    request: np.ndarray
    clicked: np.ndarray
    probability: np.ndarray
    trending: np.ndarray


def check_clicks(days: HeldOut, rng: np.random.Generator) -> dict[str, Figure]:
    world, events = days.world, days.events
    earlier = days.window.earlier(events.time)
    given_click = world.parameters.click_share is not None
    choices = choices_of(events, sample_readers(events, rng), days.timeline, given_click, rng)
    rows = _Scored(
        choices.queries.spread(np.arange(len(events.time))),
        choices.clicked,
        predict_choices(world, days.evidence, choices, given_click),
        replay(events, choices.queries)[0].article[:, COLUMNS["article"].index("clicks_1h")],
    )

    def within(window: Window | None) -> _Scored:
        is_inside = window.holds(events.time[rows.request]) if window else slice(0)
        return _Scored(*(column[is_inside] for column in rows))

    now, before = within(days.window), within(earlier)
    figures = {"auc": _auc(now, before), "calibration_error": _calibration(now, before)}
    if world.is_click_only:
        return figures | dict.fromkeys(("policy_auc", "ctr_error"), Figure(lack=_NO_SLATES))
    return figures | {
        "policy_auc": _agreement(days, earlier, rng),
        "ctr_error": _ctr(days, earlier),
    }


def _auc(now: _Scored, before: _Scored) -> Figure:
    # Where a request has one article, all rows are compared with each other.
    is_pooled = len(np.unique(now.request)) == len(now.request)

    def auc(rows: _Scored, scores: np.ndarray) -> float:
        return mean_group_auc(rows.request * (not is_pooled), rows.clicked, scores)

    if math.isnan(value := auc(now, now.probability)):
        return Figure(lack="no request has both an article that was clicked and one that was not")
    return Figure(value, auc(now, now.trending), auc(before, before.probability))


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
    return Figure(value, baseline, floor, curves=curves)


def _agreement(days: HeldOut, earlier: Window | None, rng: np.random.Generator) -> Figure:
    weights = days.world.laws["logged_policy"][0]

    def aucs(window: Window) -> tuple[float, float]:
        requests = np.flatnonzero(window.holds(days.events.time))
        features, was_shown, request = contrast(days.events, requests, days.timeline, rng)
        trending = features[:, COLUMNS["article"].index("clicks_1h")]
        return mean_group_auc(request, was_shown, features @ weights), mean_group_auc(
            request, was_shown, trending
        )

    has_floor = earlier is not None and earlier.holds(days.events.time).any()
    return Figure(*aucs(days.window), aucs(earlier)[0] if earlier and has_floor else math.nan)


def _ctr(days: HeldOut, earlier: Window | None) -> Figure:
    least_clicks = days.world.parameters.click_share is not None

    def ctr(events: Events, window: Window | None) -> float:
        if window is None:
            return math.nan
        counted = window.holds(events.time) & (events.clicks >= least_clicks)
        return (
            float(events.clicks[counted].sum() / events.sizes[counted].sum())
            if counted.any()
            else math.nan
        )

    rates = {
        REAL: ctr(days.events, days.window),
        SIMULATED: ctr(days.simulated, days.window),
        BASELINE: ctr(days.events, Window(days.events.time[0], days.world.today)),
        EARLIER: ctr(days.events, earlier),
    }
    return relative_errors(rates, ctr_real=rates[REAL], ctr_simulated=rates[SIMULATED])
