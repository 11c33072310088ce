"""How long an agent serves which site, and under which seeds."""

from typing import Annotated, Any, Self

from pydantic import Field, field_validator, model_validator

from recgym.config import DAY, HOUR, Config, Duration, Period, format_duration
from recgym.envs import RecNewsLiveEnv
from recgym.envs.live import SiteSettings
from recgym.features.articles import TICK
from recgym.simulators import Simulator

MAX_SEEDS = 1000
_MAX_CURVE_POINTS = 28
_CURVE_INTERVALS = (TICK, 3 * TICK, HOUR, 3 * HOUR, 6 * HOUR, 12 * HOUR, DAY, 7 * DAY)


class Protocol(Config):
    env: SiteSettings = SiteSettings()
    warm_up: Duration = 1.0 * DAY
    """For this long the logged policy serves the site, while the agent watches and learns."""
    duration: Period = 7.0 * DAY
    """For this long after it the agent serves the site, and is measured."""
    offline: bool = False
    """Also score the agent on the warm-up's slates, as a team would on its log."""

    @model_validator(mode="after")
    def _check_whole_ticks(self) -> Self:
        if self.warm_up % TICK:
            raise ValueError(f"warm_up must be a multiple of {format_duration(TICK)}")
        if self.offline and not self.warm_up:
            raise ValueError("offline scores come from the warm-up, so it cannot be 0")
        return self

    @property
    def curve_interval(self) -> float:
        fitting = (step for step in _CURVE_INTERVALS if step * _MAX_CURVE_POINTS >= self.duration)
        return next(fitting, _CURVE_INTERVALS[-1])

    def open_site(self, world: Simulator) -> RecNewsLiveEnv:
        duration = format_duration(self.warm_up + self.duration)
        return RecNewsLiveEnv(world, duration=duration, **self.env.model_dump())


class Replication(Protocol):
    seeds: tuple[Annotated[int, Field(ge=0)], ...] = Field((0, 1, 2, 3, 4), min_length=1)

    @field_validator("seeds", mode="before")
    @classmethod
    def _count_from_zero(cls, seeds: Any) -> Any:
        if not isinstance(seeds, list | tuple):
            if not str(seeds).isdecimal() or not 1 <= int(seeds) <= MAX_SEEDS:
                raise ValueError(f"give a count from 1 to {MAX_SEEDS} or a list, not {seeds!r:.60}")
            return tuple(range(int(seeds)))
        return seeds

    @field_validator("seeds")
    @classmethod
    def _check_distinct(cls, seeds: tuple[int, ...]) -> tuple[int, ...]:
        if len(set(seeds)) < len(seeds):
            raise ValueError("a seed is listed twice, which would make the intervals too narrow")
        return seeds
