"""Fit readers' visits and returns from the fullest record that a log has of them."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from recgym.features.columns import COLUMNS
from recgym.features.events import Events, to_seconds
from recgym.features.replay import Queries, replay
from recgym.logs import Log
from recgym.simulators.fitting.returns import Habits, fit_returns
from recgym.simulators.fitting.visits import (
    cut_visits,
    fit_rhythms,
    fit_visits,
    read_steps,
    request_steps,
)
from recgym.simulators.parameters import SKIP_RECENCY, Parameters

RETURN_RATES = (1e-3, 1e3)  # per day


def uses_reads(log: Log, events: Events, click_share: float | None) -> bool:
    """Whether the log's reading histories are a fuller record than its requests."""
    if not click_share or log.reads is None or log.reads.empty:
        return False
    return len(log.reads) >= int((events.time <= log.reads["until"].max().timestamp()).sum())


def fit_habits(
    log: Log,
    events: Events,
    readers: np.ndarray,
    settled: Mapping[str, Any],
    from_reads: bool,
    rng: np.random.Generator,
) -> tuple[Habits, pd.DataFrame]:
    """The habits of `readers`, in that order, and the steps that they were fitted from."""
    click_share = settled.get("click_share")
    if from_reads:
        steps = read_steps(log, events.user_ids)
    else:
        steps = _steps_with_causes(events, readers, bool(click_share))
    if log.record_ends is not None and not from_reads:
        ends = to_seconds(log.record_ends.reindex(events.user_ids).to_numpy())
        steps["until"] = np.fmin(steps["until"], ends[steps["reader"]])
    steps["reader"] = pd.Index(readers).get_indexer(steps["reader"])
    steps = cut_visits(steps[steps["reader"] >= 0])
    if not click_share:
        steps["disappointment"] = steps["depth"] == 0
        skips = (steps["clicks"] == 0).astype(float).groupby(steps["reader"])
        steps["skip_aversion"] = skips.ewm(alpha=SKIP_RECENCY).mean().droplevel(0)
    learned, haste = fit_visits(steps, len(readers), click_share, rng)
    learned |= fit_rhythms(steps)
    habits = fit_returns(steps, len(readers), {**learned, **settled}, not from_reads, rng)
    learned |= habits.learned

    # A visit with no click leaves no trace in a log of clicks.
    visible = 1.0
    if click_share and habits.has_returns:
        leave = Parameters.parse({**learned, **settled}, "the fitted world").leave_after_skip[0]
        visible = click_share / (1 - (1 - click_share) * (1 - leave))
    if "churn" in learned:
        learned["churn"] *= visible
    rates = np.clip(habits.return_rate / visible, *RETURN_RATES)
    return habits._replace(learned=learned, return_rate=rates, haste=haste), steps


def _steps_with_causes(events: Events, readers: np.ndarray, only_clicked: bool) -> pd.DataFrame:
    """With the reader's bounce rate and monotony after each request."""
    requests = np.flatnonzero(np.isin(events.reader, readers))
    nothing = np.zeros(len(requests) + 1, np.int64), np.zeros(0, np.int32)
    observed, profiles = replay(events, Queries(requests, *nothing))
    steps = request_steps(events).iloc[requests].reset_index(drop=True)
    causes = {"bounce_aversion": "bounce_rate"}
    # Monotony is that of all the slates, and only such a log shows them.
    causes |= {} if only_clicked else {"monotony_aversion": "monotony"}
    for aversion, feature in causes.items():
        before = pd.Series(observed.reader[:, COLUMNS["reader"].index(feature)])
        at_the_end = pd.Series(profiles[feature][steps["reader"]])
        steps[aversion] = before.groupby(steps["reader"]).shift(-1).fillna(at_the_end)
    return steps[steps["clicks"] > 0] if only_clicked else steps
