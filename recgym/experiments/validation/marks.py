"""Whether each figure of a validation passes."""

import math
from typing import NamedTuple

import numpy as np

from recgym.experiments.validation.figures import Figure
from recgym.simulators.verdict import FAILED, NOT_MEASURED, PASSED


class Check(NamedTuple):
    question: str
    """What a world that passes can say."""
    slack: float
    """How far its figure may lie above the floor."""
    cap: float
    """The most that a floor counts for. One twice as far from perfect counts for nothing."""
    perfect: float = 0.0


CHECKS = {
    "calibration_error": Check("how likely an article is to be clicked, beside others", 0.05, 0.1),
    "age_calibration": Check("how age changes the chance of a click", 0.15, 0.2),
    "rarity_calibration": Check("what rarely shown articles earn", 0.15, 0.2),
    "repeat_calibration": Check("what showing an article again costs", 0.15, 0.2),
    "taste_calibration": Check("what a reader's favourite topics earn", 0.15, 0.2),
    "ctr_error": Check("what CTR the old policy gets", 0.05, 0.15),
    "light_ctr_error": Check("what CTR it gets from light readers", 0.05, 0.15),
    "heavy_ctr_error": Check("what CTR it gets from heavy readers", 0.05, 0.15),
    "return_gap_ks": Check("when readers return", 0.03, 0.1),
    "visit_length_tv": Check("how long visits last", 0.03, 0.1),
    "daily_rhythm_tv": Check("at what hours readers come", 0.03, 0.15),
    "volume_error": Check("how many clicks its readers make in all", 0.1, 0.1),
    "reader_auc": Check("what a single reader's days look like", 0.1, 0.6, perfect=0.5),
    "article_age_ks": Check(
        "what freshness is worth, or how old articles are when read", 0.05, 0.1
    ),
    "popularity_ks": Check("how far clicks gather on a few articles", 0.05, 0.1),
}
"""Those in which less is better."""
_LEAST_AUC = 0.55
_POLICY_SHARE, _POLICY_SLACK = 0.8, 0.01  # of its floor's lead over a coin; and for chance


class Mark(NamedTuple):
    word: str
    limit: float = math.nan
    """The worst figure that passes."""
    lack: str = ""


def mark(name: str, figure: Figure) -> Mark:
    if math.isnan(figure.value):
        return Mark(NOT_MEASURED, lack=figure.lack or "the simulation gave nothing to compare")
    if name not in CHECKS:
        limit = max(figure.baseline, _LEAST_AUC)
        if name == "policy_auc":
            limit = 0.5 + _POLICY_SHARE * (figure.floor - 0.5) - _POLICY_SLACK
        return Mark(PASSED if figure.value > limit else FAILED, limit)
    check = CHECKS[name]
    is_useless = figure.floor > 2 * check.cap - check.perfect
    floor = float(np.fmax(math.nan if is_useless else figure.floor, figure.chance))
    limit = check.slack + float(np.clip(np.nan_to_num(floor), check.perfect, check.cap))
    if figure.value <= limit:
        return Mark(PASSED, limit)
    if math.isnan(floor) and figure.value <= check.slack + check.cap:
        return Mark(
            NOT_MEASURED, lack="no earlier days give a usable floor, so this could be chance"
        )
    return Mark(FAILED, limit)
