"""A world: its articles, its readers and the laws that they follow."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from pydantic import Field

from recgym.config import DAY, Config, Period, is_yaml
from recgym.errors import RecgymError
from recgym.features.articles import TICK
from recgym.features.events import Events, format_time
from recgym.simulators.appeal import AppealNetwork
from recgym.simulators.background import Background, simulate_background
from recgym.simulators.news import Timeline
from recgym.simulators.parameters import TABLES, Parameters
from recgym.simulators.traffic import record_traffic, to_plain_table

if TYPE_CHECKING:
    import pandas as pd

    from recgym.logs import LogLike

MAX_DAYS_AHEAD = 120
MAX_READERS = 2_000_000
_OWN_LOG_READERS, _OWN_LOG_SEED = 1000, 2**62  # a seed that no run is likely to share


class _LogRequest(Config):
    readers: int = Field(ge=1, le=MAX_READERS)
    duration: Period
    seed: int = Field(ge=0)


@dataclass(frozen=True, eq=False, repr=False)
class Simulator:
    """A fitted or synthetic world. It never changes, so environments share one.

    Times are seconds since 1970, local to the site.
    """

    name: str
    parameters: Parameters
    fitted: frozenset[str]
    """The parameters and tables that were learned from a log. All the others are assumed."""
    timeline: Timeline
    population: np.ndarray  # (members,) MEMBER
    topics: list[str]
    """The names of topics 1, 2 and so on."""
    today: float
    """Where the log ends and runs begin."""
    timezone: str = "UTC"
    notes: tuple[str, ...] = ()
    appeal_network: AppealNetwork | None = None
    """None in a synthetic world."""
    events: Events | None = None
    """The log that the world was fitted from."""
    _cache: dict[Any, Any] = field(default_factory=dict, init=False)

    @property
    def start(self) -> float:
        return float(self.timeline.first_tick * TICK)

    @property
    def end(self) -> float:
        return float(self.timeline.end_tick * TICK)

    @property
    def last_moment(self) -> float:
        """How far the timeline can be continued."""
        return self.end + MAX_DAYS_AHEAD * DAY

    def describe(self) -> list[dict[str, Any]]:
        """Every parameter's `name`, `source` (`fitted` or `assumed`), `value` and `meaning`."""
        values = self.parameters.model_dump(mode="json", exclude_none=True)
        meanings = {name: Parameters.model_fields[name].description for name in values}
        return [
            {
                "name": name,
                "source": "fitted" if name in self.fitted else "assumed",
                "value": values.get(name),
                "meaning": meaning,
            }
            for name, meaning in (TABLES | meanings).items()
        ]

    def predict(self, log: LogLike, *, given_click: bool | None = None) -> pd.DataFrame:
        """Each shown article's click probability, from events earlier than its request.

        Args:
            log: Any log of this site, or any part of one. Where it lacks requests of the log that
                the world was fitted from, those count as earlier events too.
            given_click: Give the probability for a request known to have a click. The default is
                true for a world whose log kept only such requests, which calibrates it to that log.

        Returns:
            `request_id`, `item_id` and `probability`, in the order of `log.impressions`.
        """
        from recgym.logs import Log, read_log
        from recgym.simulators.prediction import predict

        if given_click is None:
            given_click = self.parameters.click_share is not None
        has_zone = isinstance(log, Log) or (isinstance(log, str | Path) and is_yaml(log))
        log = read_log(log, timezone=None if has_zone else self.timezone)
        if log.timezone != self.timezone:
            raise RecgymError(
                f"The log's times are in {log.timezone}, but the world's are in {self.timezone}. "
                "Read the log with the world's timezone."
            )
        return predict(self, log, bool(given_click))

    def simulate_log(
        self, *, readers: int = 1000, duration: str = "7d", seed: int = 0
    ) -> pd.DataFrame:
        """A log in the plain schema: the logged policy's traffic from the timeline's start."""
        request = _LogRequest.parse(
            {"readers": readers, "duration": duration, "seed": seed}, "simulate_log"
        )
        events = record_traffic(self, request.readers, self.start + request.duration, request.seed)
        return to_plain_table(events, self.topics)

    def save(self, folder: str | Path) -> None:
        """Write the world to a folder. A fitted world holds its log, readers' ids included."""
        from recgym.simulators.loading import save_simulator

        save_simulator(self, Path(folder).expanduser())

    def log_before(self, time: float) -> Events:
        """What an agent that starts at `time` may be pre-trained on."""
        if self.events is not None:
            return self.events.before(time)
        if ("log", time) not in self._cache:
            self._cache["log", time] = record_traffic(self, _OWN_LOG_READERS, time, _OWN_LOG_SEED)
        return self._cache["log", time]

    def background(self, until: float) -> Background:
        """The background traffic until at least `until`. A longer one starts with a shorter one."""
        if until > self.last_moment:
            raise RecgymError(
                f"A run cannot go more than {MAX_DAYS_AHEAD} days past the end of the world's "
                f"timeline ({format_time(self.end, 'm')})."
            )
        end_tick, known = math.ceil(until / TICK), self._cache.get("background")
        if known is None or known.timeline.end_tick < end_tick:
            timeline = self.timeline.until(end_tick)
            known = simulate_background(self.parameters, self.population, timeline)
            self._cache["background"] = known
        return known

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_cache": {}}

    def __repr__(self) -> str:
        return f"<Simulator {self.name!r}>"
