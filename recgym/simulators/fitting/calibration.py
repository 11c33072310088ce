"""Settle by simulation what a log of clicks alone leaves open: the requests between the clicks."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from recgym.config import DAY
from recgym.features.articles import TICK
from recgym.simulators.fitting.visits import cut_visits, fit_leaving, request_steps
from recgym.simulators.traffic import record_traffic
from recgym.simulators.world import Simulator

_GAINS = (0, 1, 1, 1 / 2, 1 / 3, 1 / 4)  # on the hazards, by round; the last ones average out noise
_DAYS = 3
_VISITS = 10_000  # to simulate in a round


def calibrate(world: Simulator, steps: pd.DataFrame, free: Collection[str]) -> Simulator:
    """Move the `free` parameters until the logged policy's traffic matches the log's `steps`.

    All utilities shift until `click_share` of the requests get a click. Such a log fixes only the
    product extra_clicks * exp(base_utility), so that is held. The chances of leaving shift until
    visits have as many clicks as the log's.
    """
    wanted = _log_odds_of_leaving(steps)
    start = max(world.start, world.end - _DAYS * DAY)
    recent = world.timeline.between(
        int(max(world.start, start - DAY) // TICK), world.timeline.end_tick
    )
    visits_per_reader = (
        np.minimum(world.population["return_rate"], 20).mean() * (world.end - start) / DAY
    )
    readers = int(min(_VISITS / visits_per_reader, 100_000)) + 1
    for seed, gain in enumerate(_GAINS):
        given = world.parameters
        traffic = record_traffic(
            replace(world, timeline=recent), readers, start, world.end, seed
        ).events
        share = ((traffic.clicks > 0).sum() + 0.5) / (len(traffic.time) + 1)
        shift = logit(given.click_share) - logit(share)
        changes: dict[str, Any] = {
            "base_utility": float(np.clip(given.base_utility + shift, -20, 20))
        }
        if "extra_clicks" in free:
            changes["extra_clicks"] = float(given.extra_clicks * np.exp(-shift))
        if {"leave_after_click", "leave_after_skip"} <= set(free):
            got = _log_odds_of_leaving(cut_visits(request_steps(traffic.only_clicks())))
            hazards = expit(logit(given.leave_after_click) + gain * (wanted - got))
            changes |= dict.fromkeys(
                ("leave_after_click", "leave_after_skip"), tuple(hazards.tolist())
            )
        world = replace(world, parameters=given.model_copy(update=changes))
    return world


def _log_odds_of_leaving(steps: pd.DataFrame) -> np.ndarray:
    return logit(fit_leaving(steps)["leave_after_click"])
