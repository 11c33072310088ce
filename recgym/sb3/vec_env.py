"""`RecNews-v0` in Stable-Baselines3's own vector interface."""

import time
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import VecEnv
from stable_baselines3.common.vec_env.base_vec_env import VecEnvIndices

from recgym.envs import RecNewsVectorEnv
from recgym.envs.feed import Feed
from recgym.errors import RecgymError, check_seed

_SLATE_KEYS = ("slate", "slate_clicks", "slate_read_time")


class ScoreSpace(spaces.Box):
    """The `Box` of scores, which also tells a policy how many of the best are shown."""

    def __init__(self, num_candidates: int, slate_size: int) -> None:
        super().__init__(-1, 1, (num_candidates,), np.float32)
        self.slate_size = slate_size


def action_space_of(feed: Feed) -> spaces.Space:
    is_scores = feed.action == "scores"
    return ScoreSpace(feed.num_candidates, feed.slate_size) if is_scores else feed.action_space()


class RecNewsVecEnv(VecEnv):
    """One natively batched environment, which also reports episodes as a `Monitor` would."""

    def __init__(self, n_envs: int, slate_info: bool = False, **settings: Any) -> None:
        for name in settings.keys() & {"num_envs", "autoreset_mode"}:
            raise RecgymError(f"make_vec_env takes no '{name}': give n_envs, and it resets itself.")
        self.envs = RecNewsVectorEnv(
            num_envs=n_envs, autoreset_mode=AutoresetMode.SAME_STEP, **settings
        )
        self.settings, self.simulator = self.envs.settings, self.envs.simulator
        super().__init__(
            self.envs.num_envs, self.envs.single_observation_space, action_space_of(self.settings)
        )
        self._slate_keys = _SLATE_KEYS if slate_info else ()
        self._returns, self._lengths = np.zeros(self.num_envs), np.zeros(self.num_envs, int)
        self._started = time.time()

    def reset(self) -> Any:
        if any(self._options):
            raise RecgymError("RecNews-v0 has no options for reset().")
        observations, _ = self.envs.reset(seed=self._seeds)
        self._reset_seeds()
        self._returns[:] = self._lengths[:] = 0
        return observations

    def step_async(self, actions: np.ndarray) -> None:
        self._actions = actions

    def step_wait(self) -> tuple[Any, np.ndarray, np.ndarray, list[dict[str, Any]]]:
        observations, rewards, terminated, truncated, info = self.envs.step(self._actions)
        # A literal from lists is the quickest way to a thousand dicts.
        columns = (info[key].tolist() for key in ("clicks", "activeness", "elapsed"))
        infos = [
            {"clicks": clicks, "activeness": score, "elapsed": wait, "TimeLimit.truncated": False}
            for clicks, score, wait in zip(*columns, strict=True)
        ]
        for key in self._slate_keys:
            for own, values in zip(infos, info[key], strict=True):
                own[key] = values
        self._returns += rewards
        self._lengths += 1
        dones, seconds = terminated | truncated, time.time() - self._started
        for row in np.flatnonzero(dones).tolist():
            episode = {"r": float(self._returns[row]), "l": int(self._lengths[row]), "t": seconds}
            infos[row] |= {
                "terminal_observation": info["final_obs"][row],
                "TimeLimit.truncated": not terminated[row],
                "episode": episode,
            }
        self._returns[dones] = self._lengths[dones] = 0
        return observations, rewards.astype(np.float32), dones, infos

    def close(self) -> None:
        self.envs.close()

    def render(self, mode: str | None = None) -> Any:
        return self.envs.render()

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        is_space = attr_name in ("observation_space", "action_space")
        value = getattr(self if is_space else self.envs, attr_name)
        return [value for _ in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        raise RecgymError(f"Setting '{attr_name}' would have no effect: pass it to make_vec_env.")

    def env_method(
        self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any
    ) -> list[Any]:
        if method_name not in ("render", "true_utilities"):
            raise RecgymError(f"A batched environment cannot call '{method_name}' row by row.")
        results = getattr(self.envs, method_name)(*args, **kwargs)
        return [None if results is None else results[row] for row in self._get_indices(indices)]

    def env_is_wrapped(
        self, wrapper_class: type[gym.Wrapper], indices: VecEnvIndices = None
    ) -> list[bool]:
        return [wrapper_class is Monitor for _ in self._get_indices(indices)]


def make_vec_env(
    env_id: str = "RecNews-v0",
    n_envs: int = 1,
    seed: int | None = None,
    *,
    env_kwargs: dict[str, Any] | None = None,
    slate_info: bool = False,
    **settings: Any,
) -> RecNewsVecEnv:
    """As Stable-Baselines3's function of this name, at the speed of `gym.make_vec`.

    Args:
        seed: Row `i` is seeded `seed + i`. An algorithm's own `seed` replaces it.
        slate_info: Also put `slate`, `slate_clicks` and `slate_read_time` in each info.
        settings: Those of `RecNews-v0`, which may also come as `env_kwargs`.
    """
    if env_id not in ("RecNews-v0", "recgym:RecNews-v0"):
        raise RecgymError(f"make_vec_env makes 'RecNews-v0', not {env_id!r:.60}.")
    envs = RecNewsVecEnv(n_envs, slate_info, **(env_kwargs or {}), **settings)
    if seed is not None:
        envs.seed(check_seed(seed))
    return envs
