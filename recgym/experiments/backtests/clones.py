"""An arm that no agent was named for, as an agent."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from recgym.agents.base import AgentSettings, Observation
from recgym.agents.baselines import LoggedAgent
from recgym.envs.feed import Feed
from recgym.logs import Log
from recgym.simulators import Simulator
from recgym.simulators.fitting.past_arms import ArmClone, clone_arm

_FEWEST_MEMBERS = 100  # of those whom the arm served, to simulate them alone


class CloneAgent(LoggedAgent):
    """It scores as the logged policy does, but with another arm's weights and opinions."""

    def __init__(self, clone: ArmClone) -> None:
        super().__init__(AgentSettings(type="clone", name="clone"), Feed(), 0)
        self.clone = clone

    def attach(self, env: Any) -> None:
        super().attach(env)
        self._weights = self.clone.weights

    def _private_scores(self, batch: Observation) -> np.ndarray:
        scores = np.zeros(batch["mask"].shape)
        members, times = self._env.waiting_requests()
        if rows := len(members):
            offered = batch["candidates"][:rows], batch["topics"][:rows]
            scores[:rows] = self.clone.private_scores(times[0], members, *offered)
        return scores


class Cloned(NamedTuple):
    world: Simulator
    """Where possible with only the members whom the arm served, since it has opinions of them."""
    agent: CloneAgent


def clone_agent(world: Simulator, log: Log) -> Cloned:
    clone = clone_arm(world, log)
    served = np.flatnonzero(clone.served_members)
    if len(served) >= _FEWEST_MEMBERS:
        population = world.population[served]
        entrants = np.flatnonzero(np.isin(served, world.population["entrant"]))
        population["entrant"] = np.resize(
            entrants if len(entrants) else np.arange(len(served)), len(served)
        )
        world = replace(world, population=population)
        clone = replace(clone, targeting=clone.targeting[np.append(served, -1)])
    return Cloned(world, CloneAgent(clone))
