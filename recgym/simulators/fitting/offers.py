"""The candidates that a world would have offered at a log's requests."""

import numpy as np

from recgym.compiled import kernel
from recgym.features.articles import TICK
from recgym.features.events import Events, offsets_of
from recgym.features.replay import Queries
from recgym.simulators.background import REFERENCE_CANDIDATES
from recgym.simulators.evidence import Choices
from recgym.simulators.news import News, Timeline, draw_candidates
from recgym.simulators.parameters import REFERENCE_SLATE_SIZE
from recgym.simulators.randomness import derive


def draw_offers(timeline: Timeline, times: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """(times, candidates) articles in random order, padded with 0."""
    offers = np.zeros((len(times), REFERENCE_CANDIDATES), np.int32)
    news, drawn = (
        timeline.to_news(REFERENCE_CANDIDATES),
        np.zeros(REFERENCE_CANDIDATES + 1, np.int32),
    )
    _draw(news, times, int(rng.integers(2**62)), drawn, offers)
    return offers


@kernel
def _draw(news: News, times: np.ndarray, key: int, drawn: np.ndarray, out: np.ndarray) -> None:
    for row, time in enumerate(times):
        for place in range(draw_candidates(news, time, derive(key, row), drawn)):
            out[row, place] = news.stories[drawn[place]].article


def infer_choices(
    events: Events, requests: np.ndarray, timeline: Timeline, rng: np.random.Generator
) -> Choices:
    """Slates for a click-only log: each request's click, and other candidates of that moment.

    Clicks on articles that were not yet live are left out: nothing could have stood beside them. Of
    several clicks at one moment, the first is taken.
    """
    clicked, ticks = events.article[events.offsets[requests]], events.time[requests] // TICK
    stories = timeline.ticks.astype(np.int64) << 32 | timeline.article
    is_live = np.isin(ticks.astype(np.int64) << 32 | clicked, stories)
    requests, clicked = requests[is_live], clicked[is_live, None]
    slates = np.hstack([clicked, draw_offers(timeline, events.time[requests], rng)])
    is_shown = (slates > 0) & (slates != clicked)
    is_shown &= is_shown.cumsum(axis=1) < REFERENCE_SLATE_SIZE
    is_shown[:, 0] = True
    queries = Queries(requests, offsets_of(is_shown.sum(axis=1)), slates[is_shown])
    is_click = (slates == clicked)[is_shown].astype(np.int8)
    return Choices(queries, is_click, np.zeros(len(is_click), np.int16))
