"""Measure a fixed policy."""

import copy
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd

from recgym.agents import Agent
from recgym.envs import RecNewsLiveEnv
from recgym.envs.feed import ActionReader, unbatch
from recgym.envs.live import SiteSettings
from recgym.errors import RecgymError
from recgym.experiments.trial import Act, Replication, derive_seed, serve, tabulate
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
                act = _adapt_agent(policy, site, seed)
            else:
                act = _adapt_function(policy, protocol.env, batched)
            outcomes[name, seed] = serve(site, protocol, act, seed)
    return tabulate(world, outcomes)


def _adapt_agent(agent: Agent, site: RecNewsLiveEnv, seed: int) -> Act:
    agent = copy.copy(agent)  # the caller's stays attached to its own environment
    agent.rng = np.random.default_rng(derive_seed(seed, 1))
    agent.attach(site)
    return lambda observation, info: agent.act(observation)


def _adapt_function(policy: Policy, feed: SiteSettings, batched: bool) -> Act:
    reader_for = cache(partial(ActionReader, feed))
    shape = feed.action_space().shape or ()

    def act(observation: Any, info: dict[str, Any]) -> np.ndarray:
        actions, waiting = np.zeros((feed.rows, *shape)), int((info["waiting"] >= 0).sum())
        if not waiting:
            return actions
        batch = feed.pack(Observations(**{key: observation[key][:waiting] for key in observation}))
        if batched:
            chosen = reader_for(waiting).read(policy(batch))
        else:
            chosen = np.array([reader_for().read(policy(one)).copy() for one in unbatch(batch)])
        actions[:waiting] = chosen.reshape(waiting, *shape)
        return actions

    return act
