"""How long an agent serves which site, and under which seeds."""

from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    WithJsonSchema,
    field_validator,
    model_validator,
)

from recgym.config import DAY, HOUR, Config, Duration, Period, format_duration
from recgym.envs import RecNewsLiveEnv
from recgym.envs.live import SiteSettings
from recgym.features.articles import TICK
from recgym.simulators import Simulator
from recgym.simulators.parameters import OneOrMore
from recgym.simulators.rules import Rules
from recgym.simulators.timed_events import TimedEvent

MAX_SEEDS = FIRST_TUNING_SEED = 1000
_MAX_CURVE_POINTS = 28
_CURVE_INTERVALS = (TICK, 3 * TICK, HOUR, 3 * HOUR, 6 * HOUR, 12 * HOUR, DAY, 7 * DAY)


class Protocol(Config):
    env: SiteSettings = Field(SiteSettings(), description="Settings of RecNewsLive-v0.")
    warm_up: Duration = Field(
        1.0 * DAY, description="The logged policy serves the site first, while the agent learns."
    )
    duration: Period = Field(7.0 * DAY, description="Then the agent serves it, and is measured.")
    rules: Rules | None = Field(None, description="Editorial rules, which bind every agent.")
    events: Annotated[tuple[TimedEvent, ...], OneOrMore] = Field(
        (), description="What happens on the site, and how long after the warm-up."
    )
    offline: bool = Field(False, description="Also score each agent on held-out logged slates.")
    warm_up_auc: bool = Field(False, description="Also score each agent on the warm-up's slates.")

    @field_validator("events", mode="before")
    @classmethod
    def _allow_none(cls, events: Any) -> Any:
        return () if events is None else events

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.warm_up % TICK:
            raise ValueError(f"warm_up must be a multiple of {format_duration(TICK)}")
        if self.warm_up_auc and not self.warm_up:
            raise ValueError("warm_up_auc comes from the warm-up, so that cannot be 0")
        for key in ("rules", "events"):
            if getattr(self, key) and getattr(self.env, key):
                raise ValueError(f"'{key}' and 'env.{key}' are both given; keep the first")
        if self.rules:
            self.rules.check_slate(self.env.slate_size)
        for event in self.events:
            if event.at >= self.duration:
                raise ValueError(
                    f"the {event.kind} at {format_duration(event.at)} would never happen in a "
                    f"duration of {format_duration(self.duration)}"
                )
        return self

    @property
    def site_settings(self) -> SiteSettings:
        """With the rules, and with the events on the site's own clock."""
        events = tuple(event.delayed(self.warm_up) for event in self.events) or self.env.events
        return self.env.model_copy(update={"rules": self.rules or self.env.rules, "events": events})

    @property
    def has_rules(self) -> bool:
        return self.site_settings.rules not in (None, Rules())

    def without_rules(self) -> Self:
        env = self.env.model_copy(update={"rules": None})
        return self.model_copy(update={"rules": None, "env": env})

    def online_only(self) -> Self:
        return self.model_copy(update={"offline": False, "warm_up_auc": False})

    def with_threads(self, threads: int | None) -> Self:
        """They change no result."""
        return self.model_copy(update={"env": self.env.model_copy(update={"threads": threads})})

    @property
    def curve_interval(self) -> float:
        fitting = (step for step in _CURVE_INTERVALS if step * _MAX_CURVE_POINTS >= self.duration)
        return next(fitting, _CURVE_INTERVALS[-1])

    def open_site(self, world: Simulator) -> RecNewsLiveEnv:
        duration = format_duration(self.warm_up + self.duration)
        return RecNewsLiveEnv(world, duration=duration, **self.site_settings.model_dump())


def seeds_from(first: int) -> tuple[Any, ...]:
    """Annotations for a tuple of seeds, which may be given as a count from `first`."""

    def expand(seeds: Any) -> Any:
        if isinstance(seeds, list | tuple):
            return seeds
        if not str(seeds).isdecimal() or not 1 <= int(seeds) <= MAX_SEEDS:
            raise ValueError(f"give a count from 1 to {MAX_SEEDS} or a list, not {seeds!r:.60}")
        return tuple(range(first, first + int(seeds)))

    def check(seeds: tuple[int, ...]) -> tuple[int, ...]:
        if not 1 <= len(seeds) <= MAX_SEEDS or min(seeds) < 0:
            raise ValueError(f"list from 1 to {MAX_SEEDS} whole numbers, none of them negative")
        if len(set(seeds)) < len(seeds):
            raise ValueError("a seed is listed twice, which would make the intervals too narrow")
        return seeds

    schema = {"type": ["integer", "array"], "items": {"type": "integer"}}
    return BeforeValidator(expand), AfterValidator(check), WithJsonSchema(schema)


class Replication(Protocol):
    seeds: Annotated[tuple[int, ...], *seeds_from(0)] = Field(
        (0, 1, 2, 3, 4), description="A count from 0, or a list."
    )
