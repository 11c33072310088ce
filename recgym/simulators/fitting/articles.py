"""How appealing a log's articles were, and how long they were read."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.stats import betabinom

from recgym.config import HOUR
from recgym.features.articles import BOUNCES
from recgym.features.events import Events
from recgym.features.readers import BOUNCE_SECONDS
from recgym.simulators.appeal import AppealNetwork
from recgym.simulators.evidence import Evidence
from recgym.simulators.news import Timeline

MIN_READ_TIMES = 100


def appraise(
    timeline: Timeline, evidence: Evidence, network: AppealNetwork, rng: np.random.Generator
) -> Timeline:
    """Fill in each story's appeal, traits and chance of a bounce."""
    stories = timeline.ticks, timeline.article
    appeal, late_appeal = evidence.appeal(network, *stories)
    used, version = np.unique(evidence.traits.versions(*stories), return_inverse=True)
    exposure = timeline.exposure
    if (exponent := evidence.exponent) is not None:  # the rest of the popularity
        exposure = np.exp(np.clip(appeal * np.float32(exponent / (1 - exponent)), -20, 20))
    return replace(
        timeline,
        exposure=exposure,
        appeal=appeal,
        late_appeal=late_appeal,
        version=version.astype(np.int32),
        traits=evidence.traits.vectors[used],
        bounce=_draw_bounce_chances(evidence.events, rng),
    )


def fit_read_times(events: Events) -> dict[str, Any]:
    seconds = events.read_time[events.read_time > BOUNCE_SECONDS]
    if len(seconds) < MIN_READ_TIMES:
        return {}
    logs = np.log(seconds, dtype=np.float64)
    return {"read_time": min(np.exp(logs.mean()), HOUR), "read_time_spread": logs.std()}


def _draw_bounce_chances(events: Events, rng: np.random.Generator) -> np.ndarray:
    """From each article's beta-binomial posterior, so that one with few reads is like the rest."""
    if not fit_read_times(events):
        return np.zeros(len(events.born), np.float32)
    reads = np.bincount(events.article[events.read_time > 0], minlength=len(events.born))
    tally = events.tally
    bounces = np.bincount(tally["article"], tally["counts"][:, BOUNCES], len(reads))
    mean, cases = (bounces.sum() + 0.5) / (reads.sum() + 1), reads > 0

    def misfit(log_strength: float) -> float:
        prior = np.exp(log_strength) * np.array([mean, 1 - mean])
        return -betabinom.logpmf(bounces[cases], reads[cases], *prior).sum()

    strength = np.exp(minimize_scalar(misfit, bounds=(-1, 9), options={"xatol": 0.05}).x)
    chances = rng.beta(strength * mean + bounces, strength * (1 - mean) + reads - bounces)
    return chances.astype(np.float32)
