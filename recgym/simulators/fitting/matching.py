"""Give the clone as much knowledge as it needs to earn the log's CTR.

The incumbent's result is known. What the clone still lacks of it is knowledge that the log did not
show, and leaving that out would flatter every challenger.
"""

import math
from dataclasses import replace

import numpy as np

from recgym.config import DAY
from recgym.features.events import Events
from recgym.simulators.draws import FIXED_SEED
from recgym.simulators.posterior import Posterior
from recgym.simulators.traffic import record_traffic
from recgym.simulators.world import Simulator

_DAYS = 6  # that are compared; in the day before them, readers' memories fill
_REQUESTS = (30_000, 120_000)  # to simulate in a round: as many as the log has, within these
_SEEDS = (FIXED_SEED, FIXED_SEED + 1, FIXED_SEED + 2)
_CHANCE = 0.015  # by how much the log of a week's CTR differs from a simulation's by luck
_LEAST_MISSED, _SHARE_MISSED = 0.003, 0.05  # of private knowledge, in the log of the CTR
_FIRST_STEP, _GROWTH, _TRIES = 0.1, 6, 3  # of insight


def match_ctr(
    world: Simulator, events: Events, is_incumbent: np.ndarray, private_knowledge: float | None
) -> Simulator:
    """Move `logged_insight` until the clone earns the incumbent's CTR on the log's last days.

    A small gap may be luck, the more so the less `private_knowledge` (in utility) the clone was
    found to have; None holds the insight still. What is left moves the appeal of all articles
    alike, which every agent faces.
    """
    opening = max(world.start, world.end - (_DAYS + 1) * DAY)
    start = opening + min(DAY, (world.end - opening) / 4)
    is_compared, is_simulated = is_incumbent & (events.time >= start), events.time >= opening
    if not events.clicks[is_compared].any():
        return world
    wanted, requests = _log_ctr(events, is_compared), np.count_nonzero(is_simulated)
    each = requests / len(np.unique(events.reader[is_simulated]))
    readers = int(np.clip(np.clip(requests, *_REQUESTS) / each, 1, 100_000))

    def changed(insight: float, shift: float = 0.0) -> Simulator:
        parameters = world.parameters.model_copy(update={"logged_insight": insight})
        timeline = replace(world.timeline, appeal=world.timeline.appeal + np.float32(shift))
        return replace(world, parameters=parameters, timeline=timeline)

    def shortfall(insight: float, seed: int = _SEEDS[0], shift: float = 0.0) -> float:
        trial = replace(changed(insight, shift), posterior=Posterior())  # parameters as fitted
        traffic = record_traffic(trial, readers, opening, world.end, seed).events
        return wanted - _log_ctr(traffic, traffic.time >= start)

    insight = world.parameters.logged_insight
    gaps = [shortfall(insight, seed) for seed in _SEEDS[:2]]
    gap, tried = float(np.mean(gaps)), {insight: 0.0}
    noise = math.hypot(_CHANCE, events.clicks[is_compared].sum() ** -0.5)
    owed = 0.0 if private_knowledge is None else _owed(gap, noise, private_knowledge)
    for _ in range(_TRIES if abs(owed) > _LEAST_MISSED else 0):
        insight = _next_insight(tried, owed)
        tried[insight] = gaps[0] - shortfall(insight)
        if abs(tried[insight] - owed) < _LEAST_MISSED:
            break
    insight = min(tried, key=lambda own: abs(tried[own] - owed))

    # A request that has its click gains less from more appeal.
    elasticity = float(np.mean(events.clicks[is_compared] == 0).clip(0.4))
    shift = (gap - tried[insight]) / elasticity
    shift += shortfall(insight, _SEEDS[2], shift) / elasticity / (3 if abs(shift) < 0.05 else 1)
    shift += (_log_ctr(events, is_incumbent & (events.time >= world.start)) - wanted) / elasticity
    return changed(insight, shift)


def _log_ctr(events: Events, is_counted: np.ndarray) -> float:
    return math.log((events.clicks[is_counted].sum() + 0.5) / (events.sizes[is_counted].sum() + 1))


def _owed(gap: float, noise: float, private_knowledge: float) -> float:
    """The part of a gap that is knowledge. One that luck cannot explain is nearly all that."""
    missed = max(_LEAST_MISSED + _SHARE_MISSED * private_knowledge, 2 * (abs(gap) - 2 * noise))
    return gap * missed**2 / (missed**2 + noise**2)


def _next_insight(gains: dict[float, float], owed: float) -> float:
    """By the secant from no insight to the latest try, with a limit on each step."""
    latest = list(gains)[-1]
    if not latest:
        return math.copysign(_FIRST_STEP, owed)
    return latest * (owed / gains[latest] if gains[latest] / owed > 1 / _GROWTH else _GROWTH)
