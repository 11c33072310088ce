"""Clone the policy that produced a log."""

import numpy as np
from sklearn.linear_model import LogisticRegression

from recgym.features.articles import TICK
from recgym.features.events import Events, offsets_of
from recgym.features.replay import Queries, replay, shown_in
from recgym.simulators.background import REFERENCE_CANDIDATES
from recgym.simulators.news import News, Timeline, draw_candidates, make_lottery
from recgym.simulators.parameters import LOGGED_POLICY_COLUMNS

MAX_REQUESTS = 5000


def clone_logged_policy(
    events: Events, timeline: Timeline, rng: np.random.Generator
) -> dict[str, float]:
    """Feature weights that turn the world's candidates into what the log showed.

    A classifier of shown articles against drawn candidates learns the log of their density ratio,
    which is the score by which to resample the candidates.
    """
    requests = np.flatnonzero(events.time >= timeline.first_tick * TICK)
    requests = np.sort(rng.permutation(requests)[:MAX_REQUESTS])
    lottery = make_lottery(timeline, REFERENCE_CANDIDATES)
    news = News(timeline.first_tick, timeline.offsets, timeline.to_stories(), lottery)
    drawn, offers = np.zeros(REFERENCE_CANDIDATES + 1, np.int32), []
    for time in events.time[requests]:
        count = draw_candidates(news, time, int(rng.integers(2**62)), drawn)
        offers.append(timeline.article[drawn[:count]])
    sizes = np.array([len(offer) for offer in offers])
    offered = Queries(requests, offsets_of(sizes), np.concatenate(offers))
    shown = shown_in(events, requests)

    samples = [replay(events, queries)[0] for queries in (offered, shown)]
    features = np.concatenate(
        [np.hstack([part.article, part.pair]) for part in samples], dtype="f8"
    )
    was_shown = np.arange(len(features)) >= len(offered.articles)
    # Both sides of a request weigh the same, so that only differences within requests count.
    weights = np.concatenate(
        [np.repeat(np.diff(shown.offsets) / sizes, sizes), np.ones(was_shown.sum())]
    )
    model = LogisticRegression(C=0.01, solver="newton-cholesky").fit(features, was_shown, weights)
    return dict(zip(LOGGED_POLICY_COLUMNS, model.coef_[0].round(6).tolist(), strict=True))
