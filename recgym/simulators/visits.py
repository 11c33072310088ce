"""When a reader next asks for a feed.

Returns are a Poisson process in rhythm time: a clock in days that runs fast in busy hours and
slowly at night.
"""

import math

import numpy as np

from recgym.compiled import kernel
from recgym.config import DAY, HOUR
from recgym.features.readers import VISIT_GAP
from recgym.simulators.parameters import VISIT_DEPTHS
from recgym.simulators.randomness import exponential, normal, uniform


@kernel
def to_rhythm_time(rhythm: np.ndarray, time: float) -> float:
    day = math.floor(time / DAY)
    hours = (time - day * DAY) / HOUR
    hour = min(int(hours), 23)
    return day + rhythm[hour] + (hours - hour) * (rhythm[hour + 1] - rhythm[hour])


@kernel
def from_rhythm_time(rhythm: np.ndarray, rhythm_time: float) -> float:
    day, hour = math.floor(rhythm_time), 0
    share = rhythm_time - day
    while hour < 23 and rhythm[hour + 1] <= share:
        hour += 1
    return day * DAY + (hour + (share - rhythm[hour]) / (rhythm[hour + 1] - rhythm[hour])) * HOUR


@kernel
def next_visit(laws: np.record, after: float, return_rate: float, key: int) -> float:
    wait = exponential(key, 0) / return_rate
    return from_rhythm_time(laws.rhythm, to_rhythm_time(laws.rhythm, after) + wait)


@kernel
def next_request(
    laws: np.record,
    time: float,
    return_rate: float,
    had_click: bool,
    visit_clicks: int,
    request_key: int,
    visit_key: int,
) -> float:
    """The time of the request after the one at `time`, or infinity for a reader who churns.

    The return is drawn from the visit's key, so it is shared by agents whose visits differ.
    """
    leave = laws.leave[int(had_click), min(visit_clicks, VISIT_DEPTHS - 1)]
    if uniform(request_key, 0) >= leave:
        gap = laws.request_gap * math.exp(laws.request_gap_spread * normal(request_key, 1))
        return time + min(max(gap, 1.0), VISIT_GAP - 1.0)
    reluctance = 1 + laws.disappointment * (visit_clicks == 0)
    if uniform(visit_key, 1) < laws.churn * reluctance:
        return math.inf
    return next_visit(laws, time + VISIT_GAP, return_rate / reluctance, visit_key)
