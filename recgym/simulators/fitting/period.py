"""The stretch of a log during which the site was really being logged."""

from dataclasses import replace

import numpy as np

from recgym.config import DAY, HOUR
from recgym.features.events import format_time, to_datetimes, to_seconds
from recgym.logs import Log

_STRAGGLER_SHARE = 0.001


def main_period(log: Log) -> Log:
    """The log less stray timestamps, and less whatever an outage cuts off from its busiest part.

    Unlogged time would otherwise pass for readers staying away and for news going stale.
    """
    row_times = to_seconds(log.impressions["time"].to_numpy())
    times = np.unique(row_times)
    if len(times) < 3:
        return log
    gaps = np.diff(times)
    outages = np.flatnonzero(gaps > max(DAY, 100 * np.median(gaps))) + 1
    times = max(np.split(times, outages), key=len)

    # A few rows that trail in hours before or after all the others.
    few = max(1, int(len(times) * _STRAGGLER_SHARE))
    slack = max(6 * HOUR, 100 * few * np.median(gaps))
    start, end = times[0], times[-1]
    if len(times) > 2 * few:
        start = times[few] if times[few] - start > slack else start
        end = times[-1 - few] if end - times[-1 - few] > slack else end

    is_kept = (start <= row_times) & (row_times <= end)
    if is_kept.all():
        return log
    first, last = format_time(start), format_time(end)
    note = (
        f"Only {first} to {last} was fitted: {(~is_kept).sum():,} rows lie beyond long stretches "
        "in which nothing was logged."
    )
    log = log.before(str(to_datetimes(end + 1e-3)))
    rows = log.impressions[row_times[: len(log.impressions)] >= start].reset_index(drop=True)
    return replace(log, impressions=rows, assumed=(*log.assumed, note))
