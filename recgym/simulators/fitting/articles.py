"""How appealing a log's articles were, and how long they were read."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.stats import betabinom

from recgym.config import HOUR
from recgym.features.articles import BOUNCES
from recgym.features.events import Events
from recgym.features.readers import BOUNCE_SECONDS
from recgym.simulators.evidence import Evidence
from recgym.simulators.fitting.choice import ChoiceFit
from recgym.simulators.fitting.slates import SlateFit
from recgym.simulators.news import Timeline
from recgym.simulators.taste import prior_clicks

MIN_READ_TIMES = 100
_WIDER_POOL = 1.5


def appraise(
    slates: SlateFit,
    evidence: Evidence,
    choice: ChoiceFit,
    rng: np.random.Generator,
) -> Timeline:
    """Fill in each story's appeal, traits and chance of a bounce."""
    timeline, preferences = slates.clone.timeline, slates.preferences
    stories, exposure = (timeline.ticks, timeline.article), timeline.exposure
    appeal, error, late_appeal = preferences.appeal
    # `base_utility` is the forecast's, for rows that the incumbent picked.
    level = preferences.logged_utility - preferences.hidden.gain.value
    appeal = appeal + np.float32(level - choice.learned["base_utility"])
    if (exponent := evidence.exponent) is not None:
        # Popularity is all that clicks alone tell, and the forecast follows it tick by tick.
        (appeal, late_appeal), error = evidence.appeal(choice.network, *stories), 0 * error
        exposure = np.exp(np.clip(appeal * np.float32(exponent / (1 - exponent)), -20, 20))
    used, version = np.unique(evidence.traits.versions(*stories), return_inverse=True)
    return replace(
        timeline,
        exposure=exposure,
        appeal=appeal,
        appeal_error=error,
        late_appeal=late_appeal,
        version=version.astype(np.int32),
        traits=evidence.traits.vectors[used],
        bounce=_draw_bounce_chances(evidence.events, rng),
    )


def weigh_prior(timeline: Timeline) -> float:
    """The parameter `prior_clicks`, from how far the candidates' appeal differs."""
    variance = np.cov(timeline.appeal, aweights=timeline.exposure, ddof=0)
    variance += np.average(timeline.appeal_error**2, weights=timeline.exposure)
    # It counts once the policy has changed, when articles come up that the old one kept out.
    return float(np.clip(prior_clicks(math.sqrt(_WIDER_POOL * variance)), 1, 100))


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
