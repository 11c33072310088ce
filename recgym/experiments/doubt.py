"""The doubt about a real site that remains after any number of seeds.

It is the standard deviation of the log of two agents' ratio. It follows from how their showings
differ, since a world errs most where an agent departs from what its log showed. The terms are
taken to be independent. The constants are tuned on the league's sites, whose truth is known.
"""

import math
from typing import NamedTuple

from recgym.experiments.grounds import Grounds, log_ratio
from recgym.experiments.metrics import OF_CLICKS, OF_RETURNS, OF_SHOWINGS, base_of
from recgym.experiments.vouching import validated_error

FLOOR = 0.01
"""Between any two agents that differ."""
LIFT_SHARE = 0.1
"""Of |log lift|. The world's validated error takes its place where that is larger."""
CLONE = 0.01
"""Where one of the two is `logged`, which only stands in for the real incumbent."""
HIDDEN_GAIN_SHARE = 0.15
"""Of the incumbent's hidden gain, beyond its standard error."""
UNBOUNDED_GAIN = 0.35
"""The error of that gain where nothing bounds it: it might double the incumbent's clicks."""
ASSUMED_ERROR = 0.25
"""In place of the standard error of a parameter that was not fitted."""
DEPARTURES: dict[str, tuple[float, str | None]] = {
    "age": (0.02, None),
    "rarity": (0.08, None),
    "track_record": (0.03, None),
    "topic_lift": (0.05, None),
    "times_seen": (0.03, "times_seen"),
    "seen_this_visit": (0.0, "seen_this_visit"),
    "already_read": (0.0, "already_read"),
    "topic_recently_shown": (0.05, "topic_recently_shown"),
    "click_position": (0.0, "position_decay"),
}
"""The doubt per unit of each, and the parameter whose standard error adds to that."""

_AVERSIONS = {
    "skips": "disappointment",
    "bounces": "bounce_aversion",
    "monotony": "monotony_aversion",
}
_DAMPED = ("retention", "activeness")  # they move about half as much as the rate of return
_ALIKE = 0.05  # the sum of the departures, under which two agents are nearly one


class Pairing(NamedTuple):
    """How an agent differs from the one that it is compared with."""

    departures: dict[str, float]
    """The differences between their `Showings.means`."""
    click_lift: float
    """In CTR."""
    has_incumbent: bool
    """Whether exactly one of the two is the logged policy."""


def doubt_of(grounds: Grounds, pairing: Pairing, metric: str, lift: float) -> float:
    """About the `lift` in a metric."""
    if not grounds.is_fitted or math.isnan(lift):
        return 0.0
    base, size = base_of(metric), abs(log_ratio(lift))
    if base in OF_CLICKS:
        carried = _of_clicks(grounds, pairing)
    elif base in OF_SHOWINGS:
        carried = 0.0
    else:  # it follows from the clicks, and is as doubtful for its size as their lift is
        doubt = _of_clicks(grounds, pairing)
        carried = doubt and size * doubt / math.hypot(log_ratio(pairing.click_lift), doubt)
    return math.hypot(
        carried,
        size * max(LIFT_SHARE, validated_error(grounds, metric) or 0),
        _of_returns(grounds, pairing) * (base in OF_RETURNS) / (1 + (base in _DAMPED)),
        _of_missed_backtests(grounds, metric) * _unlikeness(pairing),
    )


def _of_clicks(grounds: Grounds, pairing: Pairing) -> float:
    terms = [
        pairing.departures.get(name, 0) * math.hypot(weight, _error_of(grounds, parameter))
        for name, (weight, parameter) in DEPARTURES.items()
    ]
    incumbent = _of_incumbent(grounds) * pairing.has_incumbent
    return math.hypot(FLOOR * _unlikeness(pairing), incumbent, *terms)


def _error_of(grounds: Grounds, parameter: str | None) -> float:
    if parameter is None:
        return 0.0
    return grounds.standard_errors.get(parameter, ASSUMED_ERROR * (parameter not in grounds.fitted))


def _of_incumbent(grounds: Grounds) -> float:
    if grounds.evidence != "none":
        return math.hypot(CLONE, grounds.hidden_gain_error, HIDDEN_GAIN_SHARE * grounds.hidden_gain)
    if not grounds.is_vouched_for:
        return UNBOUNDED_GAIN
    tests = (test for test in grounds.backtests_of("ctr") if test.vouches)
    return math.hypot(CLONE, min(math.hypot(test.miss, test.noise) for test in tests))


def _of_returns(grounds: Grounds, pairing: Pairing) -> float:
    """An aversion that the log left wholly open is for a decision to vary."""
    errors, departures = grounds.standard_errors, pairing.departures
    terms = (departures.get(name, 0) * errors.get(own, 0) for name, own in _AVERSIONS.items())
    return math.hypot(*terms)


def _of_missed_backtests(grounds: Grounds, metric: str) -> float:
    """The world's worst miss, less what the real test's own noise explains."""
    missed = (test for test in grounds.backtests_of(metric) if test.is_missed)
    return max((max(test.miss**2 - test.noise**2, 0) ** 0.5 for test in missed), default=0.0)


def _unlikeness(pairing: Pairing) -> float:
    return min(1.0, sum(map(abs, pairing.departures.values())) / _ALIKE)
