"""The click model's terms for a log's rows, and their likelihood as a regression reads it."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import torch

from recgym.features.columns import COLUMNS
from recgym.simulators.evidence import Terms
from recgym.simulators.fitting.checks import MIN_CLICKS
from recgym.simulators.fitting.click_model import log_likelihood, slate_levels
from recgym.simulators.fitting.regression import RowFit
from recgym.simulators.parameters import (
    FATIGUE_TERMS,
    MAX_SLATE_SIZE,
    REFERENCE_SLATE_SIZE,
    Parameters,
)
from recgym.simulators.traits import NUM_AFFINITIES

AFFINITIES = tuple(f"affinity {number}" for number in range(NUM_AFFINITIES))
BUMPS = tuple(f"position {number + 1}" for number in range(REFERENCE_SLATE_SIZE))
HELD = 1e-5  # the prior's spread for what is not to move
MIN_REPEAT_SLATES = 200  # slates of readers who have had one before
MIN_CROWDING_CLICKS = 2000
LEVEL_PRECISION = 0.1
"""A log of clicked requests says nothing of how attractive a whole slate was. Each is taken to
have been about as attractive as the rest, with this precision in utility."""
_BUMP_SPREAD = 0.15


class Column(NamedTuple):
    """A term's values by row, and the prior of its weight."""

    values: np.ndarray
    spread: float = 0.5
    mean: float = 0.0
    bounds: tuple[float, float] = (-np.inf, np.inf)


def find_free(terms: Terms, settled: Mapping[str, Any]) -> set[str]:
    """The parameters that the log can tell, and that are not settled."""
    choices, sizes = terms.choices, np.diff(terms.walk.offsets)
    at_stake = np.count_nonzero(terms.pair, axis=0) * choices.clicked.mean()  # clicks
    has_repeats = len(sizes) - len(terms.readers) >= MIN_REPEAT_SLATES
    has_skips = not settled.get("click_share")
    has_positions = np.ptp(choices.position) > 0 and "position_decay" not in settled
    can_tell = {
        name: at_stake[COLUMNS["pair"].index(name)] >= MIN_CLICKS for name in FATIGUE_TERMS
    } | {
        "position_decay": has_positions,
        "position_bumps": has_positions,
        "extra_clicks": sizes.max() > 1,
        "crowding": sizes.max() > 1 and choices.clicked.sum() >= MIN_CROWDING_CLICKS and has_skips,
        "taste_spread": has_repeats and np.ptp(terms.topics) > 0,
        "appetite_spread": has_repeats and has_skips,
    }
    return {name for name in can_tell if can_tell[name] and name not in settled}


def own_columns(terms: Terms, given: Parameters, free: set[str]) -> dict[str, Column]:
    """Those of position, fatigue and affinity. `given` has the parameters' present values."""

    def of_parameter(name: str, values: np.ndarray, bounds: tuple[float, float]) -> Column:
        return Column(values, 2.0 if name in free else HELD, getattr(given, name), bounds)

    position = terms.choices.position
    attention = -np.log(np.clip(position, 1, MAX_SLATE_SIZE), dtype="f4")
    columns = {"position_decay": of_parameter("position_decay", attention, (0, 5))}
    bumps = np.log(given.position_bumps)
    for index, name in enumerate(BUMPS if position.any() else ()):
        spread = _BUMP_SPREAD if "position_bumps" in free else HELD
        mean = bumps[index] if index < len(bumps) else 0.0
        columns[name] = Column(position == index + 1, spread, mean)
    for name in FATIGUE_TERMS:  # repeats seem to raise clicks only where a policy knows more
        columns[name] = of_parameter(name, terms.pair[:, COLUMNS["pair"].index(name)], (-20, 0))
    for name, values in zip(AFFINITIES, terms.affinities.values.T, strict=True):
        columns[name] = Column(values, 0.5 / (float(values.std()) + 1e-6), 0.0, (0, np.inf))
    return columns


class ClickLikelihood:
    """Its own parameters are the logs of those in `SHAPE`."""

    def __init__(self, terms: Terms, given: Parameters) -> None:
        sizes, self._given_click = np.diff(terms.walk.offsets), bool(given.click_share)
        self._base = given.base_utility
        self._request = torch.from_numpy(np.repeat(np.arange(len(sizes)), sizes))
        self._clicked = torch.from_numpy(terms.choices.clicked).float()
        clicks = np.add.reduceat(terms.choices.clicked, terms.walk.offsets[:-1], dtype=np.int64)
        self._shape_curvature = 1.0 + (clicks - 1).clip(min=0).sum(), 0.0  # crowding is held

    def __call__(self, utility: np.ndarray, shape: np.ndarray) -> RowFit:
        inputs = torch.from_numpy(utility), torch.tensor(shape, dtype=torch.float32)
        own, own_shape = (values.requires_grad_() for values in inputs)
        fits = log_likelihood(own, self._request, self._clicked, own_shape, self._given_click)
        if self._given_click:
            fits = fits - LEVEL_PRECISION / 2 * slate_levels(own - self._base, self._request) ** 2
        slope, by_shape = torch.autograd.grad(fits.sum(), inputs)
        expected = (self._clicked - slope).clamp(0, 1)
        curvature = (expected * (1 - expected)).numpy()
        fit = fits.sum(dtype=torch.float64).item()
        return RowFit(
            fit, slope.numpy(), curvature, tuple(by_shape.tolist()), self._shape_curvature
        )
