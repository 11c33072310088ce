"""Policies as scores from named features, and a way to measure one in a world."""

import numpy as np

import recgym
from recgym.features.columns import COLUMNS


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
