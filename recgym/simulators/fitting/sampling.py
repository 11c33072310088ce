"""The readers and slates on which a click model is fitted or checked."""

import numpy as np

from recgym.features.articles import TICK
from recgym.features.events import Events
from recgym.simulators.evidence import Choices, logged_choices
from recgym.simulators.fitting.offers import infer_choices
from recgym.simulators.news import Timeline
from recgym.simulators.parameters import REFERENCE_SLATE_SIZE

MAX_TRAINING_IMPRESSIONS = 2_000_000


def sample_readers(events: Events, rng: np.random.Generator) -> np.ndarray:
    """Readers in random order, as many as have `MAX_TRAINING_IMPRESSIONS` between them."""
    order = rng.permutation(len(events.user_ids))
    sizes = (
        np.full(len(events.time), REFERENCE_SLATE_SIZE) if events.clicked.all() else events.sizes
    )
    shown = np.bincount(events.reader, sizes, len(order))[order]
    return order[np.cumsum(shown) - shown < MAX_TRAINING_IMPRESSIONS]


def choices_of(
    events: Events, readers: np.ndarray, live: Timeline, given_click: bool, rng: np.random.Generator
) -> Choices:
    """These readers' slates up to the timeline's end: as logged, or inferred from their clicks."""
    is_theirs = np.isin(events.reader, readers) & (events.time < live.end_tick * TICK)
    requests = np.flatnonzero(is_theirs & (events.clicks >= given_click))
    if events.clicked.all():
        return infer_choices(events, requests, live, rng)
    return logged_choices(events, requests)
