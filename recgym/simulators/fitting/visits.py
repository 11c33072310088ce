"""Cut a log into visits, and fit how long they last and when they start."""

from typing import Any

import numpy as np
import pandas as pd

from recgym.config import DAY, HOUR
from recgym.features.events import Events, index_ids, to_seconds
from recgym.features.readers import VISIT_GAP
from recgym.logs import Log
from recgym.logs.log import ANONYMOUS
from recgym.simulators.fitting.leaving import Leaving

MIN_CASES = 20  # fewer gaps or returns than this leave their parameters assumed


def is_anonymous(user_ids: np.ndarray) -> np.ndarray:
    return pd.Index(user_ids, dtype="str").str.startswith(ANONYMOUS)


def request_steps(events: Events) -> pd.DataFrame:
    """A step is a request or a read: `reader`, `time`, `clicks`, and the record's end, `until`."""
    steps = pd.DataFrame({"reader": events.reader, "time": events.time, "clicks": events.clicks})
    return steps.assign(until=events.time[-1] if len(steps) else 0.0)


def read_steps(log: Log, user_ids: np.ndarray) -> pd.DataFrame:
    assert log.reads is not None
    reader, _ = index_ids(log.reads["user_id"], user_ids)
    times = {name: to_seconds(log.reads[name].to_numpy()) for name in ("time", "until")}
    return pd.DataFrame({"reader": reader, "clicks": 1, **times})


def cut_visits(steps: pd.DataFrame) -> pd.DataFrame:
    """Add the `gap` to the reader's next step, whether it `starts` or `ends` a visit, `depth`."""
    steps = steps.sort_values(["reader", "time"], ignore_index=True)
    steps["gap"] = steps.groupby("reader")["time"].shift(-1) - steps["time"]  # NaN after the last
    steps["ends"] = ~(steps["gap"] < VISIT_GAP)
    steps["starts"] = steps["ends"].shift(fill_value=True)
    steps["depth"] = steps.groupby(steps["starts"].cumsum())["clicks"].cumsum()
    return steps


def lacks_single_clicks(steps: pd.DataFrame) -> bool:
    lengths = steps.loc[steps["ends"], "depth"]
    return bool((lengths == 2).sum() > 5 * (lengths == 1).sum() + MIN_CASES)


def fit_visits(
    steps: pd.DataFrame, readers: int, click_share: float | None, rng: np.random.Generator
) -> tuple[dict[str, Any], np.ndarray | None]:
    """The parameters, and each reader's haste if they differ in it.

    With a `click_share`, only clicks were seen, and the requests between them are inferred.
    """
    if (~steps["ends"]).sum() < MIN_CASES:
        return {}, None
    leaving = Leaving(steps, readers)
    haste = leaving.fit(not click_share, rng)
    after_skip, after_click = leaving.hazards()
    if click_share:
        # The hazard per request that gives the observed hazard per click.
        after_click = after_skip = after_click * click_share / (1 - after_click * (1 - click_share))
    learned = {"leave_after_click": after_click.tolist(), "leave_after_skip": after_skip.tolist()}
    if not click_share:
        learned["restlessness"] = leaving.restlessness.tolist()
    is_inside = ~steps["ends"]
    is_last_gap = is_inside & steps["ends"].shift(-1, fill_value=True)
    # Some sites stamp a visit's last click a fixed time after the one before.
    if steps.loc[is_last_gap, "gap"].round(3).value_counts(normalize=True).max() > 0.8:
        is_inside &= ~is_last_gap
    log_gaps = np.log(steps.loc[is_inside, "gap"].clip(lower=1))
    if len(log_gaps) >= MIN_CASES:
        learned["request_gap"] = max(1.0, np.exp(log_gaps.mean()) * (click_share or 1))
        learned["request_gap_spread"] = log_gaps.std()
    return learned, haste


def fit_rhythms(steps: pd.DataFrame) -> dict[str, Any]:
    """The rate of visits as a factor for the hour times one for the weekday."""
    hours = (steps["time"] // HOUR).astype(int) + 3 * 24  # day 0 was a Thursday
    # Where records stop at different times, later hours have fewer readers on record.
    untils = np.sort(steps.groupby("reader")["until"].first().to_numpy())
    span = np.arange(hours.min(), hours.max() + 1)
    on_record = 1 - np.searchsorted(untils, (span - 3 * 24) * HOUR) / len(untils)
    covered = np.bincount(span % (7 * 24), on_record, 7 * 24).reshape(7, 24)
    visits = np.bincount(hours[steps["starts"]] % (7 * 24), None, 7 * 24).reshape(7, 24)
    if not covered.sum(axis=0).all():
        return {}
    daily, learned = (visits.sum(axis=0) + 1) / covered.sum(axis=0), {}
    if np.ptp(steps["time"]) >= 6.5 * DAY:
        weekly = (visits.sum(axis=1) + MIN_CASES) / (covered @ daily + MIN_CASES)
        daily = (visits.sum(axis=0) + 1) / (weekly @ covered)
        learned["weekly_rhythm"] = (weekly / weekly.mean()).tolist()
    return learned | {"daily_rhythm": (daily / daily.mean()).tolist()}
