"""The click model.

Each article in a slate has the weight w = attention(position) * exp(utility), and W is their sum.
The reader clicks nothing with the chance (1 + crowding * W) ** (-1 / crowding), which at a crowding
of 1 is the multinomial logit's, and towards 0 is that of independent clicks. Otherwise they choose
one article in proportion to the weights, and click each other one with the odds extra_clicks * w.
"""

import math

import numpy as np

from recgym.compiled import kernel
from recgym.features.columns import PAIR_WIDTH
from recgym.features.readers import BOUNCE_SECONDS, VISIT_GAP
from recgym.simulators.parameters import MAX_SLATE_SIZE
from recgym.simulators.randomness import below, normal, uniform

MAX_UTILITY = 30.0


@kernel
def utility(
    laws: np.record, appeal: float, late_appeal: float, depth: float, taste: float, pair: np.ndarray
) -> float:
    """`depth` is the feature `visit_clicks`."""
    total = laws.base_utility + appeal + late_appeal * depth + taste
    for column in range(PAIR_WIDTH):
        total += laws.pair_weights[column] * pair[column]
    return total


@kernel
def weight(laws: np.record, utility: float, position: int) -> float:
    bounded = np.float32(min(MAX_UTILITY, max(-MAX_UTILITY, utility)))
    return laws.position_weights[min(position, MAX_SLATE_SIZE)] * math.exp(bounded)


@kernel
def _extra_click_chance(laws: np.record, weight: float) -> float:
    odds = laws.extra_clicks * weight
    return odds / (1 + odds)


@kernel
def _total(weights: np.ndarray) -> float:
    total = 0.0
    for own in weights:
        total += own
    return total


@kernel
def _with_no_click(laws: np.record, total: float) -> float:
    """The slate's `total` weight, plus that of not clicking."""
    if laws.crowding == 1 or total < 1e-9:
        return 1 + total
    return total / -math.expm1(-math.log1p(laws.crowding * total) / laws.crowding)


@kernel
def draw_clicks(laws: np.record, weights: np.ndarray, key: int, clicked: np.ndarray) -> None:
    total = _total(weights)
    point = uniform(key, 0) * _with_no_click(laws, total)
    has_click, passed = point < total, 0.0
    for place, own in enumerate(weights):
        clicked[place] = has_click and (
            passed <= point < passed + own
            or uniform(key, 1 + place) < _extra_click_chance(laws, own)
        )
        passed += own


@kernel
def draw_read_time(laws: np.record, bounce_chance: float, key: int) -> int:
    if uniform(key, 0) < bounce_chance:
        return 1 + below(key, 1, BOUNCE_SECONDS)
    seconds = laws.read_time * math.exp(laws.read_time_spread * normal(key, 1))
    return int(min(max(seconds, BOUNCE_SECONDS + 1), VISIT_GAP))


@kernel
def click_probabilities(
    laws: np.record, weights: np.ndarray, given_click: bool, out: np.ndarray
) -> None:
    """How often `draw_clicks` clicks each place: in all slates, or in those that get a click."""
    total = _total(weights)
    whole = total if given_click else _with_no_click(laws, total)
    for place, own in enumerate(weights):
        chosen = own + (total - own) * _extra_click_chance(laws, own)
        out[place] = chosen / whole
