"""One site under one seed, served by one agent or split between several."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pandas as pd

from recgym.agents import Agent, make_agent
from recgym.agents.base import AgentSettings
from recgym.envs import RecNewsLiveEnv
from recgym.experiments.diary import Diary
from recgym.experiments.offline import OfflineScore
from recgym.experiments.protocol import Protocol
from recgym.experiments.scoreboard import Scoreboard
from recgym.experiments.showings import Showings
from recgym.simulators import Simulator

Watcher = Callable[[Any, Any, dict[str, Any]], object]
"""Called with each step's observation, action and info, before any agent learns from them."""
OnProgress = Callable[[float], object]

_LOGGED, _AGENTS, _SPLIT = 0, 1, 2**20  # random streams
_JUDGED_EVERY, _JUDGED_READERS = 4, 2500


@dataclass(frozen=True)
class Outcome:
    """Plain data, which passes through JSON unchanged."""

    metrics: dict[str, float]
    spreads: dict[str, float]
    """A metric's standard deviation between readers, as a share of its value."""
    curves: dict[str, list[float]]
    diagnostics: dict[str, list[float]]
    feeds: list[dict[str, Any]]
    notes: list[str] = field(default_factory=list)
    """What a user should know about its export."""
    showings: dict[str, float] = field(default_factory=dict)
    """What the agent's showings were like, from `Showings.means`."""
    sampling: dict[str, list[float]] = field(default_factory=dict)
    """For an offline metric: what each group of the log's readers adds to its error."""


class Arm:
    """An agent, and what is kept about the readers whom it serves."""

    def __init__(
        self, agent: Agent, site: RecNewsLiveEnv, protocol: Protocol, is_own: np.ndarray
    ) -> None:
        start, interval = site.start + protocol.warm_up, protocol.curve_interval
        regulars = protocol.env.readers
        rates = site.return_rates()[:regulars]
        segments = np.zeros(len(is_own), np.int8)
        segments[:regulars] = 1 + (rates.argsort(kind="stable").argsort() >= regulars // 2)
        self.agent, self.is_own = agent, is_own
        self.board = Scoreboard(
            site.timeline, np.where(is_own, segments, -1), start, site.end, interval
        )
        self.diary = Diary(int((rates * is_own[:regulars]).argmax()), start, site.end, interval)
        self.showings = Showings(site.logged_showings())
        self.offline = OfflineScore(agent) if protocol.warm_up_auc else None


class Trial:
    """Call `step` until `is_over`, inside `one_thread`; or call `run`.

    Several agents make an A/B test: each serves a random share of the readers, and after the
    warm-up learns from those alone.
    """

    def __init__(
        self,
        site: RecNewsLiveEnv,
        protocol: Protocol,
        agents: Sequence[Agent],
        seed: int,
        watchers: Sequence[Watcher] = (),
        learning: bool = True,
    ) -> None:
        self.site, self.protocol, self.watchers = site, protocol, list(watchers)
        self.learning, self.handover = learning, site.start + protocol.warm_up
        self.logged = make_agent("logged", site, seed=derive_seed(seed, _LOGGED))
        self.observation, self.info = site.reset(seed=seed)
        self.reward, self.is_over, self.is_measured = 0.0, False, False
        """Of the latest step. It is measured if the agents served it, and not the logged policy."""
        self._dealer = np.random.default_rng(derive_seed(seed, _SPLIT))
        readers = self._deal_readers(len(site.activeness()), len(agents))
        self.arms = [Arm(agent, site, protocol, readers[lot]) for lot, agent in enumerate(agents)]
        self._laws, self._tick_time, self._ticks = site.draw.laws, -1.0, -1

    @classmethod
    def begin(
        cls,
        world: Simulator,
        protocol: Protocol,
        recipes: Sequence[AgentSettings],
        seed: int,
        watchers: Sequence[Watcher] = (),
        pretrain: bool = True,
    ) -> Self:
        """With new agents, pre-trained on the log unless a checkpoint is about to be restored."""
        site = protocol.open_site(world)
        agents = [
            make_agent(recipe, site, seed=derive_seed(seed, _AGENTS + lot))
            for lot, recipe in enumerate(recipes)
        ]
        trial = cls(site, protocol, agents, seed, watchers)
        with trial.one_thread():
            for agent in agents:
                if agent.learns and pretrain:
                    agent.pretrain(world.log_before(site.start))
        return trial

    @property
    def agent(self) -> Agent:
        return self.arms[0].agent

    @property
    def progress(self) -> float:
        return (self.info["time"] - self.site.start) / (self.site.end - self.site.start)

    def one_thread(self) -> AbstractContextManager[None]:
        if not any(arm.agent.learns for arm in self.arms):
            return nullcontext()
        from recgym.threads import one_torch_thread  # baselines run without torch

        return one_torch_thread()

    def run(self, on_progress: OnProgress = lambda share: None) -> Self:
        with self.one_thread():
            while not self.is_over:
                self.step()
                if self.info["elapsed"]:
                    on_progress(self.progress)
        return self

    def step(self) -> None:
        observation, time = self.observation, self.info["time"]
        self.is_measured = time >= self.handover
        if self.is_measured:
            self._serve(observation, time)
            return
        action = self.logged.act(observation)
        for arm in self.arms:
            if arm.offline:
                arm.offline.predict(observation, self.info)
        info = self._advance(action)
        for arm in self.arms:
            self._learn(arm.agent, observation, info)
            if arm.offline:
                arm.offline.record(info)

    def outcome(self, lot: int = 0) -> Outcome:
        arm = self.arms[lot]
        arm.diary.note_agent(arm.agent, np.inf)
        metrics, spreads = arm.board.metrics(self.site.activeness())
        return Outcome(
            metrics | (arm.offline.metrics() if arm.offline else {}),
            spreads,
            arm.board.curves(),
            arm.diary.diagnostics,
            arm.diary.describe_feeds(self.site.simulator, self.site.timeline),
            showings=arm.showings.means(),
        )

    def _deal_readers(self, readers: int, arms: int) -> np.ndarray:
        """(arms, readers) whom each may serve."""
        return self._dealer.permutation(readers) % arms == np.arange(arms)[:, None]

    def _deal_requests(self, waiting: np.ndarray) -> list[np.ndarray]:
        """Each arm's rows of a batch."""
        return [np.flatnonzero(arm.is_own[waiting] & (waiting >= 0)) for arm in self.arms]

    def _serve(self, observation: Any, time: float) -> None:
        if time != self._tick_time:
            self._tick_time, self._ticks = time, self._ticks + 1
        # Regret costs about as much as serving, so it is measured in only some of the ticks.
        stride = max(_JUDGED_EVERY, self.protocol.env.readers // _JUDGED_READERS)
        utilities = None if self._ticks % stride else self.site.true_utilities()
        for arm in self.arms:
            arm.diary.note_agent(arm.agent, time)
        if len(self.arms) == 1:
            info = self._advance(self.agent.act(observation, self.learning, self.info))
            self._record(self.arms[0], observation, info, utilities)
            return
        waiting, action = self.info["waiting"], np.zeros(self.site.action_space.shape or ())
        shares = self._deal_requests(waiting)
        views = [{key: _lift(observation[key], rows) for key in observation} for rows in shares]
        for arm, rows, view in zip(self.arms, shares, views, strict=True):
            # An agent that does not learn may read the site's state, which is by the site's rows.
            if arm.agent.learns:
                own_info = self.info | {"waiting": _lift(waiting, rows, -1)}
                action[rows] = arm.agent.act(view, self.learning, own_info)[: len(rows)]
            elif len(rows):
                action[rows] = arm.agent.act(observation, self.learning, self.info)[rows]
        info = self._advance(action)
        for arm, rows, view in zip(self.arms, shares, views, strict=True):
            own = None if utilities is None else utilities[rows]
            self._record(arm, view, _share_of(info, rows, view["mask"], arm.is_own), own)

    def _advance(self, action: Any) -> dict[str, Any]:
        observation = self.observation
        self.observation, self.reward, _, self.is_over, self.info = self.site.step(action)
        for watcher in self.watchers:
            watcher(observation, action, self.info)
        return self.info

    def _record(
        self, arm: Arm, observation: Any, info: dict[str, Any], utilities: np.ndarray | None
    ) -> None:
        self._learn(arm.agent, observation, info)
        arm.board.record(info, observation["mask"])
        arm.showings.record(observation, info)
        arm.diary.note_feed(info)
        if utilities is not None:
            arm.board.record_regret(info, utilities, self._laws)

    def _learn(self, agent: Agent, observation: Any, info: dict[str, Any]) -> None:
        if self.learning and agent.learns:
            agent.learn(observation, info)


def _lift(values: np.ndarray, rows: np.ndarray, filler: int = 0) -> np.ndarray:
    """These rows first, and padding after them."""
    lifted = np.full_like(values, filler)
    lifted[: len(rows)] = values[rows]
    return lifted


def _share_of(
    info: Mapping[str, Any], rows: np.ndarray, mask: np.ndarray, is_own: np.ndarray
) -> dict[str, Any]:
    """A step's info, as if the site had only one arm's readers."""
    own = dict(info)
    for key, values in info.items():
        if isinstance(values, np.ndarray):
            own[key] = _lift(values, rows, -(key in ("readers", "slate")))
    waiting = info["waiting"]
    return own | {
        "requests": len(rows),
        "clicks": int(own["slate_clicks"].sum()),
        "positions": int(np.minimum(mask.sum(axis=1), own["slate"].shape[1]).sum()),
        "waiting": _lift(waiting, np.flatnonzero(is_own[waiting] & (waiting >= 0)), -1),
    }


def tabulate(outcomes: Mapping[tuple[str, str, int], Outcome]) -> pd.DataFrame:
    """The table of results, from outcomes by world, agent and seed."""
    rows = [
        (*key, metric, value)
        for key, outcome in outcomes.items()
        for metric, value in outcome.metrics.items()
    ]
    return pd.DataFrame(rows, columns=["world", "agent", "seed", "metric", "value"])


def derive_seed(seed: int, stream: int) -> int:
    return int(np.random.SeedSequence(seed, spawn_key=(stream,)).generate_state(1)[0])
