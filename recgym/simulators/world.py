"""A world: its articles, its readers and the laws that they follow."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from pydantic import Field

from recgym.config import DAY, Config, Period, is_yaml
from recgym.errors import RecgymError, check_seed, suggest
from recgym.features.articles import TICK
from recgym.features.events import Events, format_time
from recgym.simulators.appeal import AppealNetwork
from recgym.simulators.draws import FIXED_SEED, Draw
from recgym.simulators.news import Timeline
from recgym.simulators.newsroom import Newsroom
from recgym.simulators.parameters import TABLES, Parameters
from recgym.simulators.posterior import Posterior
from recgym.simulators.site import MAX_READERS
from recgym.simulators.traffic import record_traffic, to_plain_table
from recgym.simulators.traits import TraitModel
from recgym.simulators.verdict import state_verdict

if TYPE_CHECKING:
    import pandas as pd

    from recgym.logs import Log, LogLike

MAX_DAYS_AHEAD = 120
_OWN_LOG_READERS = 1000


class _LogRequest(Config):
    readers: int = Field(ge=1, le=MAX_READERS)
    duration: Period
    seed: int = Field(ge=0)


@dataclass(frozen=True, eq=False, repr=False)
class Simulator:
    """A fitted or synthetic world. It never changes, so environments share one.

    It holds what is known of a site, and `draw` gives one site that this allows.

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
    trait_model: TraitModel | None = None
    """Both None in a synthetic world."""
    events: Events | None = None
    """The log that the world was fitted from, unless it was saved without."""
    habits_from_reads: bool = False
    """Whether visits were fitted on reading histories, which are denser than the log's clicks."""
    posterior: Posterior = field(default_factory=Posterior)
    """What the log left uncertain, beyond the errors in the timeline and the population."""
    newsroom: Newsroom | None = None
    """How a synthetic world writes each seed's articles."""
    findings: list[str] = field(default_factory=list)
    """What the latest validation found, in plain sentences."""
    errors: dict[str, float] = field(default_factory=dict)
    """The relative errors that it measured, by figure."""
    checks: dict[str, str] = field(default_factory=dict)
    """How it marked each figure: `passed`, `failed` or `not measured`."""
    backtests: list[dict[str, Any]] = field(default_factory=list, compare=False)
    """For each arm of a past A/B test: its `arm`, `baseline` and `metric`; the relative lift that
    was `predicted`, from `low` to `high`; that `measured`, from `measured_low` to `measured_high`;
    and the test's `start` and `end`."""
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

    @property
    def is_click_only(self) -> bool:
        return self.parameters.exposure_exponent is not None

    @property
    def laws(self) -> np.ndarray:
        laws = self.parameters.to_laws()
        laws["today"] = self.today
        return laws

    @property
    def about_readers(self) -> str:
        """What the world holds about real readers."""
        if self.appeal_network is None:
            return "It is synthetic, and holds nothing about real readers."
        if self.events is None:
            return (
                "It holds no reader ids and no histories: only habits and a taste in topics, drawn "
                f"at random around each of {len(self.population):,} real readers' own."
            )
        return (
            f"It holds its log: the ids, times and clicks of {len(self.events.user_ids):,} "
            "readers. Protect it as you would the log, or save an anonymous copy."
        )

    @property
    def verdict(self) -> list[str]:
        """Which questions this world can answer and which it cannot, in plain sentences."""
        return state_verdict(self)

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
                true for a world whose log kept only such requests, which calibrates it to that log,
                and false for a click-only one.

        Returns:
            `request_id`, `item_id` and `probability`, in the order of `log.impressions`.
        """
        from recgym.simulators.prediction import predict

        if given_click is None:
            given_click = self.parameters.click_share is not None and not self.is_click_only
        log = self.read_log(log)
        probability = predict(self, log, bool(given_click))
        return log.impressions[["request_id", "item_id"]].assign(probability=probability)

    def draw(self, seed: int | None = None) -> Draw:
        """The site of this seed: its news, its articles' true appeal, its tastes and parameters.

        `RecNewsLive-v0` runs it under the same seed. With no seed it is the fixed one of episodes.
        """
        seed = None if seed is None else check_seed(seed)
        place = "fixed draw" if seed is None else "latest draw"
        known = self._cache.get(place)
        if known is None or known.seed != seed:
            known = self._cache[place] = Draw(self, seed)
        return known

    def check_reach(self, time: float) -> None:
        if time > self.last_moment:
            raise RecgymError(
                f"A run cannot go more than {MAX_DAYS_AHEAD} days past the end of the world's "
                f"timeline ({format_time(self.end, 'm')})."
            )

    def read_log(self, log: LogLike) -> Log:
        """A log of this site, in the world's time zone."""
        return read_local_log(log, self.timezone)

    def simulate_log(
        self, *, readers: int = 1000, duration: str = "7d", seed: int = 0
    ) -> pd.DataFrame:
        """A log in the plain schema: the logged policy's traffic from the timeline's start.

        A fitted world's comes from the seed's draw. A synthetic one's always has its own news.
        """
        request = _LogRequest.parse(
            {"readers": readers, "duration": duration, "seed": seed}, "simulate_log"
        )
        period = self.start, self.start + request.duration
        return to_plain_table(
            record_traffic(self, request.readers, *period, request.seed), self.topics
        )

    def save(self, folder: str | Path, *, anonymous: bool = False) -> None:
        """Write the world to a folder.

        A fitted world holds its log, readers' ids included. An `anonymous` copy holds neither.
        """
        from recgym.simulators.saving import anonymise, save_simulator

        save_simulator(anonymise(self) if anonymous else self, Path(folder).expanduser())

    def log_before(self, time: float) -> Events:
        """What an agent that starts at `time` may be pre-trained on.

        That is the fitted log where the world has one with slates, and simulated traffic otherwise.
        """
        if self.events is not None and not self.is_click_only:
            return self.events.before(time)
        if ("log", time) not in self._cache:
            readers = max(_OWN_LOG_READERS, self.parameters.background_readers)
            traffic = record_traffic(self, readers, self.start, time, FIXED_SEED)
            self._cache["log", time] = traffic.events
        return self._cache["log", time]

    def find_topic(self, name: str) -> int:
        if name not in self.topics:
            advice = suggest(name, self.topics) if self.topics else "It has no topics at all."
            raise RecgymError(f"the world has no topic '{name}'. {advice}")
        return 1 + self.topics.index(name)

    def name_article(self, article: int) -> str:
        """The log's id for an article index. A synthetic world's ids are its indices."""
        if self.events is not None and article < len(self.events.item_ids):
            return self.events.item_ids[article]
        return f"new-{article}" if self.appeal_network else str(article)

    def find_articles(self, ids: Sequence[str], articles: int) -> list[int]:
        """The indices of these ids, among a timeline's so many `articles`."""
        indices = {self.name_article(index): index for index in range(1, articles if ids else 0)}
        for name in ids:
            if name not in indices:
                is_anonymous = self.appeal_network and self.events is None
                cause = ": it was saved without its log's ids" if is_anonymous else ""
                raise RecgymError(f"the world has no article '{name}'{cause}.")
        return [indices[name] for name in ids]

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_cache": {}}

    def __repr__(self) -> str:
        return f"<Simulator {self.name!r}>"


def read_local_log(log: LogLike, timezone: str) -> Log:
    """A log of a site that is in `timezone`."""
    from recgym.logs import Log, read_log

    has_zone = isinstance(log, Log) or (isinstance(log, str | Path) and is_yaml(log))
    log = read_log(log, timezone=None if has_zone else timezone)
    if log.timezone != timezone:
        raise RecgymError(
            f"The log's times are in {log.timezone}, but the world's are in {timezone}. "
            "Read the log with the world's timezone."
        )
    return log
