"""The timeline of a log's articles: when each was live, how exposed, and how appealing."""

import math
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.stats import betabinom

from recgym.config import HOUR, MINUTE
from recgym.features.articles import BOUNCES, TICK, TICKS_PER_DAY
from recgym.features.events import Events, offsets_of
from recgym.features.readers import BOUNCE_SECONDS
from recgym.simulators.appeal import AppealNetwork
from recgym.simulators.evidence import Evidence
from recgym.simulators.news import Timeline, arrange

MAX_TIMELINE_DAYS = 15
MIN_READ_TIMES = 100
# Exposure is the recent showings, plus a long faint tail that keeps quiet hours supplied.
_FAST_DECAY, _SLOW_DECAY = math.exp(-TICK / (15 * MINUTE)), math.exp(-TICK / (3 * HOUR))
_SLOW_WEIGHT = 0.01
_RETIRE_BELOW = 0.02  # of the mean exposure of the live articles
_MIN_LIVE = 64


def find_live(
    events: Events, weights: np.ndarray | None, exponent: float | None, rng: np.random.Generator
) -> Timeline:
    """The live articles of each tick and their exposure; the rest is left blank.

    Args:
        weights: (impressions,) how much each counts.
        exponent: Given for a click-only log. Exposure is then the clicks to this power, and those
            of earlier ticks only, so that being live does not give a click away.
    """
    tally = events.tally
    ticks = tally["tick"] + (exponent is not None)
    shown = np.bincount(events.entries, weights)
    end_tick = int(events.time[-1] // TICK) + 1
    first_tick = int(ticks[np.searchsorted(ticks, end_tick - MAX_TIMELINE_DAYS * TICKS_PER_DAY)])
    bounds = np.searchsorted(ticks, np.arange(first_tick, end_tick + 1))

    retire_below = _RETIRE_BELOW / (
        1 if exponent is None else 10
    )  # clicks are sparser than showings
    fast, slow = np.zeros((2, len(events.born)))
    live, pools = np.zeros(0, np.int32), []
    for start, stop in pairwise(bounds):
        # While nothing is logged, the last pool stands.
        if stop > start:
            articles = tally["article"][start:stop]
            live = np.concatenate([live, articles[slow[articles] == 0]])
            fast[articles] += shown[start:stop]
            slow[articles] += shown[start:stop]
            exposure = fast[live] + _SLOW_WEIGHT * slow[live] + 1e-12
            least_kept = np.sort(exposure)[-_MIN_LIVE:][0]
            stays = exposure >= min(least_kept, retire_below * exposure.mean())
            fast[live] *= stays
            slow[live] *= stays
            live = live[stays]
            exposure = (exposure[stays] ** (1 if exponent is None else exponent)).astype("f4")
            rows = arrange(np.zeros(len(live), int), exposure, rng.random(len(live)))
        pools.append((live[rows], exposure[rows]))
        fast[live] *= _FAST_DECAY
        slow[live] = np.maximum(slow[live] * _SLOW_DECAY, 1e-30)

    offsets = offsets_of(np.array([len(articles) for articles, _ in pools]))
    article, exposure = (np.concatenate(column) for column in zip(*pools, strict=True))
    catalogue = {name: getattr(events, name) for name in ("born", "topic", "topic_from")}
    return Timeline.of(first_tick, offsets, article=article, exposure=exposure, **catalogue)


def appraise(
    timeline: Timeline, evidence: Evidence, network: AppealNetwork, rng: np.random.Generator
) -> Timeline:
    """Fill in each story's appeal, traits and chance of a bounce."""
    stories = timeline.ticks, timeline.article
    appeal, late_appeal = evidence.appeal(network, *stories)
    used, version = np.unique(evidence.traits.versions(*stories), return_inverse=True)
    return replace(
        timeline,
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
