"""What a log leaves uncertain, and draws from it.

A fitted world holds posterior means, with standard errors beside them. Each function here turns one
part into a draw. The draw of an article or a member depends on its index and the key alone.
"""

from dataclasses import replace
from typing import Literal

import numpy as np
from pydantic import Field

from recgym.compiled import kernel
from recgym.config import Config
from recgym.features.columns import NUM_TOPICS
from recgym.simulators.news import Timeline
from recgym.simulators.parameters import Parameters
from recgym.simulators.randomness import derive, normal
from recgym.simulators.taste import APPETITE

_APPEAL, _TASTE, _PARAMETERS = range(3)  # random streams


class Posterior(Config):
    evidence: Literal["random traffic", "propensities", "order", "none"] = "none"
    """The best that the log offers for telling what the old policy knew from what readers like."""
    standard_errors: dict[str, float] = Field(default_factory=dict)
    """Of parameters, by name."""
    leverage: dict[str, float] = Field(default_factory=dict)
    """The mean utility that a unit of a parameter adds to the log's rows. The log fixes their
    clicks, so `base_utility` makes up for a draw."""


def hidden_gain(parameters: Parameters, posterior: Posterior) -> tuple[float, float]:
    """The utility that the old policy's picks owe to its knowledge of single reader-article pairs,
    over any other policy's; and the standard error of that."""
    leverage = posterior.leverage.get("pair_spread", 0.0)
    error = posterior.standard_errors.get("pair_spread", 0.0)
    return leverage * parameters.pair_spread, leverage * error


def draw_appeal(timeline: Timeline, key: int) -> Timeline:
    """An article is better or worse than it seemed throughout its life."""
    if not timeline.appeal_error.any():
        return timeline
    surprise = _normals(derive(key, _APPEAL), len(timeline.born))[timeline.article]
    appeal = timeline.appeal + timeline.appeal_error * surprise
    return replace(timeline, appeal=appeal, appeal_error=np.zeros_like(timeline.appeal_error))


def draw_tastes(population: np.ndarray, key: int) -> np.ndarray:
    if not population["taste_error"].any():
        return population
    drawn = population.copy()
    surprises = _normals(derive(key, _TASTE), len(population) * NUM_TOPICS)
    changes = population["taste_error"] * surprises.reshape(-1, NUM_TOPICS)
    drawn["appetite"] += changes[:, APPETITE]
    drawn["taste"][:, 1:] += changes[:, 1:]
    drawn["taste_error"] = 0
    return drawn


def draw_parameters(parameters: Parameters, posterior: Posterior, key: int) -> Parameters:
    """All but `pair_spread`. A draw of it would move the logged policy's CTR, which is known, so
    its error counts in a lift's doubt instead."""
    errors = {name: own for name, own in posterior.standard_errors.items() if name != "pair_spread"}
    values = parameters.model_dump()
    surprises = _normals(derive(key, _PARAMETERS), len(errors)).tolist()
    for (name, error), surprise in zip(errors.items(), surprises, strict=True):
        room = _room(name, values[name])
        change = min(max(error * surprise, -room), room)
        values[name] += change
        values["base_utility"] -= posterior.leverage.get(name, 0) * change
    return Parameters.parse(values, "a draw of the world")


def _room(name: str, value: float) -> float:
    """To the nearest bound. A draw is cut alike on both sides, which keeps its mean."""
    limits = Parameters.model_fields[name].metadata
    bounds = [
        getattr(limit, side) for limit in limits for side in ("ge", "le") if hasattr(limit, side)
    ]
    return min(abs(value - bound) for bound in bounds)


def _normals(key: int, count: int) -> np.ndarray:
    _fill_normals(key, out := np.empty(count, np.float32))
    return out


@kernel
def _fill_normals(key: int, out: np.ndarray) -> None:
    for index in range(len(out)):
        out[index] = normal(key, index)
