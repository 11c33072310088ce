"""When a reader next asks for a feed.

Absences are measured in rhythm time: a clock in days that runs fast in busy hours and slowly at
night.
"""

import math

import numpy as np

from recgym.compiled import kernel
from recgym.config import DAY, HOUR
from recgym.features.readers import VISIT_GAP, Profile
from recgym.simulators.parameters import ABSENCE_HOURS, VISIT_DEPTHS, VISIT_REQUESTS
from recgym.simulators.randomness import exponential, normal, uniform

WEEK = 7 * DAY
_ABSENCES = HOUR * np.array(ABSENCE_HOURS)
_FIRST_MONDAY = 4 * DAY  # of 1970


@kernel
def to_rhythm_time(rhythm: np.ndarray, time: float) -> float:
    week = math.floor((time - _FIRST_MONDAY) / WEEK)
    hours = (time - _FIRST_MONDAY - week * WEEK) / HOUR
    hour = min(int(hours), 7 * 24 - 1)
    return 7 * week + rhythm[hour] + (hours - hour) * (rhythm[hour + 1] - rhythm[hour])


@kernel
def from_rhythm_time(rhythm: np.ndarray, rhythm_time: float) -> float:
    week, hour = math.floor(rhythm_time / 7), 0
    days = rhythm_time - 7 * week
    for stride in (128, 64, 32, 16, 8, 4, 2, 1):
        later = min(hour + stride, 7 * 24 - 1)
        hour = later if rhythm[later] <= days else hour
    hours = hour + (days - rhythm[hour]) / (rhythm[hour + 1] - rhythm[hour])
    return _FIRST_MONDAY + week * WEEK + hours * HOUR


def to_rhythm_times(rhythm: np.ndarray, times: np.ndarray) -> np.ndarray:
    _convert(rhythm, times := np.array(times, np.float64), True)
    return times


def from_rhythm_times(rhythm: np.ndarray, times: np.ndarray) -> np.ndarray:
    _convert(rhythm, times := np.array(times, np.float64), False)
    return times


@kernel
def _convert(rhythm: np.ndarray, times: np.ndarray, forwards: bool) -> None:
    for index, time in enumerate(times):
        times[index] = to_rhythm_time(rhythm, time) if forwards else from_rhythm_time(rhythm, time)


@kernel
def next_visit(laws: np.record, left: float, after: float, return_rate: float, key: int) -> float:
    """The first return past `after` of a reader whose last request was at `left`.

    Its hazard is the reader's rate x the rhythm x the `return_shape` of the time away.
    """
    remaining = exponential(key, 0) / return_rate
    clock, step = to_rhythm_time(laws.rhythm, max(after, left + VISIT_GAP)), 0
    while step < len(_ABSENCES) - 1:
        days = max(0.0, to_rhythm_time(laws.rhythm, left + _ABSENCES[step + 1]) - clock)
        if days * laws.return_shape[step] >= remaining:
            break
        remaining -= days * laws.return_shape[step]
        clock, step = clock + days, step + 1
    return from_rhythm_time(laws.rhythm, clock + min(remaining / laws.return_shape[step], 1e6))


@kernel
def next_request(
    laws: np.record,
    profile: Profile,
    member: np.record,
    had_click: bool,
    skip_share: float,
    request_key: int,
    visit_key: int,
) -> float:
    """The time of the request after the profile's last, or infinity for a reader who churns.

    The return is drawn from the visit's key, so it is shared by agents whose visits differ.
    """
    leave = laws.leave[int(had_click), min(profile.visit_clicks, VISIT_DEPTHS - 1)]
    leave *= member.haste * laws.restlessness[min(profile.visit_requests, VISIT_REQUESTS) - 1]
    if uniform(request_key, 0) >= leave:
        gap = laws.request_gap * math.exp(laws.request_gap_spread * normal(request_key, 1))
        return profile.last_time + min(max(gap, 1.0), VISIT_GAP - 1.0)
    reluctance = math.exp(
        laws.disappointment * (profile.visit_clicks == 0)
        + laws.skip_aversion * skip_share
        + laws.bounce_aversion * profile.bounce_rate
        + laws.monotony_aversion * profile.monotony
    )
    if uniform(visit_key, 1) < laws.churn * reluctance:
        return math.inf
    return next_visit(
        laws, profile.last_time, profile.last_time, member.return_rate / reluctance, visit_key
    )
