"""What the agents that learn on the live site share."""

import math
from abc import abstractmethod
from typing import Any

from pydantic import Field

from recgym.agents.base import Agent, AgentSettings, Info, Observation
from recgym.agents.memory import ReplayMemory
from recgym.agents.schedule import Interval, Schedule, every
from recgym.errors import RecgymError
from recgym.features.events import Events


class LearningAgent(Agent):
    """It keeps its weights on a new site, or one that was reset, and forgets all else.

    Its settings' `minor_update` and `major_update`, if it has them, time the methods so named.
    """

    learns = True
    _time: float
    _served: int

    def attach(self, env: Any) -> None:
        super().attach(env)
        self._forget_site()

    def pretrain(self, log: Events) -> None:
        if not isinstance(log, Events):
            raise RecgymError(
                "pretrain() takes a world's log: simulator.log_before(simulator.today)."
            )
        self._meet_log(log)
        if len(log.time):
            self._pretrain(log)

    def learn(self, observation: Observation, info: Info) -> None:
        if "requests" not in info:
            raise RecgymError("learn() takes the info of a step of RecNewsLive-v0.")
        if info["slate"].shape[1] != self.feed.slate_size:
            raise RecgymError(
                f"The agent learns from slates of {self.feed.slate_size}, but the site's have "
                f"{info['slate'].shape[1]}. Call agent.attach(env) first."
            )
        if info["time"] < self._time:  # the site was reset
            self._forget_site()
        self._time, self._served = info["time"], self._served + info["requests"]
        observation, info = self._meet_step(observation, info)
        self._remember(observation, info)
        self._update(info)

    def minor_update(self) -> None:
        raise NotImplementedError

    def major_update(self) -> None:
        raise NotImplementedError

    @abstractmethod
    def _pretrain(self, log: Events) -> None: ...

    @abstractmethod
    def _remember(self, observation: Observation, info: Info) -> None: ...

    def _update(self, info: Info) -> None:
        """Whatever is due after this step."""
        if self._minor.is_due(self._time, self._served):
            self.minor_update()
        if self._major.is_due(self._time, self._served):
            self.major_update()

    def _count(self, name: str, number: int = 1) -> None:
        self.totals[name] = self.totals.get(name, 0) + number

    def _forget_site(self) -> None:
        self._time, self._served = -math.inf, 0
        self._minor = Schedule(getattr(self.settings, "minor_update", None))
        self._major = Schedule(getattr(self.settings, "major_update", None))


class ReplaySettings(AgentSettings):
    major_update: Interval = every("1h")
    memory: int = Field(200_000, ge=1, le=10_000_000)


class ReplayAgent(LearningAgent):
    """It keeps the latest `settings.memory` slates."""

    memory: ReplayMemory
    _unreplayed: int  # requests remembered since the last major update

    def major_update(self) -> None:
        if self._unreplayed:
            self._learn_from(self.memory, self._unreplayed)
            self._count("major_updates")
        self._unreplayed = 0

    @abstractmethod
    def _learn_from(self, memory: ReplayMemory, requests: int) -> None:
        """`requests` of the memory's are new."""

    def _remember(self, observation: Observation, info: Info) -> None:
        self._unreplayed += self.memory.add_step(observation, info)

    def _memory_of(self, log: Events) -> ReplayMemory:
        return ReplayMemory.of_log(log, self.settings.memory, self.feed.slate_size, self.rng)

    def _forget_site(self) -> None:
        super()._forget_site()
        self.memory, self._unreplayed = ReplayMemory(self.settings.memory, self.feed.slate_size), 0
