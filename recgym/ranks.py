"""How well scores put the positives first."""

import math

import numpy as np
import pandas as pd


def mean_group_auc(groups: np.ndarray, is_positive: np.ndarray, scores: np.ndarray) -> float:
    """The mean AUC of the groups that have both kinds of row, or NaN. A tie counts as half."""
    aucs = group_aucs(groups, is_positive, scores)
    return math.nan if np.isnan(aucs).all() else float(np.mean(aucs[~np.isnan(aucs)]))


def group_aucs(groups: np.ndarray, is_positive: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Each group's AUC, in the order of their first rows; NaN if it has only one kind of row."""
    ranks = pd.Series(scores).groupby(groups).rank().to_numpy()
    group = pd.factorize(groups)[0]
    positives, sizes = np.bincount(group, is_positive), np.bincount(group)
    wins = np.bincount(group, ranks * is_positive) - positives * (positives + 1) / 2
    pairs = positives * (sizes - positives)
    return np.where(pairs > 0, wins / pairs.clip(min=1), np.nan)
