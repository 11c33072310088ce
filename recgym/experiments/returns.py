"""The benchmark: a policy's return in fixed episodes of a built-in world."""

import copy
from typing import Any

import numpy as np
import pandas as pd
from gymnasium.vector import AutoresetMode

from recgym.agents import Agent
from recgym.config import resolve_recipe
from recgym.envs import RecNewsVectorEnv
from recgym.errors import RecgymError, suggest
from recgym.experiments.evaluation import Policy
from recgym.simulators.draws import DYNAMICS_VERSION

HORIZONS = {
    "demo": "7d",
    "breaking-news": "7d",
    "cold-start": "7d",
    "clickbait": "14d",
    "filter-bubble": "14d",
}
SEEDS = range(10**12, 10**12 + 2000)
"""One for each episode, far from any that training would use."""
_ROWS = 64


def benchmark(
    policy: Policy,
    world: str = "demo",
    *,
    action: str = "scores",
    observation: str = "dict",
    episodes: int = len(SEEDS),
) -> pd.DataFrame:
    """Run a policy, without learning, in the benchmark's episodes of `RecNews-v0`.

    Args:
        policy: An agent, or a function from a batch of observations to a batch of actions.
        episodes: Only the first so many, for a quick look. A result to cite needs them all.

    Returns:
        Each episode's `seed`, `return`, `clicks` and `requests`. Its `attrs` hold what to cite with
        them: the `environment`, the `world` and the version of the `dynamics`.
    """
    if not isinstance(world, str) or world not in HORIZONS:
        raise RecgymError(f"The benchmark has no world {world!r:.60}. {suggest(world, HORIZONS)}")
    if not isinstance(episodes, int) or not 1 <= episodes <= len(SEEDS):
        raise RecgymError(f"episodes must be from 1 to {len(SEEDS):,}, not {episodes!r:.60}.")
    if not callable(policy):
        raise RecgymError(f"A policy is an agent or a function, not {policy!r:.60}.")
    envs = RecNewsVectorEnv(
        resolve_recipe("simulator", world),  # and never a saved world in a folder of that name
        num_envs=min(_ROWS, episodes),
        horizon=HORIZONS[world],
        slate_size=10,
        action=action,
        observation=observation,
        autoreset_mode=AutoresetMode.DISABLED,
    )
    if isinstance(policy, Agent):
        policy = copy.copy(policy)  # the caller's stays attached to its own environment
        policy.rng = np.random.default_rng(0)
        policy.attach(envs)
    totals = _play(policy, envs, episodes)
    counts = {"clicks": totals[:, 1].astype(int), "requests": totals[:, 2].astype(int)}
    table = pd.DataFrame({"seed": SEEDS[:episodes], "return": totals[:, 0], **counts})
    table.attrs = {"environment": "RecNews-v0", "world": world, "dynamics": DYNAMICS_VERSION}
    return table


def _play(policy: Policy, envs: RecNewsVectorEnv, episodes: int) -> np.ndarray:
    """(episodes, 3) rewards, clicks and steps. A row whose episode ends takes the next one."""
    playing, totals = np.arange(envs.num_envs), np.zeros((episodes, 3))
    seen: Any = envs.reset(seed=SEEDS[0])[0]
    while (counts := playing < episodes).any():
        seen, reward, terminated, truncated, info = envs.step(policy(seen))
        totals[playing[counts]] += np.column_stack([reward, info["clicks"], counts])[counts]
        if (ended := terminated | truncated).any():
            playing[ended] = playing.max() + 1 + np.arange(ended.sum())
            seen, _ = envs.reset(seed=(SEEDS[0] + playing).tolist(), options={"reset_mask": ended})
    return totals
