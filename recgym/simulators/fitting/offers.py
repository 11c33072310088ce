"""The candidates that a world would have offered at a log's requests."""

import numpy as np

from recgym.compiled import kernel
from recgym.features.articles import TICK
from recgym.features.events import Events, offsets_of
from recgym.features.replay import Queries
from recgym.simulators.evidence import Choices
from recgym.simulators.news import News, Timeline, draw_candidates, offer_chances
from recgym.simulators.parameters import REFERENCE_CANDIDATES, REFERENCE_SLATE_SIZE
from recgym.simulators.randomness import derive


def draw_offers(news: News, times: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """(times, candidates) story rows in random order, padded with -1."""
    offers = np.full((len(times), REFERENCE_CANDIDATES + 1), -1, np.int32)
    _draw(news, times, int(rng.integers(2**62)), offers)
    return offers[:, :-1]


@kernel
def _draw(news: News, times: np.ndarray, key: int, out: np.ndarray) -> None:
    for row, time in enumerate(times):
        out[row, draw_candidates(news, time, derive(key, row), out[row])] = -1


def infer_choices(
    events: Events, requests: np.ndarray, timeline: Timeline, rng: np.random.Generator
) -> Choices:
    """Slates for a click-only log: each request's click, and other candidates of that moment.

    Clicks on articles that were not yet live are left out: nothing could have stood beside them. Of
    several clicks at one moment, the first is taken.
    """
    news = timeline.to_news(REFERENCE_CANDIDATES)
    clicked = timeline.find(events.time[requests] // TICK, events.article[events.offsets[requests]])
    requests, clicked = requests[clicked >= 0], clicked[clicked >= 0, None]
    slates = np.hstack([clicked, draw_offers(news, events.time[requests], rng)])
    is_shown = (slates >= 0) & (slates != clicked)
    is_shown &= is_shown.cumsum(axis=1) < REFERENCE_SLATE_SIZE
    is_shown[:, 0] = True
    rows, is_click = slates[is_shown], (slates == clicked)[is_shown].astype(np.int8)
    queries = Queries(requests, offsets_of(is_shown.sum(axis=1)), timeline.article[rows])
    return Choices(queries, is_click, np.zeros(len(rows), np.int16), offer_chances(news)[rows])
