"""How well scores put the positives first."""

import math

import numpy as np
import pandas as pd


def mean_group_auc(groups: np.ndarray, is_positive: np.ndarray, scores: np.ndarray) -> float:
    """The mean AUC of the groups that have both kinds of row, or NaN. A tie counts as half."""
    ranks = pd.Series(scores).groupby(groups).rank().to_numpy()
    group = pd.factorize(groups)[0]
    positives, sizes = np.bincount(group, is_positive), np.bincount(group)
    wins = np.bincount(group, ranks * is_positive) - positives * (positives + 1) / 2
    pairs = positives * (sizes - positives)
    return float(np.mean(wins[pairs > 0] / pairs[pairs > 0])) if pairs.any() else math.nan
