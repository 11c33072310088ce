"""Which checks vouch for a metric and for each departure, and what follows when none does."""

from collections.abc import Mapping
from typing import NamedTuple

from recgym.experiments.grounds import Grounds, log_ratio
from recgym.experiments.metrics import OF_ABSENCES, OF_CLICKS, OF_RETURNS, OF_SHOWINGS, base_of
from recgym.simulators.verdict import BLIND_LOG, FAILED, PASSED

_CLICK_CHECKS = ("ctr_error", "calibration_error")
_METRIC_CHECKS = {
    "clicks_per_reader": (*_CLICK_CHECKS, "volume_error"),
    "requests_per_reader": ("volume_error", "visit_length_tv"),
    **dict.fromkeys(OF_ABSENCES, ("volume_error", "return_gap_ks")),
    **dict.fromkeys(OF_SHOWINGS, ("popularity_ks",)),
    "freshness": ("article_age_ks",),
}
"""Any other metric rests on `_CLICK_CHECKS`."""


class Departure(NamedTuple):
    subject: str
    words: tuple[str, str]
    """For less of it, and for more."""
    worth: float
    """Roughly how far a unit of it can move the log of the clicks."""
    checks: tuple[str, ...]


DEPARTURES = {
    "age": Departure(
        "the age of their articles",
        ("fresher articles", "older articles"),
        0.3,
        ("article_age_ks", "age_calibration"),
    ),
    "rarity": Departure(
        "their use of rarely shown articles",
        ("fewer rarely shown articles", "more rarely shown articles"),
        0.7,
        ("rarity_calibration",),
    ),
    "times_seen": Departure(
        "their repeats", ("fewer repeats", "more repeats"), 0.6, ("repeat_calibration",)
    ),
    "topic_lift": Departure(
        "how they personalise",
        ("less of each reader's favourite topics", "more of each reader's favourite topics"),
        1.0,
        ("taste_calibration",),
    ),
}
_LEAST_STAKE, _LEAST_PART = 0.02, 0.25


def checks_of(metric: str) -> tuple[str, ...]:
    base = base_of(metric)
    checks, segment = _METRIC_CHECKS.get(base, _CLICK_CHECKS), metric.removeprefix(f"{base}_")
    has_own = "ctr_error" in checks and segment in ("light", "heavy")
    return (*checks, f"{segment}_ctr_error") if has_own else checks


def validated_error(grounds: Grounds, metric: str) -> float | None:
    """The largest relative error among a metric's checks; None if none was measured."""
    errors = (grounds.errors[name] for name in checks_of(metric) if name in grounds.errors)
    return max(errors, default=None)


def material_departures(
    departures: Mapping[str, float], metric: str, click_lift: float
) -> dict[str, str]:
    """In words, by name: those that could move the clicks by 2%, and that could make a quarter of
    the lift or of what all the departures could."""
    if base_of(metric) in OF_SHOWINGS:  # these are counted, whatever readers make of them
        return {}
    stakes = {name: abs(departures.get(name, 0)) * own.worth for name, own in DEPARTURES.items()}
    least = max(_LEAST_STAKE, _LEAST_PART * min(abs(log_ratio(click_lift)), sum(stakes.values())))
    return {
        name: DEPARTURES[name].words[departures[name] > 0]
        for name in stakes
        if stakes[name] >= least
    }


def find_obstacles(
    grounds: Grounds, metric: str, material: Mapping[str, str], has_incumbent: bool
) -> list[str]:
    """Why a world cannot tell two agents apart on a metric, each as a clause."""

    def failed(checks: tuple[str, ...]) -> str:
        return " and ".join(name for name in checks if grounds.checks.get(name) == FAILED)

    obstacles, base = [], base_of(metric)
    if base in OF_ABSENCES and not grounds.moves_returns:
        cause = "0 or assumed" if grounds.is_fitted else "0"
        return [f"no policy is known to move {metric} here, since every aversion is {cause}"]
    if has_incumbent and not grounds.knows_incumbent and base not in OF_SHOWINGS:
        obstacles.append(BLIND_LOG)
    if names := failed(checks_of(metric)):
        obstacles.append(f"the world failed {names}, on which {metric} rests")
    return obstacles + [
        f"it shows {words}, and the world failed {names}"
        for name, words in material.items()
        if (names := failed(DEPARTURES[name].checks))
    ]


def is_checked(grounds: Grounds, metric: str) -> bool:
    """Whether validation measured a check of each kind that a metric needs: clicks, and returns."""
    measured = {name for name in checks_of(metric) if grounds.checks.get(name) in (PASSED, FAILED)}
    base = base_of(metric)
    kinds = [checks_of(metric), *[_CLICK_CHECKS] * (base in OF_CLICKS)]
    kinds += [("volume_error",)] * (base in OF_RETURNS)
    return not grounds.is_fitted or all(measured.intersection(kind) for kind in kinds)


def describe_departures(grounds: Grounds, agent: str, material: Mapping[str, str]) -> list[str]:
    """What vouches for each, of an agent that met no obstacle."""
    sentences = []
    for name, words in material.items():
        passed = [own for own in DEPARTURES[name].checks if grounds.checks.get(own) == PASSED]
        support = "no check of that could be measured"
        if passed:
            support = f"the world passed {' and '.join(passed)}"
        sentences.append(f"{agent} shows {words}; {support}.")
    return sentences


def describe_backtests(grounds: Grounds) -> list[str]:
    tests = grounds.backtests
    if missed := sum(test.is_missed for test in tests):
        return [
            f"The world missed {missed} of the {len(tests)} lifts in its backtests, so its "
            "intervals are wide enough to hold such a miss."
        ]
    if grounds.is_vouched_for:
        return ["The world called the lifts in its backtests, and that vouches for it."]
    return ["The world's backtests were too weak to vouch for it."] if tests else []
