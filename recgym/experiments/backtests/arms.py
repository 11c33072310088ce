"""The A/B tests in a log, found from who was served by what and when. No click is read here."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from recgym.config import DAY, HOUR
from recgym.errors import RecgymError, suggest
from recgym.features.events import to_datetimes, to_seconds
from recgym.logs import Log
from recgym.logs.log import ANONYMOUS
from recgym.simulators.fitting.period import main_span

MIN_REQUESTS = 100  # on each side
_MAX_STRAYS = 0.05  # of a dealt reader's later requests, which the baseline may have served
_RAMP, _MIN_DAILY_REQUESTS = 2.0, 50  # the change in an arm's odds between days that is no chance


@dataclass(frozen=True, eq=False)
class PastTest:
    """One arm, and the baseline for as long as both ran."""

    arm: str
    requests: pd.DataFrame
    """Both sides' rows of `Arms.requests`, with `is_arm`, and the `weight` that gives the baseline
    the arm's mix of days."""
    is_by_reader: bool
    """Whether whole readers were dealt to the arm, and not single requests."""
    is_ramped: bool

    @property
    def start(self) -> float:
        return float(self.requests["time"].iloc[0])

    @property
    def end(self) -> float:
        return float(self.requests["time"].iloc[-1])

    @property
    def share(self) -> float:
        return float(self.requests["is_arm"].mean())

    @property
    def metrics(self) -> list[str]:
        """Readers who join an arm at different times have had different times to click in."""
        return ["ctr", *(["clicks_per_reader"] if self.is_by_reader and not self.is_ramped else [])]

    def side(self, is_arm: bool) -> pd.DataFrame:
        return self.requests[self.requests["is_arm"] == is_arm]


class Arms:
    def __init__(self, log: Log, baseline: str) -> None:
        rows = log.impressions
        if "agent" not in rows:
            raise RecgymError(
                f"{log.name} has no column 'agent', which says which arm served each request. If "
                "yours has another name, map it: --column agent=NAME."
            )
        request = pd.factorize(rows["request_id"])[0]
        self.offsets = np.flatnonzero(np.diff(request, prepend=-1, append=-1))
        first = rows.iloc[self.offsets[:-1]]
        reader, ids = pd.factorize(first["user_id"])
        self._log, self._user_ids, self.baseline = log, pd.Index(ids).astype("str"), baseline
        self.requests = pd.DataFrame(
            {
                "reader": reader,
                "is_named": ~self._user_ids.str.startswith(ANONYMOUS)[reader],
                "time": to_seconds(first["time"].to_numpy()),
                "agent": first["agent"].astype("str").to_numpy(),
                "shown": np.diff(self.offsets),
            }
        )
        self.names: list[str] = sorted(self.requests["agent"].unique())
        self.check_name(baseline)
        if len(self.names) == 1:
            raise RecgymError(f"{log.name} holds no A/B test: '{baseline}' served every request.")
        found = {name: self._find_test(name) for name in self.names if name != baseline}
        self.tests = [test for test in found.values() if test]
        self.left_out = [name for name in found if not found[name]]

    def check_name(self, arm: str) -> None:
        if arm not in self.names:
            raise RecgymError(f"{self._log.name} has no arm '{arm}'. {suggest(arm, self.names)}")

    def log_of(self, test: PastTest) -> Log:
        """What the arm served."""
        return replace(self._select(self.requests.index.isin(test.side(True).index)), reads=None)

    def baseline_log(self) -> Log:
        """What the baseline served, to readers whom no other arm had been given.

        The log stops following a reader who is dealt to another arm, or they would seem to have
        left. That goes for a like share of those who never came during the test: else the absent
        would be followed longer than the rest.
        """
        requests, readers = self.requests, len(self._user_ids)
        dealt_at, ends = np.full((2, readers), np.inf)
        rng, has_come = np.random.default_rng(0), np.zeros(readers, bool)
        by_reader = [test for test in self.tests if test.is_by_reader]
        for test in by_reader:
            own = test.side(True)
            np.minimum.at(dealt_at, own["reader"], own["time"])
            np.minimum.at(ends, own["reader"], test.start)
            has_come[test.requests["reader"]] = True
        if by_reader:
            is_dealt = ~has_come & (rng.random(readers) < np.isfinite(ends[has_come]).mean())
            ends[is_dealt] = dealt_at[is_dealt] = min(test.start for test in by_reader)
        is_own = requests["agent"] == self.baseline
        kept = requests[is_own & (requests["time"] < dealt_at[requests["reader"]])]
        np.maximum.at(ends, kept["reader"], kept["time"])
        stops = np.isfinite(ends)
        log = self._select(requests.index.isin(kept.index))
        record_ends = pd.Series(to_datetimes(ends[stops]), self._user_ids[stops])
        return replace(log, reads=self._reads_before_tests(), record_ends=record_ends)

    def _reads_before_tests(self) -> pd.DataFrame | None:
        """Later ones would hold the other arms' clicks."""
        if (reads := self._log.reads) is None:
            return None
        others = self.requests[self.requests["agent"] != self.baseline]
        moment = pd.Timestamp(to_datetimes(others["time"].to_numpy()[:1])[0])
        reads = reads[reads["time"] < moment].reset_index(drop=True)
        return reads.assign(until=reads["until"].clip(upper=moment))

    def _select(self, requests: np.ndarray) -> Log:
        return self._log.select(np.repeat(requests, self.requests["shown"]))

    def _find_test(self, arm: str) -> PastTest | None:
        """None if the two hardly ran side by side."""
        both = self.requests[self.requests["agent"].isin([arm, self.baseline])]
        both = both.assign(is_arm=both["agent"] == arm)
        for side in (True, False):
            times = both["time"][both["is_arm"] == side].to_numpy()
            if len(times) < MIN_REQUESTS:
                return None
            start, end = main_span(times)
            # A side that begins a moment after the other is just waiting for its first reader.
            slack = 0 if side else HOUR
            both = both[both["time"].between(start - slack, end + slack)]
        if both["is_arm"].sum() < MIN_REQUESTS or np.ptp(both["time"]) < HOUR:
            return None
        has_joined = both.groupby("reader")["is_arm"].cumsum() > both["is_arm"]
        later = both["is_arm"][has_joined & both["is_named"]]
        is_by_reader = len(later) > 0 and 1 - later.mean() < _MAX_STRAYS

        day = ((both["time"] - both["time"].iloc[0]) // DAY).to_numpy(int)
        own, theirs = (np.bincount(day, both["is_arm"] == side) for side in (True, False))
        odds, share = (own + 0.5) / (theirs + 0.5), both["is_arm"].mean()
        telling = odds[(own + theirs) * min(share, 1 - share) >= _MIN_DAILY_REQUESTS]
        is_ramped = len(telling) > 1 and telling.max() > _RAMP * telling.min()
        weight = np.where(both["is_arm"] | (not is_ramped), 1, (own / theirs.clip(min=1))[day])
        return PastTest(arm, both.assign(weight=weight), bool(is_by_reader), bool(is_ramped))
