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
from recgym.simulators.traffic import record_traffic
from recgym.simulators.world import Simulator

_DAYS = 6  # that are compared; in the day before them, readers' memories fill
_REQUESTS = (30_000, 120_000)  # to simulate in a round: as many as the log has, within these
_ROUNDS = 3
_FIRST_STEP, _MOST = 0.1, 0.5  # of insight, in units of the spread of the clone's scores


def match_ctr(
    world: Simulator, events: Events, is_incumbent: np.ndarray, spread: float, may_learn: bool
) -> Simulator:
    """Move `logged_insight` until the clone earns the incumbent's CTR on the log's last days.

    Whatever that cannot close moves the appeal of all articles alike, and so no lift. So does the
    difference between those days and the whole timeline.
    """
    opening = max(world.start, world.end - (_DAYS + 1) * DAY)
    start = opening + min(DAY, (world.end - opening) / 4)
    is_compared = is_incumbent & (events.time >= start)
    if not events.clicks[is_compared].any():
        return world
    wanted, requests = _log_ctr(events, is_compared), np.count_nonzero(events.time >= opening)
    each = requests / len(np.unique(events.reader[events.time >= opening]))
    readers = int(np.clip(np.clip(requests, *_REQUESTS) / each, 1, 100_000))

    def with_insight(insight: float) -> Simulator:
        given = world.parameters
        return replace(world, parameters=given.model_copy(update={"logged_insight": insight}))

    def shortfall(insight: float) -> float:
        traffic = record_traffic(with_insight(insight), readers, opening, world.end, FIXED_SEED)
        return wanted - _log_ctr(traffic.events, traffic.events.time >= start)

    insight = world.parameters.logged_insight
    tried = {insight: (left := shortfall(insight))}
    if may_learn:
        insight = math.copysign(_FIRST_STEP * spread, left)
        for _ in range(_ROUNDS - 1):
            tried[insight] = shortfall(insight)
            insight, left = _nearest_root(tried, _MOST * spread)
    left += _log_ctr(events, is_incumbent & (events.time >= world.start)) - wanted
    # A request that has its click gains less from more appeal.
    elasticity = np.mean(events.clicks[is_compared] == 0).clip(0.3)
    appeal = world.timeline.appeal + np.float32(left / elasticity)
    return replace(with_insight(insight), timeline=replace(world.timeline, appeal=appeal))


def _log_ctr(events: Events, is_counted: np.ndarray) -> float:
    return math.log((events.clicks[is_counted].sum() + 0.5) / (events.sizes[is_counted].sum() + 1))


def _nearest_root(tried: dict[float, float], limit: float) -> tuple[float, float]:
    """Where the line through the two best tries comes nearest to 0 in the limit, and its value."""
    (first, here), (second, there) = sorted(tried.items(), key=lambda own: abs(own[1]))[:2]
    slope = (there - here) / (second - first)
    if slope >= 0:  # more knowledge gains nothing
        return first, here
    root = float(np.clip(first - here / slope, -limit, limit))
    return root, here + slope * (root - first)
