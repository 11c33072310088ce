"""Settle by simulation what a log of clicks alone leaves open: the requests between the clicks."""

from collections.abc import Set
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from recgym.config import DAY
from recgym.features.articles import TICK
from recgym.simulators.fitting.leaving import leaving_hazards
from recgym.simulators.fitting.returns import time_at_risk
from recgym.simulators.fitting.visits import cut_visits, request_steps
from recgym.simulators.parameters import ABSENCE_HOURS
from recgym.simulators.traffic import record_traffic
from recgym.simulators.world import Simulator

_GAINS = (0, 1, 1, 1 / 2, 1 / 3, 1 / 4)  # on the habits, by round; the last ones average out noise
_DAYS = 3
_VISITS = (2000, 25_000)  # to simulate in a round: as many as the log has, within these
_LAST_STEP = ABSENCE_HOURS.index(28)  # longer absences are too few in so short a run, and follow it
_LEAVING = ("leave_after_click", "leave_after_skip")


def calibrate(world: Simulator, steps: pd.DataFrame, free: Set[str]) -> Simulator:
    """Move the `free` parameters until the logged policy's clicks match the log's `steps`.

    All utilities shift until `click_share` of the requests get a click. Such a log fixes only the
    product extra_clicks * exp(base_utility), so that is held. The chances of leaving and returning
    shift until they are the log's, as seen from clicks alone.
    """
    rhythm, start = world.parameters.rhythm, max(world.start, world.end - _DAYS * DAY)
    leaving, returning = logit(leaving_hazards(steps)), _return_hazards(steps, rhythm)
    first_tick = int(max(world.start, start - DAY) // TICK)
    recent = world.timeline.between(first_tick, world.timeline.end_tick)
    each = np.minimum(world.population["return_rate"], 20).mean() * (world.end - start) / DAY
    readers = int(min(np.clip(steps["ends"].sum(), *_VISITS) / each, 100_000)) + 1
    for seed, gain in enumerate(_GAINS):
        given, trial = world.parameters, replace(world, timeline=recent)
        traffic = record_traffic(trial, readers, start, world.end, seed).events
        share = ((traffic.clicks > 0).sum() + 0.5) / (len(traffic.time) + 1)
        shift = logit(given.click_share) - logit(share)
        changes: dict[str, Any] = {"base_utility": np.clip(given.base_utility + shift, -20, 20)}
        if "extra_clicks" in free:
            changes["extra_clicks"] = given.extra_clicks * np.exp(-shift)
        seen = cut_visits(request_steps(traffic.only_clicks()))
        if free >= set(_LEAVING):
            errors = leaving - logit(leaving_hazards(seen))
            changes |= dict.fromkeys(
                _LEAVING, expit(logit(given.leave_after_click) + gain * errors)
            )
        if "return_shape" in free:
            ratios = (returning / _return_hazards(seen, rhythm)).clip(0.5, 2)
            changes["return_shape"] = given.return_shape * ratios**gain
        values = given.model_dump() | {name: changes[name].tolist() for name in changes}
        world = replace(world, parameters=given.parse(values, "the fitted world"))
    return world


def _return_hazards(steps: pd.DataFrame, rhythm: np.ndarray) -> np.ndarray:
    """Returns per day away in each step of `return_shape`, over all readers."""
    ends = steps[steps["ends"]]
    days, last_step = time_at_risk(ends, rhythm)
    returns = np.bincount(last_step, ends["gap"].notna(), len(ABSENCE_HOURS)) + 1
    return (returns / (days.sum(axis=0) + 1e-3))[np.minimum(np.arange(len(returns)), _LAST_STEP)]
