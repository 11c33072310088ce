"""One agent on one copy of the site, under one seed."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, Self

import numpy as np
import pandas as pd
from pydantic import Field, field_validator, model_validator

from recgym.agents import Agent, make_agent
from recgym.agents.base import AgentSettings
from recgym.config import DAY, HOUR, Config, Duration, Period, format_duration
from recgym.envs import RecNewsLiveEnv
from recgym.envs.live import SiteSettings
from recgym.experiments.metrics import Scoreboard
from recgym.experiments.offline import OfflineScore
from recgym.features.articles import TICK
from recgym.simulators import Simulator

MAX_SEEDS = 1000
_MAX_CURVE_POINTS = 28
_CURVE_INTERVALS = (TICK, 3 * TICK, HOUR, 3 * HOUR, 6 * HOUR, 12 * HOUR, DAY, 7 * DAY)
Act = Callable[[Any, dict[str, Any]], Any]
"""From an observation of the live site, and the info that came with it, to an action."""
OnProgress = Callable[[float], object]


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


@dataclass(frozen=True)
class Outcome:
    metrics: dict[str, float]
    ctr_curve: np.ndarray


def run_trial(
    world: Simulator,
    protocol: Protocol,
    settings: AgentSettings,
    seed: int,
    on_progress: OnProgress = lambda share: None,
) -> tuple[Agent, Outcome]:
    """Pre-train a new agent on the log, warm it up, and let it serve the site and learn."""
    site = protocol.open_site(world)
    agent = make_agent(settings, site, seed=derive_seed(seed, 1))
    offline = OfflineScore(agent) if protocol.offline else None

    def act(observation: Any, info: dict[str, Any]) -> Any:
        return agent.act(observation, explore=True)

    if not agent.learns:
        return agent, serve(site, protocol, act, seed, on_progress=on_progress, offline=offline)
    from recgym.threads import one_torch_thread  # baselines run without torch

    with one_torch_thread():
        agent.pretrain(world.log_before(site.start))
        return agent, serve(site, protocol, act, seed, agent.learn, on_progress, offline)


def serve(
    site: RecNewsLiveEnv,
    protocol: Protocol,
    act: Act,
    seed: int,
    learn: Callable[[Any, dict[str, Any]], None] = lambda observation, info: None,
    on_progress: OnProgress = lambda share: None,
    offline: OfflineScore | None = None,
) -> Outcome:
    logged = make_agent("logged", site, seed=derive_seed(seed, 0))
    handover = site.start + protocol.warm_up
    interval = protocol.curve_interval
    points = math.ceil(protocol.duration / interval)
    observation, info = site.reset(seed=seed)
    board = Scoreboard(len(site.activeness()), site.timeline.content, handover, interval, points)
    is_over = False
    while not is_over:
        is_measured = info["time"] >= handover
        action = act(observation, info) if is_measured else logged.act(observation)
        if offline and not is_measured:
            offline.predict(observation)
        following, _, _, is_over, info = site.step(action)
        learn(observation, info)
        if is_measured:
            board.record(info)
        elif offline:
            offline.record(info)
        if info["elapsed"]:
            on_progress((info["time"] - site.start) / (site.end - site.start))
        observation = following
    metrics = board.metrics(site.activeness()) | (offline.metrics() if offline else {})
    return Outcome(metrics, board.ctr_curve())


def tabulate(world: Simulator, outcomes: dict[tuple[str, int], Outcome]) -> pd.DataFrame:
    """The table of results, from outcomes by agent and seed."""
    rows = [
        (world.name, *key, metric, value)
        for key, outcome in outcomes.items()
        for metric, value in outcome.metrics.items()
    ]
    return pd.DataFrame(rows, columns=["world", "agent", "seed", "metric", "value"])


def derive_seed(seed: int, stream: int) -> int:
    return int(np.random.SeedSequence(seed, spawn_key=(stream,)).generate_state(1)[0])
