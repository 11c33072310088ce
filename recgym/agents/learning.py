"""What the agents that learn on the live site share."""

import math
from abc import abstractmethod
from collections.abc import Mapping
from typing import Any

from recgym.agents.base import Agent, Observation
from recgym.agents.memory import ReplayMemory
from recgym.errors import RecgymError
from recgym.features.events import Events


class LearningAgent(Agent):
    """It keeps its weights on a new site, or one that was reset, and forgets all else."""

    learns = True
    _time: float

    def attach(self, env: Any) -> None:
        super().attach(env)
        self._forget_site()

    def pretrain(self, log: Events) -> None:
        if not isinstance(log, Events):
            raise RecgymError(
                "pretrain() takes a world's log: simulator.log_before(simulator.today)."
            )
        if len(log.time):
            self._pretrain(log)

    def learn(self, observation: Observation, info: Mapping[str, Any]) -> None:
        if "requests" not in info:
            raise RecgymError("learn() takes the info of a step of RecNewsLive-v0.")
        if info["time"] < self._time:  # the site was reset
            self._forget_site()
        self._time = info["time"]
        self._remember(observation, info)
        self._update(info)

    @abstractmethod
    def _pretrain(self, log: Events) -> None: ...

    @abstractmethod
    def _remember(self, observation: Observation, info: Mapping[str, Any]) -> None: ...

    @abstractmethod
    def _update(self, info: Mapping[str, Any]) -> None:
        """Whatever is due after this step."""

    def _forget_site(self) -> None:
        self._time = -math.inf


class ReplayAgent(LearningAgent):
    """It keeps the latest `settings.memory` slates."""

    memory: ReplayMemory
    _unreplayed: int  # requests served since the last replay

    def _remember(self, observation: Observation, info: Mapping[str, Any]) -> None:
        served = info["requests"]
        readers, times = info["readers"][:served], info["request_time"][:served]
        self.memory.add(observation, info["slate"], info["slate_clicks"], readers, times)
        self._unreplayed += served

    def _forget_site(self) -> None:
        super()._forget_site()
        self.memory, self._unreplayed = ReplayMemory(self.settings.memory, self.feed.slate_size), 0
