"""Simple policies, as scores from named features, and a way to measure one in a world."""

import numpy as np

import recgym
from recgym.features.columns import COLUMNS

VARIED = {
    "random": {},
    "newest": {"age": -1},
    "oldest": {"age": 1},
    "trending": {"clicks_1h": 1},
    "most clicked today": {"clicks_24h": 1},
    "least exposed": {"shown_6h": -1},
    "best lift": {"lift_6h": 1},
    "trending, unseen first": {"clicks_1h": 1, "times_seen": -10},
    "favourite topics": {"topic_share": 1},
    "seen before": {"times_seen": 1},
    "blend": {"lift_6h": 1, "age": -0.5, "times_seen": -1, "already_read": -2, "topic_share": 2},
}


def named(observation):
    """Each per-candidate feature, (requests, candidates), by its name."""
    return {
        name: observation[group][..., column]
        for group in ("article", "pair")
        for column, name in enumerate(COLUMNS[group])
    }


def score(weights, features):
    return sum((weights[name] * features[name] for name in weights), np.zeros_like(features["age"]))


def measure(policy, world, **settings):
    """The mean of each metric over seeds. `policy` is weights, an agent or a batched function."""
    act = (lambda seen: score(policy, named(seen))) if isinstance(policy, dict) else policy
    results = recgym.evaluate(act, world, batched=True, progress=False, **settings)
    return results.groupby("metric")["value"].mean()


class Linear:
    """One of `VARIED`, as an agent for a scenario."""

    def __init__(self, policy):
        self.weights = VARIED[policy]

    def score(self, observation):
        return score(self.weights, named(observation))
