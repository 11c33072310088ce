"""Measure a fixed policy."""

import copy
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd

from recgym.agents import Agent
from recgym.agents.base import AgentSettings, Info, Observation
from recgym.envs import RecNewsLiveEnv
from recgym.envs.feed import ActionReader, unbatch
from recgym.envs.live import SiteSettings
from recgym.errors import RecgymError
from recgym.experiments.protocol import Replication
from recgym.experiments.trial import Trial, derive_seed, tabulate
from recgym.features.columns import Observations
from recgym.progress import progress_bar
from recgym.simulators import SimulatorLike, load_simulator

Policy = Callable[[Any], Any]


def evaluate(
    policy: Policy,
    simulator: SimulatorLike = None,
    *,
    batched: bool = False,
    duration: str = "3d",
    warm_up: str = "1d",
    seeds: int | list[int] = 5,
    progress: bool = True,
    **env: Any,
) -> pd.DataFrame:
    """Let a policy serve the live site, without learning.

    Args:
        policy: An agent, or any function from an observation of `RecNews-v0` to an action.
        batched: The function takes a batch of observations and returns a batch of actions, which
            is much faster. Agents always do.
        env: Settings of `RecNewsLive-v0`, such as `readers`, `action` and `observation`.

    Returns:
        One row per `world`, `agent`, `seed` and `metric`, with its `value`, as from `recgym.run`.
    """
    if not callable(policy):
        raise RecgymError(
            f"A policy is an agent or a function from observations to actions, not {policy!r:.60}. "
            "For a recipe, pass recgym.train(name) or use recgym.run."
        )
    settings = {"env": env, "duration": duration, "warm_up": warm_up, "seeds": seeds}
    protocol = Replication.parse(settings, "evaluate")
    name = (
        policy.settings.name if isinstance(policy, Agent) else getattr(policy, "__name__", "policy")
    )
    world, outcomes = load_simulator(simulator), {}
    with progress_bar(progress) as update:
        # The warm-up's logged policy reads the Dict form, whichever the policy is given.
        as_dict = protocol.env.model_copy(update={"observation": "dict"})
        site = protocol.model_copy(update={"env": as_dict}).open_site(world)
        for done, seed in enumerate(protocol.seeds):
            update(f"Evaluating {name}", done / len(protocol.seeds))
            if isinstance(policy, Agent):
                agent = attach_copy(policy, site, seed)
            else:
                agent = _Function(policy, protocol.env, batched)
            trial = Trial(site, protocol, [agent], seed, learning=False)
            outcomes[world.name, name, seed] = trial.run().outcome()
    return tabulate(outcomes)


def attach_copy(agent: Agent, site: RecNewsLiveEnv, seed: int) -> Agent:
    agent = copy.copy(agent)  # the caller's stays attached to its own environment
    agent.rng = np.random.default_rng(derive_seed(seed, 1))
    agent.leave_site()
    agent.attach(site)
    return agent


class _Function(Agent):
    def __init__(self, policy: Policy, feed: SiteSettings, batched: bool) -> None:
        super().__init__(AgentSettings(type="function", name="policy"), feed, 0)
        self._policy, self._is_batched = policy, batched
        self._reader_for = cache(partial(ActionReader, feed))
        self._shape = feed.action_space().shape or ()

    def act(
        self, observation: Observation, explore: bool = False, info: Info | None = None
    ) -> np.ndarray:
        actions = np.zeros((len(observation["mask"]), *self._shape))
        if not (waiting := int(observation["mask"].any(axis=1).sum())):
            return actions
        rows = {key: observation[key][:waiting] for key in observation}
        batch = self.feed.pack(Observations(**rows))
        if self._is_batched:
            chosen = self._reader_for(waiting).read(self._policy(batch))
        else:
            read = self._reader_for().read
            chosen = np.array([read(self._policy(one)).copy() for one in unbatch(batch)])
        actions[:waiting] = chosen.reshape(waiting, *self._shape)
        return actions

    def _score(self, batch: Observation) -> np.ndarray:
        raise RecgymError("A function gives actions, and no scores.")
