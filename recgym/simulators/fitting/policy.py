"""Clone the policy that produced a log."""

from typing import NamedTuple

import numpy as np
from sklearn.linear_model import LogisticRegression

from recgym.features.articles import TICK
from recgym.features.events import Events, offsets_of
from recgym.features.replay import Queries, replay, shown_in
from recgym.simulators.fitting.offers import draw_offers
from recgym.simulators.news import Timeline
from recgym.simulators.parameters import LOGGED_POLICY_COLUMNS, REFERENCE_CANDIDATES

MAX_REQUESTS = 5000


class Contrast(NamedTuple):
    """The articles that a log showed, and a world's candidates at the same requests."""

    features: np.ndarray  # (rows, LOGGED_POLICY_COLUMNS)
    was_shown: np.ndarray  # (rows,)
    request: np.ndarray  # (rows,)


def contrast(
    events: Events, requests: np.ndarray, timeline: Timeline, rng: np.random.Generator
) -> Contrast:
    requests = requests[events.time[requests] >= timeline.first_tick * TICK]
    requests = np.sort(rng.permutation(requests)[:MAX_REQUESTS])
    offers = draw_offers(timeline.to_news(REFERENCE_CANDIDATES), events.time[requests], rng)
    sizes, articles = (offers >= 0).sum(axis=1), timeline.article[offers[offers >= 0]]
    offered = Queries(requests, offsets_of(sizes), articles)
    sides = offered, shown_in(events, requests)
    samples = [replay(events, queries)[0] for queries in sides]
    features = np.concatenate(
        [np.hstack([part.article, part.pair]) for part in samples], dtype="f8"
    )
    request = [np.repeat(np.arange(len(requests)), np.diff(side.offsets)) for side in sides]
    return Contrast(features, np.arange(len(features)) >= len(request[0]), np.concatenate(request))


def clone_logged_policy(
    events: Events, timeline: Timeline, rng: np.random.Generator
) -> dict[str, float]:
    """Feature weights that turn the world's candidates into what the log showed.

    A classifier of shown articles against drawn candidates learns the log of their density ratio,
    which is the score by which to resample the candidates.
    """
    features, was_shown, request = contrast(events, np.arange(len(events.time)), timeline, rng)
    # Both sides of a request weigh the same, so that only differences within requests count.
    shown, offered = np.bincount(request, was_shown), np.bincount(request, ~was_shown)
    weights = np.where(was_shown, 1, (shown / offered)[request])
    model = LogisticRegression(C=0.01, solver="newton-cholesky").fit(features, was_shown, weights)
    coefficients = model.coef_[0].clip(-20, 20).round(6).tolist()
    return dict(zip(LOGGED_POLICY_COLUMNS, coefficients, strict=True))
