"""Rankers that do not learn: weights on the observation's columns, and on Gumbel noise.

In a scenario: `{name: fresh, type: formulas.py:Formula, formula: fresh}`.
"""

import numpy as np

from recgym.features.columns import COLUMNS

_TIRING = {"times_seen": -1, "already_read": -2}
_MILDLY_TIRING = {"times_seen": -0.6, "already_read": -2}
FORMULAS = {
    "random": {"noise": 1},
    "near-random": {"noise": 1, "topic_share": 1, "already_read": -1},
    "stale": {"age": 1, "noise": 0.3},
    "leans-stale": {"age": 0.4, "noise": 1},
    "repeats": {"times_seen": 1, "noise": 0.5},
    "least-shown": {"shown_6h": -1, "noise": 0.05},
    "other-topics": {"topic_share": -5, "noise": 1},
    "most-shown": {"shown_24h": 1, "noise": 0.1},
    "fresh": {"age": -1},
    "fresh-unseen": {"age": -1} | _TIRING,
    "unseen": {"times_seen": -3, "noise": 0.3},
    "favourite-topics": {"topic_lift": 1, "noise": 0.05},
    "trending": {"clicks_1h": 1},
    "trending-15min": {"clicks_15min": 1},
    "trending-6h": {"clicks_6h": 1},
    "trending-noisy": {"clicks_1h": 1, "noise": 0.7},
    "trending-unseen": {"clicks_1h": 1} | _TIRING,
    "lift": {"lift_6h": 1},
    "lift-unseen": {"lift_6h": 1} | _MILDLY_TIRING,
    "blend": {"lift_6h": 1, "age": -0.5, "topic_share": 2} | _TIRING,
    "blend-noisy": {"lift_6h": 1, "age": -0.5, "topic_share": 2, "noise": 0.4} | _TIRING,
    "personal": {"lift_24h": 1, "age": -0.8, "topic_lift": 1.2} | _MILDLY_TIRING,
}


def weights_of(formula, group):
    return np.array([formula.get(name, 0) for name in COLUMNS[group]], np.float32)


class Formula:
    def __init__(self, formula, rng):
        weights, self.rng = FORMULAS[formula], rng
        self.article, self.pair = weights_of(weights, "article"), weights_of(weights, "pair")
        self.noise = weights.get("noise", 0)

    def score(self, observation):
        scores = observation["article"][..., : len(self.article)] @ self.article
        scores = scores + observation["pair"][..., : len(self.pair)] @ self.pair
        return scores + self.noise * self.rng.gumbel(size=scores.shape) if self.noise else scores
