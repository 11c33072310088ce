"""Orders of a request's candidates: by score, or drawn at random.

An order is (requests, candidates) places, with the masked ones last. It runs past the slate, so
that editorial rules can fill a position from further down.
"""

import numpy as np

from recgym.compiled import kernel
from recgym.simulators.news import MAX_CANDIDATES
from recgym.simulators.plackett_luce import draw_chances

_PLACE_MASK = (1 << MAX_CANDIDATES.bit_length()) - 1
_LAST = np.iinfo(np.int64).max


def best_first(scores: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Scores that agree to 12 digits tie, and ties fall in candidate order."""
    keys = np.empty(mask.shape, np.int64)
    _fill_keys(np.asarray(scores, np.float64), mask, keys)
    keys.sort()  # several times as quick as a stable argsort
    keys &= _PLACE_MASK
    return keys


@kernel
def _fill_keys(scores: np.ndarray, mask: np.ndarray, keys: np.ndarray) -> None:
    """Integers that rise as the scores fall, with the place in their lowest bits."""
    for row in range(len(keys)):
        for place in range(keys.shape[1]):
            bits = np.float64(0.0 - scores[row, place]).view(np.int64)
            key = bits ^ ((bits >> 63) & _LAST) if mask[row, place] else _LAST
            keys[row, place] = key & ~_PLACE_MASK | place


def epsilon_greedy(
    greedy: np.ndarray, mask: np.ndarray, slate_size: int, epsilon: float, rng: np.random.Generator
) -> np.ndarray:
    """Each position takes any remaining candidate with chance `epsilon`, or else the best."""
    order = greedy.copy()
    _promote_at_random(order, mask.sum(axis=1), rng.random((len(order), slate_size)), epsilon)
    return order


@kernel
def _promote_at_random(
    order: np.ndarray, counts: np.ndarray, draws: np.ndarray, epsilon: float
) -> None:
    for row, count in enumerate(counts):
        for position in range(min(count, draws.shape[1])):
            if draws[row, position] < epsilon:
                source = position + int(draws[row, position] / epsilon * (count - position))
                chosen = order[row, source]
                for index in range(source, position, -1):
                    order[row, index] = order[row, index - 1]
                order[row, position] = chosen


def epsilon_greedy_chances(
    greedy: np.ndarray, mask: np.ndarray, slate: np.ndarray, epsilon: float
) -> np.ndarray:
    ranks = np.take_along_axis(np.argsort(greedy), slate.clip(0), 1)
    is_above = np.tri(slate.shape[1], k=-1, dtype=bool) & (slate >= 0)[:, None]
    is_best_left = (is_above & (ranks[:, None] < ranks[..., None])).sum(axis=2) == ranks
    return epsilon * draw_chances(mask.astype(float), slate) + (1 - epsilon) * is_best_left
