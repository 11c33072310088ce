"""Measure a fixed policy."""

import copy
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd

from recgym.agents import Agent
from recgym.envs import RecNewsLiveEnv
from recgym.envs.feed import ActionReader
from recgym.errors import RecgymError
from recgym.experiments.progress import progress_bar
from recgym.experiments.trial import Replication, derive_seed, serve, tabulate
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
        site = protocol.open_site(world)
        for done, seed in enumerate(protocol.seeds):
            update(f"Evaluating {name}", done / len(protocol.seeds))
            outcomes[name, seed] = serve(site, protocol, _adapt(policy, site, batched, seed), seed)
    return tabulate(world, outcomes)


def _adapt(
    policy: Policy, site: RecNewsLiveEnv, batched: bool, seed: int
) -> Callable[[Any, dict[str, Any]], Any]:
    if isinstance(policy, Agent):
        agent = copy.copy(policy)  # the caller's stays attached to its own environment
        agent.rng = np.random.default_rng(derive_seed(seed, 1))
        agent.attach(site)
        return lambda observation, info: agent.act(observation)
    reader_for = cache(partial(ActionReader, site.settings))

    def act(observation: Any, info: dict[str, Any]) -> np.ndarray:
        def take(rows: int | slice) -> Any:
            if isinstance(observation, np.ndarray):
                return observation[rows]
            return {key: values[rows] for key, values in observation.items()}

        actions, waiting = (
            np.zeros(site.action_space.shape or ()),
            int((info["waiting"] >= 0).sum()),
        )
        if not batched:
            for row in range(waiting):
                actions[row] = reader_for().read(policy(take(row))).reshape(actions[row].shape)
        elif waiting:
            chosen = reader_for(waiting).read(policy(take(slice(waiting))))
            actions[:waiting] = chosen.reshape(actions[:waiting].shape)
        return actions

    return act
