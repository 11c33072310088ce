"""Fit how long visits last and when readers come back."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.special import expit, gammaln, logit

from recgym.compiled import kernel
from recgym.config import DAY, HOUR
from recgym.features.events import Events, to_seconds
from recgym.features.readers import VISIT_GAP
from recgym.logs import Log
from recgym.simulators.parameters import VISIT_DEPTHS, Parameters, cumulative_rhythm
from recgym.simulators.visits import to_rhythm_time

MIN_CASES = 20  # fewer gaps or returns than this leave their parameters assumed
MIN_DAYS_FOR_CHURN = 7
ASSUMED_RETURN_RATE = 1.0  # per day
_HAZARD_PRIOR = 20  # cases' worth of pull towards the overall hazard


class Habits(NamedTuple):
    learned: dict[str, Any]
    return_rates: np.ndarray  # (readers,)
    has_returns: bool


def fit_habits(
    log: Log, events: Events, click_share: float | None, rng: np.random.Generator
) -> Habits:
    """With a `click_share`, only clicks were seen, and the requests between them are inferred."""
    uses_reads = bool(click_share) and log.reads is not None and len(log.reads) >= len(events.time)
    steps = _cut_visits(_reads(log, events) if uses_reads else _requests(events, bool(click_share)))
    learned = _fit_visits(steps, click_share) | _fit_rhythm(steps)
    known = Parameters.parse(learned, "the fitted world")
    # A visit with no click leaves no trace in a log of clicks.
    visible = 1.0
    if click_share:
        visible = click_share / (1 - (1 - click_share) * (1 - known.leave_after_skip[0]))

    returns, until_last, until_end = _count_returns(steps, known, len(events.user_ids))
    if returns.sum() < MIN_CASES:
        return Habits(learned, np.full(len(returns), ASSUMED_RETURN_RATE), False)
    # Reading histories exist only for readers who were still there afterwards.
    can_see_churn = not uses_reads and np.ptp(events.time) >= MIN_DAYS_FOR_CHURN * DAY - HOUR
    churn = None if can_see_churn else known.churn * (not uses_reads)
    rates, churn = _fit_returns(returns, until_last, until_end, churn, rng)
    if can_see_churn:
        learned["churn"] = churn * visible
    return Habits(learned, np.clip(rates / visible, 1e-3, 1e3), True)


def _requests(events: Events, only_clicked: bool) -> pd.DataFrame:
    steps = pd.DataFrame({"reader": events.reader, "time": events.time, "clicks": events.clicks})
    steps["until"] = events.time[-1]
    return steps[steps["clicks"] > 0] if only_clicked else steps


def _reads(log: Log, events: Events) -> pd.DataFrame:
    assert log.reads is not None
    reader = pd.Index(events.user_ids).get_indexer(log.reads["user_id"].astype("str"))
    times = {name: to_seconds(log.reads[name].to_numpy()) for name in ("time", "until")}
    return pd.DataFrame({"reader": reader, "clicks": 1, **times})[reader >= 0]


def _cut_visits(steps: pd.DataFrame) -> pd.DataFrame:
    steps = steps.sort_values(["reader", "time"], ignore_index=True)
    steps["gap"] = steps.groupby("reader")["time"].shift(-1) - steps["time"]  # NaN after the last
    steps["ends"] = ~(steps["gap"] < VISIT_GAP)
    steps["starts"] = steps["ends"].shift(fill_value=True)
    depth = steps.groupby(steps["starts"].cumsum())["clicks"].cumsum()
    return steps.assign(depth=depth.clip(upper=VISIT_DEPTHS - 1))


def _fit_visits(steps: pd.DataFrame, click_share: float | None) -> dict[str, Any]:
    # Whether a visit ended is not known in the record's last half hour.
    steps = steps[steps["time"] + VISIT_GAP <= steps["until"]]
    if len(steps) < MIN_CASES:
        return {}
    overall = (steps["ends"].sum() + 1) / (len(steps) + 2)

    def hazards(cases: pd.DataFrame) -> np.ndarray:
        ended = np.bincount(cases["depth"], cases["ends"], VISIT_DEPTHS)
        reached = np.bincount(cases["depth"], minlength=VISIT_DEPTHS)
        return (ended + _HAZARD_PRIOR * overall) / (reached + _HAZARD_PRIOR)

    after_click, after_skip = (
        hazards(steps[steps["clicks"] > 0]),
        hazards(steps[steps["clicks"] == 0]),
    )
    after_click[0] = after_click[1]
    if click_share:
        # The hazard per request that gives the observed hazard per click.
        after_click = after_skip = after_click * click_share / (1 - after_click * (1 - click_share))
    learned: dict[str, Any] = {
        "leave_after_click": after_click.tolist(),
        "leave_after_skip": after_skip.tolist(),
    }
    log_gaps = np.log(steps.loc[~steps["ends"], "gap"].clip(lower=1))
    if len(log_gaps) >= MIN_CASES:
        learned["request_gap"] = max(1.0, np.exp(log_gaps.mean()) * (click_share or 1))
        learned["request_gap_spread"] = log_gaps.std()
    return learned


def _fit_rhythm(steps: pd.DataFrame) -> dict[str, Any]:
    hours = (steps["time"] // HOUR).astype(int)
    covered = np.bincount(np.arange(hours.min(), hours.max() + 1) % 24, minlength=24)
    if not covered.all():
        return {}
    rates = (np.bincount(hours[steps["starts"]] % 24, minlength=24) + 1) / covered
    return {"daily_rhythm": (rates / rates.mean()).tolist()}


def _count_returns(
    steps: pd.DataFrame, known: Parameters, readers: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each reader's returns, and their days away until the last of them and until the end."""
    ends = steps[steps["ends"]]
    came_back = ends["gap"].notna().to_numpy()
    spells = np.stack(
        [ends["time"] + VISIT_GAP, (ends["time"] + ends["gap"]).fillna(ends["until"])]
    )
    _warp(cumulative_rhythm(known.daily_rhythm), spells.reshape(-1))
    away = np.maximum(spells[1] - spells[0], 0)
    returns, until_last, until_end = (
        np.bincount(ends["reader"], values, readers)
        for values in (came_back, away * came_back, away)
    )
    return returns, until_last, until_end


@kernel
def _warp(rhythm: np.ndarray, times: np.ndarray) -> None:
    for index in range(len(times)):
        times[index] = to_rhythm_time(rhythm, times[index])


def _fit_returns(
    returns: np.ndarray,
    until_last: np.ndarray,
    until_end: np.ndarray,
    churn: float | None,
    rng: np.random.Generator,
) -> tuple[np.ndarray, float]:
    """Gamma-distributed rates with a chance of churn after each visit, which is fitted if None.

    A reader's last silence is either churn or a censored wait. Each rate is drawn from its
    posterior: posterior means would make readers more alike than they are.
    """

    def unpack(values: np.ndarray) -> tuple[float, float, float]:
        return np.exp(values[0]), np.exp(values[1]), expit(values[2]) if churn is None else churn

    def outcomes(shape: float, scale: float, leaves: float) -> tuple[np.ndarray, np.ndarray]:
        """The log-likelihoods of having churned and of being still away."""
        common = gammaln(shape + returns) - gammaln(shape) + shape * np.log(scale)
        common += returns * np.log1p(-leaves)
        return (
            common + np.log(max(leaves, 1e-300)) - (shape + returns) * np.log(scale + until_last),
            common + np.log1p(-leaves) - (shape + returns) * np.log(scale + until_end),
        )

    best = minimize(
        lambda values: -np.logaddexp(*outcomes(*unpack(values))).mean(),
        [0, 0, logit(0.05)],
        bounds=[(-4, 6), (-6, 10), (-10, 3)],
    )
    shape, scale, leaves = unpack(best.x)
    churned, waiting = outcomes(shape, scale, leaves)
    away = np.where(rng.random(len(returns)) < expit(churned - waiting), until_last, until_end)
    return rng.gamma(shape + returns, 1 / (scale + away)), float(leaves)
