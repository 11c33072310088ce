"""How well the logged policy's clone matches the real one: in what it shows and what it earns."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from sklearn.linear_model import LogisticRegression

from recgym.experiments.validation.figures import (
    BASELINE,
    EARLIER,
    NO_SLATES,
    REAL,
    SIMULATED,
    Figure,
    relative_errors,
)
from recgym.experiments.validation.held_out import HeldOut, Window
from recgym.features.columns import COLUMNS
from recgym.features.events import Events, offsets_of
from recgym.features.replay import Queries, replay, shown_in
from recgym.ranks import mean_group_auc
from recgym.simulators.fitting.exposure import find_live
from recgym.simulators.fitting.offers import draw_offers
from recgym.simulators.fitting.visits import MIN_CASES
from recgym.simulators.parameters import REFERENCE_CANDIDATES

_FIGURES = ("policy_auc", "ctr_error", "light_ctr_error", "heavy_ctr_error")
_ONLY_CLICKED = "every logged request has a click, so CTR reflects only the sizes of the slates"
_MAX_REQUESTS = 3000  # of each side


class _Choices(NamedTuple):
    """The articles that a policy showed, and others drawn by their exposure at the time."""

    features: np.ndarray  # (rows, article and pair columns)
    was_shown: np.ndarray  # (rows,)
    request: np.ndarray  # (rows,)

    def take(self, rows: np.ndarray) -> "_Choices":
        return _Choices(*(column[rows] for column in self))


def check_incumbent(days: HeldOut, rng: np.random.Generator) -> dict[str, Figure]:
    world = days.world
    if world.is_click_only:
        return dict.fromkeys(_FIGURES, Figure(lack=NO_SLATES))
    figures = {"policy_auc": _agreement(days, rng), "ctr_error": _ctr(days)}
    if world.parameters.click_share:
        figures["ctr_error"] = Figure(details=figures["ctr_error"].details, lack=_ONLY_CLICKED)
        return dict.fromkeys(_FIGURES, Figure(lack=_ONLY_CLICKED)) | figures
    by_rate = world.population["reader"][world.population["return_rate"].argsort(kind="stable")]
    for segment, readers in zip(("light", "heavy"), np.array_split(by_rate, 2), strict=True):
        figures[f"{segment}_ctr_error"] = replace(_ctr(days, readers), details={})
    return figures


def _agreement(days: HeldOut, rng: np.random.Generator) -> Figure:
    """Part of the clone's score is private, so it is judged by what it does.

    A model of its simulated choices should pick out the real policy's as well as a model of those.
    """
    real = days.events.select(np.flatnonzero(days.window.holds(days.events.time)))
    if min(len(real.time), len(days.simulated.time)) < MIN_CASES:
        return Figure(lack=f"there are fewer than {MIN_CASES} requests to compare")
    logged, simulated = (_choices_in(events, rng) for events in (real, days.simulated))
    taught, asked = (logged.take(logged.request % 2 == half) for half in (0, 1))
    scores = (
        _imitate(simulated)(asked.features),
        asked.features[:, COLUMNS["article"].index("clicks_1h")],
        _imitate(taught)(asked.features),
    )
    value, baseline, floor = (mean_group_auc(asked.request, asked.was_shown, own) for own in scores)
    return Figure(value, baseline, floor)


def _choices_in(events: Events, rng: np.random.Generator) -> _Choices:
    live, requests = find_live(events, None, rng), rng.permutation(len(events.time))
    requests = np.sort(requests[:_MAX_REQUESTS])
    offers = draw_offers(live.to_news(REFERENCE_CANDIDATES), events.time[requests], rng)
    sizes, articles = (offers >= 0).sum(axis=1), live.article[offers[offers >= 0]]
    sides = Queries(requests, offsets_of(sizes), articles), shown_in(events, requests)
    observed = (replay(events, side)[0] for side in sides)
    features = np.concatenate([np.hstack([own.article, own.pair]) for own in observed], dtype="f8")
    request = [np.repeat(np.arange(len(requests)), np.diff(side.offsets)) for side in sides]
    return _Choices(features, np.arange(len(features)) >= len(articles), np.concatenate(request))


def _imitate(choices: _Choices) -> Callable[[np.ndarray], np.ndarray]:
    features, was_shown, request = choices
    # Both sides of a request weigh the same, so that only differences within requests count.
    shown, offered = (np.bincount(request, side)[request] for side in (was_shown, ~was_shown))
    model = LogisticRegression(C=0.01, solver="newton-cholesky")
    return model.fit(features, was_shown, np.where(was_shown, 1, shown / offered)).decision_function


def _ctr(days: HeldOut, readers: np.ndarray | None = None) -> Figure:
    least_clicks = days.world.parameters.click_share is not None

    def count(events: Events, window: Window) -> tuple[int, int]:
        counted = window.holds(events.time) & (events.clicks >= least_clicks)
        counted &= True if readers is None else np.isin(events.reader, readers)
        return int(events.clicks[counted].sum()), int(events.sizes[counted].sum())

    def ctr(events: Events, window: Window | None) -> float:
        clicks, shown = count(events, window) if window else (0, 0)
        return clicks / shown if shown else math.nan

    if count(days.events, days.window)[0] < MIN_CASES:
        return Figure(lack=f"these readers made fewer than {MIN_CASES} clicks")
    simulated = np.array([ctr(draw, days.window) for draw in days.draws])
    rates = {
        REAL: ctr(days.events, days.window),
        SIMULATED: float(simulated.mean()),
        BASELINE: ctr(days.events, Window(days.events.time[0], days.world.today)),
        EARLIER: ctr(days.events, days.window.earlier(days.events.time)),
    }
    figure = relative_errors(rates, ctr_real=rates[REAL], ctr_simulated=rates[SIMULATED])
    chance = np.fmax(2 * simulated.std(ddof=1) / rates[REAL], figure.chance)
    return replace(figure, chance=float(chance))
