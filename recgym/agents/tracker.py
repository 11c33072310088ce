"""A real site's readers and article counters, kept up to date event by event."""

import numpy as np

from recgym.compiled import kernel
from recgym.errors import RecgymError
from recgym.features.articles import (
    TALLY,
    TICK,
    TICKS_PER_DAY,
    Counters,
    new_counters,
    observe_article,
    slide_to,
)
from recgym.features.columns import Observations, allocate
from recgym.features.events import Events, format_time
from recgym.features.readers import (
    PROFILE,
    observe_pair,
    observe_reader,
    record_request,
    visit_number,
)
from recgym.simulators.news import story_keys

NOBODY = 0
"""The reader with a blank profile, to which nothing is added."""
_CLOCK_SLACK = 3900  # seconds; local time goes back an hour each autumn


def grown(values: np.ndarray, length: int) -> np.ndarray:
    """With at least `length` rows. The new ones are zeros."""
    if length <= len(values):
        return values
    longer = np.zeros((2 * length, *values.shape[1:]), values.dtype)
    longer[: len(values)] = values
    return longer


class Tracker:
    """It runs the kernels that the simulator and log replay run, so the features are the same."""

    def __init__(self) -> None:
        self._profiles = np.zeros(1024, PROFILE)
        self._tally, self._entries = np.zeros(2**14, TALLY), 0
        self._counters = new_counters(1, self._tally)
        self._tick: int | None = None  # where the counters' windows end
        self._is_in_order = True  # the tally is, and the counters have missed none of it
        self._latest_tick = self._forgotten_before = -(2**31)

    def last_times(self, readers: np.ndarray) -> np.ndarray:
        """Of each reader's latest request, or minus infinity."""
        self._profiles = grown(self._profiles, readers.max(initial=0) + 1)
        has_come = self._profiles["visits"][readers] > 0
        return np.where(has_come, self._profiles["last_time"][readers], -np.inf)

    def record(self, events: Events) -> None:
        """Events of a tick that has passed count for the articles from the next tick on."""
        self._profiles = grown(self._profiles, events.reader.max() + 1)
        topics = events.topics_at(events.article, np.repeat(events.time, events.sizes))
        shown = events.offsets, events.article, topics, events.clicked, events.read_time
        _record_all(events.time, events.reader, *shown, self._profiles)
        added = events.tally
        first, last = int(added["tick"][0]), int(added["tick"][-1])
        self._is_in_order &= first >= max(self._latest_tick, self._tick or first)
        self._latest_tick = max(self._latest_tick, last)
        if self._entries + len(added) > len(self._tally):
            self._compact(len(added))
        self._tally[self._entries : self._entries + len(added)] = added
        self._entries += len(added)

    def recount(self) -> None:
        """Let late events count at once."""
        if not self._is_in_order:
            self._tick = None

    def observe(
        self, reader: int, time: float, articles: np.ndarray, topics: np.ndarray, born: np.ndarray
    ) -> Observations:
        """A batch of one request. `born` has a place for every article."""
        tick, profile = int(time // TICK), self._profiles[reader]
        is_too_early = profile["visits"] and time < profile["last_time"] - _CLOCK_SLACK
        if is_too_early or tick - TICKS_PER_DAY < self._forgotten_before:
            raise RecgymError(
                f"A request at {format_time(time)} is earlier than events that have been recorded, "
                "which its features would give away. Go through past requests in time order."
            )
        self._move_to(tick, len(born))
        out = allocate(1, len(articles))
        out.candidates[0], out.topics[0], out.mask[0] = articles, topics, 1
        _observe(self._profiles, reader, time, self._counters, born, tick, out)
        return out

    def _move_to(self, tick: int, articles: int) -> None:
        counters, tally = self._counters, self._tally[: self._entries]
        self._counters = counters._replace(counts=grown(counters.counts, articles))
        if tick == self._tick:
            return
        if self._tick is None or tick < self._tick or not self._is_in_order:
            tally[:] = tally[np.argsort(tally["tick"], kind="stable")]
            self._counters, self._is_in_order = new_counters(articles, tally), True
        slide_to(self._counters, tally, tick)
        self._tick = tick

    def _compact(self, room: int) -> None:
        """Merge each article's entries of one tick, and drop those that no window will hold."""
        now = min(self._latest_tick, self._tick or self._latest_tick)
        tally = self._tally[: self._entries]
        is_old = tally["tick"] < now - 2 * TICKS_PER_DAY
        if is_old.any():
            self._forgotten_before = max(self._forgotten_before, tally["tick"][is_old].max() + 1)
        tally = tally[~is_old]
        keys = story_keys(tally["tick"], tally["article"])
        _, first, entry = np.unique(keys, return_index=True, return_inverse=True)
        merged = tally[first]
        for kind, counts in enumerate(tally["counts"].T):
            merged["counts"][:, kind] = np.bincount(entry, counts)
        self._tally = grown(merged, max(len(merged) + room, len(self._tally) // 2))
        self._entries, self._tick = len(merged), None


@kernel
def _record_all(
    times: np.ndarray,
    readers: np.ndarray,
    offsets: np.ndarray,
    articles: np.ndarray,
    topics: np.ndarray,
    clicked: np.ndarray,
    read_time: np.ndarray,
    profiles: np.ndarray,
) -> None:
    for request, reader in enumerate(readers):
        if reader != NOBODY:
            shown, profile = slice(offsets[request], offsets[request + 1]), profiles[reader]
            time = max(times[request], profile.last_time)
            record_request(
                profile, time, articles[shown], topics[shown], clicked[shown], read_time[shown]
            )


@kernel
def _observe(
    profiles: np.ndarray,
    reader: int,
    time: float,
    counters: Counters,
    born: np.ndarray,
    tick: int,
    out: Observations,
) -> None:
    profile = profiles[reader]
    time = max(time, profile.last_time)
    observe_reader(profile, time, out, 0)
    visit = visit_number(profile, time)
    for place, article in enumerate(out.candidates[0]):
        observe_pair(profile, visit, article, out.topics[0, place], out.pair[0, place])
        observe_article(counters.counts, article, born[article], tick, out.article[0, place])
