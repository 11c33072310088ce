"""The stretch of a log during which the site was really being logged."""

from dataclasses import replace

import numpy as np

from recgym.config import DAY, HOUR
from recgym.features.events import format_time, to_datetimes, to_seconds
from recgym.logs import Log

_TRICKLE = 0.05  # of the usual rate of events


def main_span(times: np.ndarray) -> tuple[float, float]:
    """The first and last of the sorted `times`, less strays and what an outage cuts off.

    Unlogged time would otherwise pass for readers staying away and for news going stale.
    """
    times = times[np.append(True, times[1:] > times[:-1])]
    if len(times) < 3:
        return times[0], times[-1]
    gaps = np.diff(times)
    outages = np.flatnonzero(gaps > max(DAY, 100 * np.median(gaps))) + 1
    times = max(np.split(times, outages), key=len)

    # The stretch with the most events beyond a trickle. Only hours of trickle are worth cutting.
    low, high = np.quantile(times, [0.1, 0.9])
    usual_rate = 0.8 * len(times) / max(high - low, 1)
    surplus = np.arange(len(times)) - _TRICKLE * usual_rate * (times - low)
    stop = int(np.argmax(surplus - np.minimum.accumulate(surplus)))
    start, end = times[np.argmin(surplus[: stop + 1])], times[stop]
    return (
        start if start - times[0] > 6 * HOUR else times[0],
        end if times[-1] - end > 6 * HOUR else times[-1],
    )


def main_period(log: Log) -> Log:
    """The log within its `main_span`."""
    times = to_seconds(log.impressions["time"].to_numpy())
    start, end = main_span(times)
    kept = slice(np.searchsorted(times, start), np.searchsorted(times, end, side="right"))
    if not (dropped := len(times) - (kept.stop - kept.start)):
        return log
    note = (
        f"Only {format_time(start)} to {format_time(end)} was fitted: {dropped:,} rows lie beyond "
        "long stretches in which next to nothing was logged."
    )
    log = log.before(str(to_datetimes(end + 1e-3)))
    rows = log.impressions[kept].reset_index(drop=True)
    return replace(log, impressions=rows, assumed=(*log.assumed, note))
