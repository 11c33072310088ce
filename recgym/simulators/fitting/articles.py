"""The timeline of a log's articles: when each was live, how exposed, and how appealing."""

import math
from itertools import pairwise

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd

from recgym.config import HOUR, MINUTE
from recgym.features.articles import TICK, TICKS_PER_DAY
from recgym.features.events import Events, offsets_of
from recgym.simulators.appeal import AppealNetwork, compute_appeal
from recgym.simulators.news import Timeline, arrange

MAX_TIMELINE_DAYS = 15
CONTENT_DIMENSIONS = 16
# Exposure is the recent showings, plus a long faint tail that keeps quiet hours supplied.
_FAST_DECAY, _SLOW_DECAY = math.exp(-TICK / (15 * MINUTE)), math.exp(-TICK / (3 * HOUR))
_SLOW_WEIGHT = 0.01
_RETIRE_BELOW = 0.02  # of the mean exposure of the live articles
_MIN_LIVE = 64


def fit_timeline(events: Events, network: AppealNetwork, rng: np.random.Generator) -> Timeline:
    ticks = events.ticks
    end_tick = int(ticks[-1]) + 1
    first_row = np.searchsorted(ticks, end_tick - MAX_TIMELINE_DAYS * TICKS_PER_DAY)
    first_tick = int(ticks[first_row])
    bounds = np.searchsorted(ticks, np.arange(first_tick, end_tick + 1))

    fast, slow = np.zeros((2, len(events.born)))
    live, pools = np.zeros(0, np.int32), []
    for start, stop in pairwise(bounds):
        # While nothing is logged, the last pool stands.
        if stop > start:
            shown, counts = np.unique(events.article[start:stop], return_counts=True)
            live = np.union1d(live, shown)
            fast[shown] += counts
            slow[shown] += counts
            exposure = fast[live] + _SLOW_WEIGHT * slow[live] + 1e-12
            least_kept = np.sort(exposure)[-_MIN_LIVE:][0]
            stays = exposure >= min(least_kept, _RETIRE_BELOW * exposure.mean())
            fast[live] *= stays
            slow[live] *= stays
            live, exposure = live[stays], exposure[stays].astype(np.float32)
            rows = arrange(np.zeros(len(live), int), exposure, rng)
        pools.append((live[rows], exposure[rows]))
        fast[live] *= _FAST_DECAY
        slow[live] *= _SLOW_DECAY

    sizes = np.array([len(articles) for articles, _ in pools])
    article, exposure = (np.concatenate(column) for column in zip(*pools, strict=True))
    row_ticks = np.repeat(np.arange(first_tick, end_tick, dtype=np.int32), sizes)
    return Timeline(
        first_tick=first_tick,
        offsets=offsets_of(sizes),
        article=article,
        appeal=compute_appeal(network, events, row_ticks, article),
        exposure=exposure,
        born=events.born,
        topic=events.topic,
        content=_content_vectors(events, rng),
    )


def _content_vectors(events: Events, rng: np.random.Generator) -> np.ndarray:
    """Topics where the log has them, else who read the article. Only metrics read these."""
    if events.topic.any():
        return np.eye(events.topic.max() + 1, dtype=np.float32)[events.topic, 1:]
    clicked = events.clicked > 0
    cells = events.article[clicked], np.repeat(events.reader, events.sizes)[clicked]
    shape = len(events.born), len(events.user_ids)
    reads = sparse.csr_matrix((np.ones(clicked.sum()), cells), shape).sign()
    reads = normalize(normalize(reads, axis=0))
    dimensions = min(CONTENT_DIMENSIONS + 1, *shape)
    _, _, directions = randomized_svd(reads, dimensions, random_state=int(rng.integers(2**31)))
    # The first direction only says that heavy readers read everything.
    return normalize(reads @ directions[dimensions > 1 :].T).astype(np.float32)
